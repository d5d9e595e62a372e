//! From a worker to merged: reviewing, merging and removing what isolated workers left.

use futures_util::{StreamExt, stream};

use super::Caller;
use crate::api::params::{Bundle, Diff, Discard, ListWorktrees, Merge, Prune, ReadBundle};
use crate::api::results::{Bundled, Changes, Chunk, Merged, Removal, WorktreeList};
use crate::api::{Code, KeptWorktree, Result, SessionRef, Status};
use crate::tree::janitor::{self, WorktreeRecord};

const INSPECTED_AT_ONCE: usize = 4;

impl Caller {
    async fn worktree_of(&self, reference: &SessionRef) -> Result<WorktreeRecord> {
        let session = self.find(reference).await?.snapshot();
        let id = &session.id;
        let Some(worktree) = &session.worktree else {
            let message = format!("session {id} was not isolated: its changes are in {}", session.cwd);
            return Err(Code::NoWorktree.error(message).hint("start with --isolate to give a worker a worktree"));
        };
        let record = WorktreeRecord::load(&self.janitor(), worktree.name())
            .await?
            .filter(|record| self.view.sees(&record.owner))
            .ok_or_else(|| match worktree.base {
                Some(_) if matches!(session.status, Status::Queued | Status::Starting) => Code::NoWorktree
                    .error(format!("session {id} has no worktree yet"))
                    .hint("wait until it has started"),
                Some(_) => Code::NoWorktree
                    .error(format!("the worktree of session {id} has been removed"))
                    .hint("`lemon-omp worktrees` lists the kept ones"),
                None => Code::NoWorktree
                    .error(format!("the base of {} is not on record", worktree.path))
                    .hint("use git there"),
            })?;
        janitor::locate(&self.janitor(), record, None).await
    }

    /// For all that needs git to know it.
    async fn linked_worktree_of(&self, reference: &SessionRef) -> Result<WorktreeRecord> {
        let record = self.worktree_of(reference).await?;
        if janitor::is_in_repository(&self.janitor(), &record).await { Ok(record) } else { Err(janitor::lost(&record)) }
    }

    async fn kept_worktrees(&self) -> Result<Vec<(WorktreeRecord, KeptWorktree)>> {
        let mut records = self.services.ledger.run(|store| store.worktrees()).await?;
        records.retain(|record| {
            self.view.sees(&record.owner) && janitor::users(&self.janitor(), &record.path).next().is_none()
        });
        let inspect = |record: WorktreeRecord| async move {
            let record = janitor::locate(&self.janitor(), record.clone(), None).await.unwrap_or(record);
            janitor::inspect(&self.janitor(), &record).await.map(|kept| (record, kept))
        };
        let inspected: Vec<_> = stream::iter(records).map(inspect).buffered(INSPECTED_AT_ONCE).collect().await;
        Ok(inspected.into_iter().flatten().collect())
    }
}

/// `omp.sessions.diff`
pub async fn diff(caller: &Caller, params: Diff) -> Result<Changes> {
    janitor::diff(&caller.janitor(), &caller.linked_worktree_of(&params.id).await?, params.stat != Some(true)).await
}

/// `omp.sessions.bundle`
pub async fn bundle(caller: &Caller, params: Bundle) -> Result<Bundled> {
    janitor::bundle(&caller.janitor(), caller.linked_worktree_of(&params.id).await?, params.have.unwrap_or_default())
        .await
}

/// `omp.sessions.readBundle`
pub async fn read_bundle(caller: &Caller, ReadBundle { id, bundle, offset }: ReadBundle) -> Result<Chunk> {
    janitor::chunk(&caller.janitor(), &caller.worktree_of(&id).await?, &bundle, offset.unwrap_or(0)).await
}

/// `omp.sessions.merge`
pub async fn merge(caller: &Caller, params: Merge) -> Result<Merged> {
    janitor::merge(&caller.janitor(), caller.linked_worktree_of(&params.id).await?, params).await
}

/// `omp.worktrees.list`
pub async fn worktrees(caller: &Caller, _: ListWorktrees) -> Result<WorktreeList> {
    let worktrees = caller.kept_worktrees().await?.into_iter().map(|(_, kept)| kept).collect();
    Ok(WorktreeList { worktrees, unreachable: Vec::new() })
}

/// `omp.worktrees.discard`
pub async fn discard(caller: &Caller, params: Discard) -> Result<Removal> {
    janitor::remove(&caller.janitor(), vec![caller.worktree_of(&params.id).await?], params.confirm).await
}

/// `omp.worktrees.prune`
pub async fn prune(caller: &Caller, params: Prune) -> Result<Removal> {
    let merged = caller.kept_worktrees().await?.into_iter().filter(|(_, kept)| kept.merged == Some(true));
    janitor::remove(&caller.janitor(), merged.map(|(record, _)| record).collect(), params.confirm).await
}
