//! The janitor owns the worktrees: it makes, checks, merges and removes them.
//!
//! Each job names the folders that it changes. Jobs that share one run in order, and all others at once, so slow git
//! work for one worker delays no other. A job goes on when its caller leaves. The janitor's crash stops its jobs,
//! and a worktree whose job did not finish is kept.

pub mod attachments;
mod bundle;
mod check;
mod check_out;
mod create;
mod landing;
mod locate;
mod remove;
mod review;
mod stored;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

pub use bundle::{bundle, chunk};
pub use check::clean_up;
pub use create::{copy_hooks, create, set_up};
use futures_util::future::BoxFuture;
pub use landing::merge;
pub use locate::{is_in_repository, locate, lost};
use ractor::{Actor, ActorProcessingErr, ActorRef};
pub use remove::remove;
pub use review::{diff, inspect};

use crate::api::{Code, Result, Snapshot};
use crate::host::Config;
pub use crate::host::git::{LeftBehind, Origin, Repository, WorktreeRecord, worktree_around};
use crate::host::git::{admin, capture, command as git, fingerprint, lfs, nested, origin, site, submodules};
use crate::tree::actor::{Address, Part, Tasks};
use crate::tree::ledger::Ledger;
use crate::tree::lifecycle::Lifecycle;

pub enum JanitorMsg {
    /// From [`job`]; the work answers its own caller.
    Job(Vec<String>, BoxFuture<'static, ()>),
    /// From a job, with its number.
    Done(u64),
    /// From the root: stop once the jobs are done.
    Drain,
}

/// Runs `work` once no earlier job has any of `folders`. It is never run twice.
async fn job<T: Send + 'static>(
    tree: &Janitor,
    folders: Vec<String>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    // An empty job can be repeated, and so waits out a restart.
    tree.address.ask(|reply| JanitorMsg::Job(Vec::new(), Box::pin(async { _ = reply.send(Ok(())) }))).await?;
    let answer =
        tree.address.ask_once(|reply| JanitorMsg::Job(folders, Box::pin(async { _ = reply.send(work.await) })));
    answer.await.unwrap_or_else(|| {
        Err(Code::OutcomeUnknown
            .error("the work on the worktree was cut short (outcome unknown)")
            .hint("check `lemon-omp worktrees` and `git status`"))
    })
}

/// Waits out a merge or a removal of this worktree. Later ones see the session on the board, and refuse.
pub async fn await_turn(tree: &Janitor, path: &str) -> Result<()> {
    job(tree, vec![path.to_owned()], async { Ok(()) }).await
}

/// The open sessions that work in this folder or below it.
pub fn users(tree: &Janitor, path: &str) -> impl Iterator<Item = Arc<Snapshot>> {
    (tree.open_sessions)().into_iter().filter(move |session| Path::new(&session.cwd).starts_with(path))
}

#[derive(Clone)]
pub struct Janitor {
    address: Address<JanitorMsg>,
    config: Arc<Config>,
    ledger: Ledger,
    lifecycle: Lifecycle,
    open_sessions: OpenSessions,
}

pub type OpenSessions = Arc<dyn Fn() -> Vec<Arc<Snapshot>> + Send + Sync>;

impl Janitor {
    pub fn new(config: Arc<Config>, ledger: Ledger, lifecycle: Lifecycle, open_sessions: OpenSessions) -> Self {
        Self { address: Address::default(), config, ledger, lifecycle, open_sessions }
    }

    pub fn with_config(&self, config: &Arc<Config>) -> Arc<Self> {
        Arc::new(Self { config: config.clone(), ..self.clone() })
    }

    pub fn part(&self) -> Part {
        let address = self.address.clone();
        Part::actor::<JanitorActor>("janitor", &self.address, Arc::new(self.clone()))
            .finished_by(move || finish_jobs(address.clone()))
    }
}

/// A merge may still be under way.
async fn finish_jobs(address: Address<JanitorMsg>) {
    address.tell(JanitorMsg::Drain);
    address.until_gone().await;
}

#[derive(Default)]
struct JanitorActor;

pub struct State {
    tree: Arc<Janitor>,
    tasks: Tasks,
    /// In order of arrival.
    jobs: VecDeque<Job>,
    last_number: u64,
    draining: bool,
}

struct Job {
    number: u64,
    folders: Vec<String>,
    /// Taken when it starts.
    work: Option<BoxFuture<'static, ()>>,
}

impl Actor for JanitorActor {
    type Msg = JanitorMsg;
    type State = State;
    type Arguments = Arc<Janitor>;

    async fn pre_start(&self, myself: ActorRef<JanitorMsg>, tree: Arc<Janitor>) -> Result<State, ActorProcessingErr> {
        let mut tasks = Tasks::new(myself.get_cell());
        tasks.spawn(landing::recover_all(tree.clone()));
        Ok(State { tree, tasks, jobs: VecDeque::new(), last_number: 0, draining: false })
    }

    async fn handle(
        &self,
        myself: ActorRef<JanitorMsg>,
        message: JanitorMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            JanitorMsg::Job(folders, work) => {
                state.last_number += 1;
                state.jobs.push_back(Job { number: state.last_number, folders, work: Some(work) });
            }
            JanitorMsg::Done(number) => state.jobs.retain(|job| job.number != number),
            JanitorMsg::Drain => {
                state.draining = true;
                let (tree, myself) = (state.tree.clone(), myself.clone());
                state.tasks.spawn(async move {
                    tree.lifecycle.until_hurried().await;
                    myself.stop(None);
                });
            }
        }
        let mut claimed = std::collections::HashSet::new();
        for Job { number, folders, work } in &mut state.jobs {
            if let Some(work) = work.take_if(|_| !folders.iter().any(|folder| claimed.contains(folder))) {
                let (number, myself) = (*number, myself.clone());
                state.tasks.spawn(async move {
                    work.await;
                    let _ = myself.cast(JanitorMsg::Done(number));
                });
            }
            claimed.extend(folders.iter());
        }
        if state.draining && state.jobs.is_empty() {
            myself.stop(None);
        }
        Ok(())
    }
}
