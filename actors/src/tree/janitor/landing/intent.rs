//! What a merge records before it acts, and the tidying that follows it. The same tidying recovers from a kill.

use std::sync::Arc;

use super::target;
use crate::api::{Result, SessionId};
use crate::host::checkout::Action;
use crate::host::folders;
pub use crate::host::git::intent::{Frozen, Intent, Moving};
use crate::tree::janitor::Janitor;
use crate::tree::janitor::git::io_failure;
use crate::tree::janitor::{WorktreeRecord, job};

impl Intent {
    pub(super) async fn save(&self, tree: &Janitor, worktree: &SessionId) -> Result<()> {
        let (intent, worktree) = (self.clone(), worktree.clone());
        tree.ledger.run(move |store| store.save_landing(&worktree, &intent)).await
    }
}

/// For the merges that an earlier supervisor or janitor left unfinished.
pub async fn recover_all(tree: Arc<Janitor>) {
    for record in tree.ledger.run(|store| store.worktrees_being_landed()).await.unwrap_or_default() {
        let (shared, id) = (tree.clone(), record.id.clone());
        match job(&tree, super::folders(&record), async move { recover(&shared, &record).await }).await {
            Ok(()) => tracing::info!(worktree = %id, "tidied up after a merge that was cut short"),
            Err(error) => tracing::warn!(worktree = %id, %error, "cannot tidy up after a merge that was cut short"),
        }
    }
}

pub async fn recover(tree: &Janitor, record: &WorktreeRecord) -> Result<()> {
    let id = record.id.clone();
    let Some(intent) = tree.ledger.run(move |store| store.landing(&id)).await? else { return Ok(()) };
    let (config, origin) = (&tree.config, &record.origin);
    if let Some(stage) = &intent.stage {
        stage.scrap().await;
        std::fs::remove_file(folders::keeper_record(&config.state_dir, &stage.name)).ok();
    }
    let mut tidied = Ok(());
    if let Some(Moving { checkout, commit, work }) = intent.moving {
        let checkout = checkout.filter(|folder| std::path::Path::new(folder).is_dir());
        let outcome = target::ask(config, origin, &checkout, Action::Recover).await?;
        tidied = target::judge(outcome, &checkout, origin);
        if let Some(work) = work
            && target::has_landed(config, origin, &commit).await?
        {
            tidied = tidied.and(work.adopt(tree, record).await);
        }
    }
    let id = record.id.clone();
    tree.ledger.run(move |store| store.forget_landing(&id)).await.and(tidied)
}

impl Frozen {
    /// Makes the commit the worker's, with what hooks changed in it, unless the worker has committed since.
    pub async fn adopt(&self, tree: &Janitor, record: &WorktreeRecord) -> Result<()> {
        let (shared, branch) = (record.shared_git(&tree.config), record.branch_ref());
        if self.commit == self.head || shared.resolve(&branch).await?.as_ref() != Some(&self.head) {
            return Ok(());
        }
        let git = record.git(&tree.config);
        let is_checked_out = record.has_folder() && git.head_ref().await?.as_ref() == Some(&branch);
        if is_checked_out && shared.resolve(&format!("{}^{{tree}}", self.commit)).await?.as_ref() != Some(&self.tree) {
            write_changes(tree, record, &self.tree, &self.commit).await?;
        }
        shared.bytes(&["update-ref", "-m", "commit: by lemon-omp", &branch, &self.commit, &self.head]).await?;
        if is_checked_out {
            git.bytes(&["reset", "--quiet", "--mixed"]).await?;
        }
        Ok(())
    }
}

/// Changes the worker's files as `to` differs from `from`, unless one of those files is no longer as in `from`.
pub(super) async fn write_changes(tree: &Janitor, record: &WorktreeRecord, from: &str, to: &str) -> Result<()> {
    let scratch = tempfile::tempdir_in(folders::scratch_dir(&tree.config.state_dir));
    let scratch = scratch.map_err(io_failure("the state folder"))?;
    let writer = record.git(&tree.config).with("GIT_INDEX_FILE", scratch.path().join("index"));
    writer.bytes(&["read-tree", from]).await?;
    writer.bytes(&["update-index", "-q", "--ignore-submodules", "--refresh"]).await?;
    writer.bytes(&["read-tree", "-m", "-u", from, to]).await.map(drop)
}
