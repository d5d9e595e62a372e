use super::Janitor;
use crate::api::{Code, Result};
use crate::host::git::{SetupFiles, WorktreeRecord};

impl WorktreeRecord {
    pub async fn load(tree: &Janitor, name: &str) -> Result<Option<Self>> {
        let name = name.to_owned();
        tree.ledger.run(move |store| store.worktree(&name)).await
    }

    /// For a job, which may have waited behind another that changed or removed it.
    pub(super) async fn reloaded(&self, tree: &Janitor) -> Result<Self> {
        let removed = || Code::NoWorktree.error(format!("the worktree of session {} has been removed", self.id));
        Self::load(tree, &self.id).await?.ok_or_else(removed)
    }

    pub(super) async fn setup_files(&self, tree: &Janitor) -> Result<SetupFiles> {
        if !self.was_set_up {
            return Ok(SetupFiles::default());
        }
        let id = self.id.clone();
        tree.ledger.run(move |store| store.setup_files(&id)).await
    }

    pub(super) async fn save(&self, tree: &Janitor, setup: Option<SetupFiles>) -> Result<()> {
        let record = self.clone();
        tree.ledger.run(move |store| store.save_worktree(&record, setup.as_ref())).await
    }

    pub(super) async fn forget(&self, tree: &Janitor) -> Result<()> {
        let id = self.id.clone();
        tree.ledger.run(move |store| store.forget_worktree(&id)).await
    }
}
