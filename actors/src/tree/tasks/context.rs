//! All that the job of a task can touch.

use std::sync::Arc;

use super::{Arguments, Backlog, Brief, TaskRecord};
use crate::api::{Result, SessionId};
use crate::host::git::WorktreeRecord;
use crate::host::{Config, lock};

#[derive(Clone)]
pub(super) struct Context {
    pub backlog: Backlog,
    pub arguments: Arguments,
}

impl Context {
    pub async fn brief(&self, id: &SessionId) -> Result<Brief> {
        Brief::load(&self.arguments.ledger, id).await
    }

    /// After a crash it is the host's.
    pub fn config_of(&self, record: &TaskRecord) -> Arc<Config> {
        let callers = lock(&self.backlog.configs).get(&record.id).cloned();
        callers.unwrap_or_else(|| self.arguments.settings.host())
    }

    pub async fn worktree_of(&self, record: &TaskRecord) -> Result<Option<WorktreeRecord>> {
        let Arguments { ledger, janitor, .. } = &self.arguments;
        let id = record.id.clone();
        let Some(worktree) = ledger.run(move |store| store.worktree(&id)).await? else { return Ok(None) };
        janitor.locate(&self.config_of(record), worktree, None).await.map(Some)
    }
}
