//! All that a job can touch beside git and the files.

use std::sync::Arc;

use super::{Janitor, OpenSessions};
use crate::api::{Code, Result, Snapshot};
use crate::host::Config;
use crate::host::git::{Capture, Objects, Registration, SetupFiles, WorktreeRecord};
use crate::tree::ledger::Ledger;
use crate::tree::lifecycle::Lifecycle;

#[derive(Clone)]
pub struct Context {
    /// Its caller's.
    pub config: Arc<Config>,
    pub janitor: Janitor,
    pub ledger: Ledger,
    pub lifecycle: Lifecycle,
    pub open_sessions: OpenSessions,
}

impl Context {
    /// The open sessions that work in this worktree.
    pub fn users_of(&self, record: &WorktreeRecord) -> Vec<Arc<Snapshot>> {
        let mut sessions = (self.open_sessions)();
        sessions.retain(|session| record.holds(session));
        sessions
    }

    pub async fn load(&self, name: &str) -> Result<Option<WorktreeRecord>> {
        let name = name.to_owned();
        self.ledger.run(move |store| store.worktree(&name)).await
    }

    /// A job may have waited behind another that changed or removed its worktree.
    pub async fn reload(&self, record: &WorktreeRecord) -> Result<WorktreeRecord> {
        let removed = || Code::NoWorktree.error(format!("the worktree of session {} has been removed", record.id));
        self.load(&record.id).await?.ok_or_else(removed)
    }

    /// With no `setup`, the stored one stays.
    pub async fn save(&self, record: &WorktreeRecord, setup: Option<SetupFiles>) -> Result<()> {
        let record = record.clone();
        self.ledger.run(move |store| store.save_worktree(&record, setup.as_ref())).await
    }

    pub async fn forget(&self, record: &WorktreeRecord) -> Result<()> {
        let id = record.id.clone();
        self.ledger.run(move |store| store.forget_worktree(&id)).await
    }

    pub async fn setup_files(&self, record: &WorktreeRecord) -> Result<SetupFiles> {
        if !record.was_set_up {
            return Ok(SetupFiles::default());
        }
        let id = record.id.clone();
        self.ledger.run(move |store| store.setup_files(&id)).await
    }

    pub async fn capture(&self, record: &WorktreeRecord, objects: Objects) -> Result<Capture<'_>> {
        let setup = self.setup_files(record).await?;
        Capture::take(&self.config, record, setup, objects).await
    }

    /// Only the short first step takes turns with the repository's other worktrees. Returns what could not be made as
    /// it is in the checkout.
    pub async fn check_out(&self, registration: Registration) -> Result<Vec<String>> {
        let site = registration.site.clone();
        let checkout = registration.checkout.clone();
        self.janitor.register(&self.config, registration).await?;
        site.fill(&self.config, &checkout).await
    }
}
