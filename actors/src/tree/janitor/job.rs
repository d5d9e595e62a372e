//! All that the janitor can be asked to do: what each job is, which folders it needs to itself, and who runs it.

use std::path::PathBuf;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lemon_omp_protocol::task::Assessment;
use tokio::sync::oneshot;

use super::assess::{self, Assess};
use super::batch::{self, Batch, Tried};
use super::checking::Interest;
use super::context::Context;
use super::create::{self, Created};
use super::publish::{self, PublishOrder};
use super::{afterwards, check, merge, recovery, relink, remove, review};
use crate::api::params::Merge;
use crate::api::results::{Bundled, Changes, Merged, Published, Removal};
use crate::api::{CommitId, KeptWorktree, Name, Result, SessionId, Worktree};
use crate::host::git::attachments::Attachments;
use crate::host::git::{Origin, Registration, WorktreeRecord};

/// Unlike an actor's reply port, it can be waited on until the caller has left.
pub type Reply<T> = oneshot::Sender<Result<T>>;

/// The methods of [`Janitor`](super::Janitor) say what each does. It has no `Debug`, since some hold a caller's text.
pub enum Job {
    Create { record: WorktreeRecord, reply: Reply<Created> },
    Register { registration: Registration, reply: Reply<()> },
    SetUp { created: Created, command: String, reply: Reply<WorktreeRecord> },
    CopyHooks { record: WorktreeRecord, reply: Reply<()> },
    AwaitTurn { worktree: Worktree, reply: Reply<()> },
    FindAttachments { session: SessionId, record: WorktreeRecord, named: Vec<PathBuf>, reply: Reply<Attachments> },
    BringAttachments { record: WorktreeRecord, missing: Attachments, reply: Reply<Vec<String>> },
    Relink { record: WorktreeRecord, moved: Box<WorktreeRecord>, reply: Reply<WorktreeRecord> },
    Check { session: SessionId, worktree: Worktree, is_swept: bool, reply: Reply<Worktree> },
    Diff { record: WorktreeRecord, with_patch: bool, reply: Reply<Changes> },
    Inspect { record: WorktreeRecord, reply: Reply<Option<KeptWorktree>> },
    Bundle { record: WorktreeRecord, have: Vec<CommitId>, reply: Reply<Bundled> },
    Merge { record: WorktreeRecord, request: Merge, reply: Reply<Merged> },
    Assess { record: WorktreeRecord, order: Assess, interest: Interest, reply: Reply<Assessment> },
    Land { batch: Batch, interest: Interest, reply: Reply<Tried> },
    ClearAway { record: WorktreeRecord, reply: Reply<bool> },
    Rewind { record: WorktreeRecord, origin: Origin, reply: Reply<Option<String>> },
    Publish { record: WorktreeRecord, order: Box<PublishOrder>, reply: Reply<Published> },
    RecoverMerge { record: WorktreeRecord },
    Remove { records: Vec<WorktreeRecord>, confirm: Option<Name>, reply: Reply<Removal> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobKind {
    Create,
    Register,
    SetUp,
    CopyHooks,
    AwaitTurn,
    FindAttachments,
    BringAttachments,
    Relink,
    Check,
    Diff,
    Inspect,
    Bundle,
    Merge,
    Assess,
    Land,
    ClearAway,
    Rewind,
    Publish,
    RecoverMerge,
    Remove,
}

impl JobKind {
    /// Any other goes on when its caller leaves, and a shutdown waits for it.
    pub fn stops_with_its_caller(self) -> bool {
        matches!(self, Self::SetUp | Self::FindAttachments | Self::Diff | Self::Inspect)
    }
}

/// A job as it is listed and logged.
#[derive(Clone)]
pub struct JobSummary {
    pub kind: JobKind,
    /// The name of its worktree. A removal or a batch may have several.
    pub worktree: String,
    pub has_started: bool,
}

impl JobSummary {
    pub fn is_merge_under_way(&self) -> bool {
        self.has_started && matches!(self.kind, JobKind::Merge | JobKind::Land | JobKind::RecoverMerge)
    }

    pub(super) fn log(&self, event: &str) {
        tracing::debug!(kind = ?self.kind, worktree = self.worktree, "janitor: {event}");
    }
}

impl Job {
    pub fn summary(&self) -> JobSummary {
        let of = |kind, worktree: &str| JobSummary { kind, worktree: worktree.to_owned(), has_started: false };
        match self {
            Self::Create { record, .. } => of(JobKind::Create, &record.id),
            Self::Register { registration, .. } => of(JobKind::Register, &registration.site.name),
            Self::SetUp { created, .. } => of(JobKind::SetUp, &created.record.id),
            Self::CopyHooks { record, .. } => of(JobKind::CopyHooks, &record.id),
            Self::AwaitTurn { worktree, .. } => of(JobKind::AwaitTurn, worktree.name()),
            Self::FindAttachments { record, .. } => of(JobKind::FindAttachments, &record.id),
            Self::BringAttachments { record, .. } => of(JobKind::BringAttachments, &record.id),
            Self::Relink { record, .. } => of(JobKind::Relink, &record.id),
            Self::Check { worktree, .. } => of(JobKind::Check, worktree.name()),
            Self::Diff { record, .. } => of(JobKind::Diff, &record.id),
            Self::Inspect { record, .. } => of(JobKind::Inspect, &record.id),
            Self::Bundle { record, .. } => of(JobKind::Bundle, &record.id),
            Self::Merge { record, .. } => of(JobKind::Merge, &record.id),
            Self::Publish { record, .. } => of(JobKind::Publish, &record.id),
            Self::RecoverMerge { record } => of(JobKind::RecoverMerge, &record.id),
            Self::Assess { record, .. } => of(JobKind::Assess, &record.id),
            Self::Land { batch, .. } => of(JobKind::Land, &names(batch.entries.iter().map(|entry| &entry.record))),
            Self::ClearAway { record, .. } => of(JobKind::ClearAway, &record.id),
            Self::Rewind { record, .. } => of(JobKind::Rewind, &record.id),
            Self::Remove { records, .. } => of(JobKind::Remove, &names(records.iter())),
        }
    }

    /// It starts once no earlier job has any of these.
    pub fn folders(&self) -> Vec<String> {
        match self {
            Self::Create { record, .. }
            | Self::CopyHooks { record, .. }
            | Self::BringAttachments { record, .. }
            | Self::Relink { record, .. }
            | Self::Assess { record, .. }
            | Self::ClearAway { record, .. }
            | Self::Rewind { record, .. }
            | Self::Publish { record, .. }
            | Self::Bundle { record, .. } => vec![record.path.clone()],
            Self::AwaitTurn { worktree, .. } | Self::Check { worktree, .. } => vec![worktree.path.clone()],
            Self::Remove { records, .. } => records.iter().map(|record| record.path.clone()).collect(),
            // Merges in one repository take turns, so that none is built twice for another's sake.
            Self::Merge { record, .. } | Self::RecoverMerge { record } => with_repository(record).into(),
            Self::Land { batch, .. } => batch.entries.iter().flat_map(|entry| with_repository(&entry.record)).collect(),
            // Git fails on reading a half-written registration of another worktree.
            Self::Register { registration, .. } => {
                vec![format!("{}/worktrees", registration.site.repository.common_dir)]
            }
            // Its session is on the board, so a merge or a removal refuses. They should not wait minutes to say so.
            Self::SetUp { .. } => Vec::new(),
            Self::FindAttachments { .. } | Self::Diff { .. } | Self::Inspect { .. } => Vec::new(),
        }
    }

    pub fn run(self, context: &Context) -> BoxFuture<'_, ()> {
        let config = &*context.config;
        let kind = self.summary().kind;
        match self {
            Self::Create { record, reply } => serve(kind, reply, create::create(context, record)),
            Self::Register { registration, reply } => serve(kind, reply, registration.run(config)),
            Self::SetUp { created, command, reply } => serve(kind, reply, create::set_up(context, created, command)),
            Self::CopyHooks { record, reply } => serve(kind, reply, create::copy_hooks(context, record)),
            Self::AwaitTurn { reply, .. } => serve(kind, reply, async { Ok(()) }),
            Self::FindAttachments { session, record, named, reply } => {
                serve(kind, reply, async move { Attachments::find_missing(config, &session, &record, named).await })
            }
            Self::BringAttachments { record, missing, reply } => {
                serve(kind, reply, create::bring_attachments(context, record, missing))
            }
            Self::Relink { record, moved, reply } => serve(kind, reply, relink::run(context, record, *moved)),
            Self::Check { session, worktree, is_swept, reply } => {
                serve(kind, reply, check::run(context, session, worktree, is_swept))
            }
            Self::Diff { record, with_patch, reply } => serve(kind, reply, review::diff(context, record, with_patch)),
            Self::Inspect { record, reply } => serve(kind, reply, review::inspect(context, record).map(Ok)),
            Self::Bundle { record, have, reply } => serve(kind, reply, review::bundle(context, record, have)),
            Self::Merge { record, request, reply } => serve(kind, reply, merge::run(context, record, request)),
            Self::Assess { record, order, interest, reply } => {
                serve(kind, reply, assess::run(context, record, order, interest))
            }
            Self::Land { batch, interest, reply } => serve(kind, reply, batch::run(context, batch, interest)),
            Self::ClearAway { record, reply } => serve(kind, reply, afterwards::clear_away(context, record)),
            Self::Rewind { record, origin, reply } => {
                serve(kind, reply, afterwards::start_again(context, record, origin))
            }
            Self::Publish { record, order, reply } => serve(kind, reply, publish::run(context, record, *order)),
            Self::RecoverMerge { record } => recovery::run(context, record).boxed(),
            Self::Remove { records, confirm, reply } => serve(kind, reply, remove::run(context, records, confirm)),
        }
    }
}

fn names<'a>(records: impl Iterator<Item = &'a WorktreeRecord>) -> String {
    let names: Vec<&str> = records.map(|record| &*record.id).collect();
    names.join(" ")
}

fn with_repository(record: &WorktreeRecord) -> [String; 2] {
    [record.path.clone(), record.origin.repository.common_dir.clone()]
}

/// Does the work and answers. Work that is dropped closes its lifelines, so the keepers end its processes.
fn serve<'a, T: Send + 'a>(
    kind: JobKind,
    mut reply: Reply<T>,
    work: impl Future<Output = Result<T>> + Send + 'a,
) -> BoxFuture<'a, ()> {
    async move {
        let result = tokio::select! {
            biased;
            () = reply.closed(), if kind.stops_with_its_caller() => return,
            result = work => result,
        };
        if reply.send(result).is_err() {
            tracing::trace!(?kind, "a job's answer found its caller gone");
        }
    }
    .boxed()
}
