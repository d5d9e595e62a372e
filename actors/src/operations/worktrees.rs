//! From a worker to merged: reviewing, merging and removing what isolated workers left.

use futures_util::{StreamExt, TryStreamExt, stream};
use lemon_omp_protocol::task::{Event, Leftover};

use super::Caller;
use crate::api::params::{Bundle, Diff, Discard, ListWorktrees, Merge, Prune, ReadBundle};
use crate::api::results::{Bundled, Changes, Chunk, Merged, Removal, WorktreeList};
use crate::api::{Code, Error, KeptWorktree, Remedy, Result, SessionId, SessionRef, Snapshot, Status, Task, Worktree};
use crate::host::git::{self, WorktreeRecord};
use crate::text::Untrusted;

const INSPECTED_AT_ONCE: usize = 4;

impl Caller {
    pub(super) async fn worktree_record(&self, name: &str) -> Result<Option<WorktreeRecord>> {
        let name = name.to_owned();
        self.services.ledger.run(move |store| store.worktree(&name)).await
    }

    async fn worktree_of(&self, reference: &SessionRef) -> Result<WorktreeRecord> {
        let session = self.find(reference).await?.snapshot();
        let Some(worktree) = &session.worktree else {
            if self.task_of(&session.id).is_some() {
                return Err(Code::NoWorktree.error(format!("task {} has not begun, so it has no worktree", session.id)));
            }
            let message = format!("session {} was not isolated: its changes are in {}", session.id, session.cwd);
            return Err(Code::NoWorktree.error(message).remedy(Remedy::Isolate));
        };
        match self.worktree_record(worktree.name()).await? {
            Some(record) if self.view.sees(&record.owner) => {
                self.require_folder(&record.origin.checkout).await?;
                self.services.janitor.locate(&self.config, record, None).await
            }
            _ if let Some(task) = self.task_of(&session.id).filter(|task| !task.has_job()) => {
                Err(without_worktree(&self.services.backlog.describe(&task)))
            }
            _ => Err(not_on_record(&session, worktree)),
        }
    }

    /// What has been done stands, whether or not its task can be told.
    async fn note_for_task(&self, id: &SessionId, event: Event) {
        if let Err(error) = self.tell_task(id, event).await {
            tracing::warn!(task = %id, %error, "cannot record what has become of its worktree");
        }
    }

    /// For all that needs git to know it.
    pub(super) async fn linked_worktree_of(&self, reference: &SessionRef) -> Result<WorktreeRecord> {
        let record = self.worktree_of(reference).await?;
        git::locate::require_in_repository(&self.config, &record).await?;
        Ok(record)
    }

    /// This caller's worktrees that no session works in, and that no task is still using.
    async fn kept_worktrees(&self) -> Result<Vec<(WorktreeRecord, KeptWorktree)>> {
        let mut records = self.services.ledger.run(|store| store.worktrees()).await?;
        let open: Vec<_> = self.services.board.begun().collect();
        records.retain(|record| self.view.sees(&record.owner) && !open.iter().any(|session| record.holds(session)));
        records.retain(|record| !self.task_of(&record.id).is_some_and(|task| task.has_job()));
        let inspections = stream::iter(records).map(|record| self.inspect(record)).buffered(INSPECTED_AT_ONCE);
        let inspected: Vec<_> = inspections.try_collect().await?;
        Ok(inspected.into_iter().flatten().collect())
    }

    async fn inspect(&self, record: WorktreeRecord) -> Result<Option<(WorktreeRecord, KeptWorktree)>> {
        if self.require_folder(&record.origin.checkout).await.is_err() {
            return Ok(None);
        }
        let janitor = &self.services.janitor;
        // One that cannot be followed is listed where it was.
        let record = janitor.locate(&self.config, record.clone(), None).await.unwrap_or(record);
        let kept = janitor.inspect(&self.config, &record).await?;
        Ok(kept.map(|kept| (record, kept)))
    }
}

fn without_worktree(task: &Task) -> Error {
    let error = Code::NoWorktree.error(format!("task {} has no worktree", task.label()));
    match (&task.commit, &task.reason) {
        (Some(commit), _) => error.hint(format!("it has landed; `git show {commit:.12}` shows its work")),
        (None, Some(reason)) => error.hint(reason),
        (None, None) => error,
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
    let id = record.id.clone();
    let earlier = caller.task_of(&id).map(|task| caller.services.backlog.unlanded_before(&task)).unwrap_or_default();
    if let Some(first) = earlier.first() {
        let message = format!("nothing was merged, because it comes after {}, which has not landed", first.label());
        return Err(Code::MergeRefused.error(message).hint("land that one first"));
    }
    let merged = caller.services.janitor.merge(&caller.config, record, params).await?;
    if merged.commit.is_some() {
        caller.note_for_task(&id, Event::Merged(merged.commit.clone())).await;
    }
    Ok(merged)
}

/// `omp.worktrees.list`
pub async fn worktrees(caller: &Caller, _: ListWorktrees) -> Result<WorktreeList> {
    let worktrees = caller.kept_worktrees().await?.into_iter().map(|(_, kept)| kept).collect();
    Ok(WorktreeList { worktrees, unreachable: Vec::new() })
}

/// `omp.worktrees.discard`
pub async fn discard(caller: &Caller, params: Discard) -> Result<Removal> {
    let session = caller.find(&params.id).await?.snapshot();
    let task = caller.task_of(&session.id).or_else(|| caller.task_around(&session));
    if let Some(task) = task.as_ref().filter(|task| task.has_job()) {
        let error = Code::SessionInUse.error(format!("task {} has not finished", task.label()));
        return Err(error.hint("wait for it, or close it first"));
    }
    let records = match caller.worktree_of(&params.id).await {
        // A task that left nothing can still be dropped.
        Err(error) if error.code() == Some(Code::NoWorktree) && task.as_ref().is_some_and(|task| !task.is_over()) => {
            Vec::new()
        }
        found => vec![found?],
    };
    let removal = caller.services.janitor.remove(&caller.config, records, params.confirm).await?;
    if let Some(task) = task.filter(|_| removal.removed) {
        caller.note_for_task(&task.id, Event::Drop(Untrusted::new("it was discarded"))).await;
        caller.note_for_task(&task.id, Event::Examined(Leftover::Removed)).await;
    }
    Ok(removal)
}

/// `omp.worktrees.prune`
pub async fn prune(caller: &Caller, params: Prune) -> Result<Removal> {
    let mut spent = caller.kept_worktrees().await?;
    spent.retain(|(_, kept)| kept.merged == Some(true) || kept.only_ignored);
    let records = spent.iter().map(|(record, _)| record.clone()).collect();
    let removal = caller.services.janitor.remove(&caller.config, records, params.confirm).await?;
    for (_, kept) in spent.iter().filter(|(_, kept)| removal.removed && !kept.only_ignored) {
        caller.note_for_task(&kept.id, Event::Merged(None)).await;
        caller.note_for_task(&kept.id, Event::Examined(Leftover::Removed)).await;
    }
    Ok(removal)
}
