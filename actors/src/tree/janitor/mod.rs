//! The janitor owns the worktrees: it makes, checks, merges and removes them.
//!
//! Each [`Job`] names the folders that it changes. Jobs that share one run in order, and all others at once, so slow
//! git work for one worker delays no other, and a job that only reads waits for none. A job runs with its caller's
//! settings.
//!
//! The janitor's crash stops its jobs. A merge has recorded its intent by the time it changes anything, and the next
//! janitor tidies up after it. Any other worktree whose job did not finish is kept.

mod actor;
mod afterwards;
mod assess;
mod batch;
mod builder;
mod candidate;
mod check;
mod checking;
mod context;
mod create;
mod job;
mod landing;
mod merge;
mod publish;
mod recovery;
mod relink;
mod remove;
mod review;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use actor::{JanitorActor, JanitorMsg};
pub use assess::{Assess, Depth};
pub use batch::{Batch, Entry as BatchEntry, Setback, Tried, returned};
use checking::Interest;
pub use create::Created;
use job::{Job, JobSummary, Reply};
use lemon_omp_protocol::task::Assessment;
pub use publish::PublishOrder;
use tokio::sync::oneshot;

use super::actor::{Address, Part};
use super::ledger::Ledger;
use super::lifecycle::Lifecycle;
use crate::api::params::Merge;
use crate::api::results::{Bundled, Changes, Merged, Published, Removal};
use crate::api::{Code, CommitId, Error, KeptWorktree, Name, Remedy, Result, SessionId, Snapshot, Worktree};
use crate::host::Config;
use crate::host::git::{Origin, Registration, Repository, WorktreeRecord, attachments, locate};

#[derive(Clone, Default)]
pub struct Janitor(Address<JanitorMsg>);

#[derive(Clone)]
pub struct Arguments {
    /// For the jobs that have no caller: those that tidy up after an earlier janitor.
    pub config: Arc<Config>,
    pub ledger: Ledger,
    pub lifecycle: Lifecycle,
    pub open_sessions: OpenSessions,
}

/// The sessions that hold a slot or are parked. It stands for the board, whose sessions know the janitor.
pub type OpenSessions = Arc<dyn Fn() -> Vec<Arc<Snapshot>> + Send + Sync>;

impl Janitor {
    pub fn part(&self, arguments: Arguments) -> Part {
        let janitor = self.clone();
        Part::actor::<JanitorActor>("janitor", &self.0, (self.clone(), arguments))
            .finished_by(move || janitor.clone().finish_jobs())
    }

    /// A merge may still be under way.
    async fn finish_jobs(self) {
        self.0.tell(JanitorMsg::Drain);
        self.0.until_gone().await;
    }

    /// In order of arrival. A janitor that has crashed has none.
    pub async fn jobs(&self) -> Vec<JobSummary> {
        self.0.ask_once(JanitorMsg::List).await.unwrap_or_default()
    }

    pub async fn create(&self, config: &Arc<Config>, record: WorktreeRecord) -> Result<Created> {
        self.run_once(config, |reply| Job::Create { record, reply }).await
    }

    async fn register(&self, config: &Arc<Config>, registration: Registration) -> Result<()> {
        self.run_once(config, |reply| Job::Register { registration, reply }).await
    }

    /// Runs the set-up command, and makes what it did a part of the state that the worker begins with.
    pub async fn set_up(&self, config: &Arc<Config>, created: Created, command: String) -> Result<WorktreeRecord> {
        self.run_once(config, |reply| Job::SetUp { created, command, reply }).await
    }

    pub async fn copy_hooks(&self, config: &Arc<Config>, record: WorktreeRecord) -> Result<()> {
        self.run_once(config, |reply| Job::CopyHooks { record, reply }).await
    }

    /// Waits out a merge or a removal of this worktree. Later ones see the session on the board, and refuse.
    pub async fn await_turn(&self, config: &Arc<Config>, worktree: Worktree) -> Result<()> {
        self.run_once(config, |reply| Job::AwaitTurn { worktree, reply }).await
    }

    /// Copies into the worktree what this session's message names and the worktree lacks. Returns notices.
    pub async fn bring_attachments(
        &self,
        config: &Arc<Config>,
        session: &SessionId,
        record: &WorktreeRecord,
        message: &str,
    ) -> Result<Vec<String>> {
        let named = attachments::named(&record.origin, message);
        if named.is_empty() {
            return Ok(Vec::new());
        }
        // Two jobs, so that a message waits for its worktree's turn only if there is something to copy.
        let find = |reply| Job::FindAttachments {
            session: session.clone(),
            record: record.clone(),
            named: named.clone(),
            reply,
        };
        let missing = self.read(config, find).await?;
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        self.run_once(config, |reply| Job::BringAttachments { record: record.clone(), missing, reply }).await
    }

    /// The record, brought up to date with where things are now. `seen` is a repository that a caller has named.
    pub async fn locate(
        &self,
        config: &Arc<Config>,
        record: WorktreeRecord,
        seen: Option<Repository>,
    ) -> Result<WorktreeRecord> {
        let Some(moved) = locate::find_moved(&record, seen).await else { return Ok(record) };
        self.run_once(config, |reply| Job::Relink { record, moved: Box::new(moved), reply }).await
    }

    /// Removes an ended session's worktree if it holds nothing, and returns it as the session is to report it.
    /// `is_swept` is the keeper's proof that nothing can write there now.
    pub async fn check(
        &self,
        config: &Arc<Config>,
        session: &SessionId,
        worktree: &Worktree,
        is_swept: bool,
    ) -> Result<Worktree> {
        let job = |reply| Job::Check { session: session.clone(), worktree: worktree.clone(), is_swept, reply };
        match self.run_once(config, job).await {
            Ok(checked) => Ok(checked),
            // Once more, in case the janitor crashed.
            Err(_) => self.run_once(config, job).await,
        }
    }

    pub async fn diff(&self, config: &Arc<Config>, record: &WorktreeRecord, with_patch: bool) -> Result<Changes> {
        self.read(config, |reply| Job::Diff { record: record.clone(), with_patch, reply }).await
    }

    /// `None` for one that the user has removed with git, branch and all; its record is then dropped.
    pub async fn inspect(&self, config: &Arc<Config>, record: &WorktreeRecord) -> Result<Option<KeptWorktree>> {
        self.read(config, |reply| Job::Inspect { record: record.clone(), reply }).await
    }

    pub async fn bundle(&self, config: &Arc<Config>, record: WorktreeRecord, have: Vec<CommitId>) -> Result<Bundled> {
        self.run_once(config, |reply| Job::Bundle { record, have, reply }).await
    }

    pub async fn merge(&self, config: &Arc<Config>, record: WorktreeRecord, request: Merge) -> Result<Merged> {
        self.run_once(config, |reply| Job::Merge { record, request, reply }).await
    }

    /// Freezes, measures and checks a task's work. Leaving stops the check.
    pub async fn assess(&self, config: &Arc<Config>, record: &WorktreeRecord, order: &Assess) -> Result<Assessment> {
        let (_while_we_wait, interest) = Interest::new();
        let job =
            |reply| Job::Assess { record: record.clone(), order: order.clone(), interest: interest.clone(), reply };
        self.read(config, job).await
    }

    /// Tries one batch of the merge queue. Leaving stops its check.
    pub async fn land(&self, config: &Arc<Config>, batch: &Batch) -> Result<Tried> {
        let (_while_we_wait, interest) = Interest::new();
        self.read(config, |reply| Job::Land { batch: batch.clone(), interest: interest.clone(), reply }).await
    }

    /// Removes a landed task's worktree if nothing in it would be lost. Returns whether it stays.
    pub async fn clear_away(&self, config: &Arc<Config>, record: &WorktreeRecord) -> Result<bool> {
        self.read(config, |reply| Job::ClearAway { record: record.clone(), reply }).await
    }

    /// Takes the worktree back to the base of `origin`. Returns the branch that keeps what was in it.
    pub async fn rewind(
        &self,
        config: &Arc<Config>,
        record: &WorktreeRecord,
        origin: &Origin,
    ) -> Result<Option<String>> {
        self.read(config, |reply| Job::Rewind { record: record.clone(), origin: origin.clone(), reply }).await
    }

    pub async fn publish(
        &self,
        config: &Arc<Config>,
        record: WorktreeRecord,
        order: PublishOrder,
    ) -> Result<Published> {
        self.run_once(config, |reply| Job::Publish { record, order: Box::new(order), reply }).await
    }

    /// Without `confirm` it only lists what would be lost.
    pub async fn remove(
        &self,
        config: &Arc<Config>,
        records: Vec<WorktreeRecord>,
        confirm: Option<Name>,
    ) -> Result<Removal> {
        self.run_once(config, |reply| Job::Remove { records, confirm, reply }).await
    }

    async fn run_once<T>(&self, config: &Arc<Config>, job: impl FnOnce(Reply<T>) -> Job) -> Result<T> {
        self.submit(config, job).await?.ok_or_else(cut_short)
    }

    /// For a job that is harmless to repeat, so that a crash of the janitor does not fail it.
    async fn read<T>(&self, config: &Arc<Config>, job: impl Fn(Reply<T>) -> Job) -> Result<T> {
        match self.submit(config, &job).await? {
            Some(answer) => Ok(answer),
            None => self.run_once(config, &job).await,
        }
    }

    /// `None` if the janitor died first, which leaves open how far the job got.
    async fn submit<T>(&self, config: &Arc<Config>, job: impl FnOnce(Reply<T>) -> Job) -> Result<Option<T>> {
        // This one can be repeated, and so waits out a restart.
        self.0.ask(JanitorMsg::Ping).await?;
        let (reply, answer) = oneshot::channel();
        self.0.tell(JanitorMsg::Submit(Box::new(job(reply)), config.clone()));
        answer.await.ok().transpose()
    }
}

fn cut_short() -> Error {
    Code::OutcomeUnknown
        .error("the work on the worktree was cut short (outcome unknown)")
        .remedy(Remedy::CheckWorktrees)
}
