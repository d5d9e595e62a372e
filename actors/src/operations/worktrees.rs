//! From a worker to merged: reviewing, merging and removing what isolated workers left.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Caller;
use crate::api::params::{Bundle, Diff, Discard, ListWorktrees, Merge, Prune, ReadBundle};
use crate::api::results::{Bundled, Changes, Chunk, Merged, Removal, WorktreeList};
use crate::api::{Code, Error, KeptWorktree, Remedy, Result, SessionRef, Snapshot, Status, Worktree};
use crate::host::git::{self, WorktreeRecord};

const INSPECTED_AT_ONCE: usize = 4;

impl Caller {
    pub(super) async fn worktree_record(&self, name: &str) -> Result<Option<WorktreeRecord>> {
        let name = name.to_owned();
        self.services.ledger.run(move |store| store.worktree(&name)).await
    }

    async fn worktree_of(&self, reference: &SessionRef) -> Result<WorktreeRecord> {
        let session = self.find(reference).await?.snapshot();
        let Some(worktree) = &session.worktree else {
            let message = format!("session {} was not isolated: its changes are in {}", session.id, session.cwd);
            return Err(Code::NoWorktree.error(message).remedy(Remedy::Isolate));
        };
        match self.worktree_record(worktree.name()).await? {
            Some(record) if self.view.sees(&record.owner) => {
                self.services.janitor.locate(&self.config, record, None).await
            }
            _ => Err(not_on_record(&session, worktree)),
        }
    }

    /// For all that needs git to know it.
    async fn linked_worktree_of(&self, reference: &SessionRef) -> Result<WorktreeRecord> {
        let record = self.worktree_of(reference).await?;
        git::locate::require_in_repository(&self.config, &record).await?;
        Ok(record)
    }

    /// This caller's worktrees that no session works in.
    async fn kept_worktrees(&self) -> Result<Vec<(WorktreeRecord, KeptWorktree)>> {
        let mut records = self.services.ledger.run(|store| store.worktrees()).await?;
        let open: Vec<_> = self.services.board.begun().collect();
        records.retain(|record| self.view.sees(&record.owner) && !open.iter().any(|session| record.holds(session)));
        let inspections = stream::iter(records).map(|record| self.inspect(record)).buffered(INSPECTED_AT_ONCE);
        let inspected: Vec<_> = inspections.try_collect().await?;
        Ok(inspected.into_iter().flatten().collect())
    }

    async fn inspect(&self, record: WorktreeRecord) -> Result<Option<(WorktreeRecord, KeptWorktree)>> {
        let janitor = &self.services.janitor;
        // One that cannot be followed is listed where it was.
        let record = janitor.locate(&self.config, record.clone(), None).await.unwrap_or(record);
        let kept = janitor.inspect(&self.config, &record).await?;
        Ok(kept.map(|kept| (record, kept)))
    }
}

fn not_on_record(session: &Snapshot, worktree: &Worktree) -> Error {
    let id = &session.id;
    if worktree.base.is_none() {
        Code::NoWorktree.error(format!("the base of {} is not on record", worktree.path)).hint("use git there")
    } else if matches!(session.status, Status::Queued | Status::Starting) {
        Code::NoWorktree.error(format!("session {id} has no worktree yet")).hint("wait until it has started")
    } else {
        Code::NoWorktree.error(format!("the worktree of session {id} has been removed")).remedy(Remedy::ListWorktrees)
    }
}

/// `omp.sessions.diff`
pub async fn diff(caller: &Caller, params: Diff) -> Result<Changes> {
    let record = caller.linked_worktree_of(&params.id).await?;
    let with_patch = params.stat != Some(true);
    caller.services.janitor.diff(&caller.config, &record, with_patch).await
}

/// `omp.sessions.bundle`
pub async fn bundle(caller: &Caller, params: Bundle) -> Result<Bundled> {
    let record = caller.linked_worktree_of(&params.id).await?;
    caller.services.janitor.bundle(&caller.config, record, params.have.unwrap_or_default()).await
}

/// `omp.sessions.readBundle`
pub async fn read_bundle(caller: &Caller, ReadBundle { id, bundle, offset }: ReadBundle) -> Result<Chunk> {
    let record = caller.worktree_of(&id).await?;
    git::bundle::read_chunk(&caller.config, &record, &bundle, offset.unwrap_or(0)).await
}

/// `omp.sessions.merge`
pub async fn merge(caller: &Caller, params: Merge) -> Result<Merged> {
    let record = caller.linked_worktree_of(&params.id).await?;
    caller.services.janitor.merge(&caller.config, record, params).await
}

/// `omp.worktrees.list`
pub async fn worktrees(caller: &Caller, _: ListWorktrees) -> Result<WorktreeList> {
    let worktrees = caller.kept_worktrees().await?.into_iter().map(|(_, kept)| kept).collect();
    Ok(WorktreeList { worktrees, unreachable: Vec::new() })
}

/// `omp.worktrees.discard`
pub async fn discard(caller: &Caller, params: Discard) -> Result<Removal> {
    let record = caller.worktree_of(&params.id).await?;
    caller.services.janitor.remove(&caller.config, vec![record], params.confirm).await
}

/// `omp.worktrees.prune`
pub async fn prune(caller: &Caller, params: Prune) -> Result<Removal> {
    let kept = caller.kept_worktrees().await?;
    let merged = kept.into_iter().filter(|(_, kept)| kept.merged == Some(true)).map(|(record, _)| record).collect();
    caller.services.janitor.remove(&caller.config, merged, params.confirm).await
}
