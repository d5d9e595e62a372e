//! The approvals actor owns the grants, the record of decisions, and an index of the sessions that have approvals.
//!
//! Each session's state machine alone answers omp. This actor has each new request approved if a grant covers it and
//! shown if none does, and carries people's answers in. One session's jobs run in order, so a grant is stored before
//! that session's next call is looked at; no session waits for another's. Its crash costs nothing: it builds its
//! index again from the board.

mod jobs;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use jobs::Answer;
use jobs::Job;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::actor::{Address, Part, Tasks, answer};
use super::board::Board;
use super::invocation::{Approver, LiveSession};
use super::ledger::Ledger;
use crate::api::{Error, Grant, Name, Result, SessionId};

#[derive(Clone, Default)]
pub struct Approvals(Address<ApprovalsMsg>);

#[derive(Clone)]
pub struct Arguments {
    pub board: Board,
    pub ledger: Ledger,
}

#[derive(Debug)]
enum ApprovalsMsg {
    /// From a session whose approvals have changed, and from callers.
    Enqueue(Arc<LiveSession>, Job),
    /// From callers.
    ListGrants(RpcReplyPort<Result<Vec<Grant>>>),
    RevokeGrant(Name, RpcReplyPort<Result<()>>),
    ListSessions(RpcReplyPort<Result<Vec<Arc<LiveSession>>>>),
    /// From a job.
    Done {
        session: SessionId,
        has_recorded_all: bool,
    },
}

impl Approvals {
    pub fn part(&self, arguments: Arguments) -> Part {
        Part::actor::<ApprovalsActor>("approvals", &self.0, (self.0.clone(), arguments))
    }

    /// It fails if the approval is no longer pending, and then makes no grant.
    pub async fn resolve(&self, session: Arc<LiveSession>, given: Answer) -> Result<()> {
        // This one can be repeated, and so waits out a restart.
        self.review(&session).await?;
        let resolved =
            self.0.ask_once(|reply| ApprovalsMsg::Enqueue(session.clone(), Job::Resolve(given, reply))).await;
        resolved.unwrap_or_else(|| Err(Error::outcome_unknown(&session.id, "the answer")))
    }

    pub async fn grants(&self) -> Result<Vec<Grant>> {
        self.0.ask(ApprovalsMsg::ListGrants).await
    }

    pub async fn revoke_grant(&self, id: &Name) -> Result<()> {
        self.0.ask(|reply| ApprovalsMsg::RevokeGrant(id.clone(), reply)).await
    }

    /// Those that have an approval that is open, or whose ruling the ledger lacks.
    pub async fn sessions(&self) -> Result<Vec<Arc<LiveSession>>> {
        self.0.ask(ApprovalsMsg::ListSessions).await
    }

    /// Completes once all that has been decided so far is recorded.
    pub async fn record_all(&self) -> Result<()> {
        for session in self.sessions().await? {
            self.review(&session).await?;
        }
        Ok(())
    }

    async fn review(&self, session: &Arc<LiveSession>) -> Result<()> {
        self.0.ask(|reply| ApprovalsMsg::Enqueue(session.clone(), Job::Review(Some(reply)))).await
    }
}

impl Approver for Approvals {
    fn changed(&self, session: Arc<LiveSession>) {
        self.0.tell(ApprovalsMsg::Enqueue(session, Job::Review(None)));
    }

    fn until_recorded<'a>(&'a self, session: &'a Arc<LiveSession>) -> BoxFuture<'a, Result<()>> {
        self.review(session).boxed()
    }
}

#[derive(Default)]
struct ApprovalsActor;

struct State {
    ledger: Ledger,
    myself: ActorRef<ApprovalsMsg>,
    tasks: Tasks,
    index: HashMap<SessionId, Entry>,
}

/// It stays while its session has an approval or a job.
struct Entry {
    session: Arc<LiveSession>,
    waiting: VecDeque<Job>,
    has_job_running: bool,
}

impl Actor for ApprovalsActor {
    type Msg = ApprovalsMsg;
    type State = State;
    type Arguments = (Address<ApprovalsMsg>, Arguments);

    async fn pre_start(
        &self,
        myself: ActorRef<ApprovalsMsg>,
        (address, Arguments { board, ledger }): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        // Before the board is read, so that no change falls between the two.
        address.set(myself.clone());
        let mut state = State { ledger, tasks: Tasks::new(myself.get_cell()), myself, index: HashMap::new() };
        for session in board.sessions().filter(|session| !session.approvals().is_empty()) {
            state.enqueue(session, Job::Review(None));
        }
        Ok(state)
    }

    async fn handle(
        &self,
        _: ActorRef<ApprovalsMsg>,
        message: ApprovalsMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        tracing::debug!(?message, "approvals");
        let ledger = state.ledger.clone();
        match message {
            ApprovalsMsg::Enqueue(session, job) => state.enqueue(session, job),
            ApprovalsMsg::Done { session, has_recorded_all } => state.run_next(&session, has_recorded_all),
            ApprovalsMsg::ListSessions(caller) => {
                answer(caller, Ok(state.index.values().map(|entry| entry.session.clone()).collect()));
            }
            ApprovalsMsg::ListGrants(caller) => {
                state.tasks.spawn(async move { answer(caller, ledger.run(|store| store.grants()).await) });
            }
            ApprovalsMsg::RevokeGrant(id, caller) => {
                state
                    .tasks
                    .spawn(async move { answer(caller, ledger.run(move |store| store.delete_grant(&id)).await) });
            }
        }
        Ok(())
    }
}

impl State {
    fn enqueue(&mut self, session: Arc<LiveSession>, job: Job) {
        let id = session.id.clone();
        let new = || Entry { session, waiting: VecDeque::new(), has_job_running: false };
        let entry = self.index.entry(id.clone()).or_insert_with(new);
        entry.waiting.push_back(job);
        if !entry.has_job_running {
            self.run_next(&id, false);
        }
    }

    fn run_next(&mut self, id: &SessionId, has_recorded_all: bool) {
        let Some(entry) = self.index.get_mut(id) else { return };
        let next = entry.waiting.pop_front();
        entry.has_job_running = next.is_some();
        let session = entry.session.clone();
        let Some(job) = next else {
            // An ended session may have no invocation left to forget what is recorded.
            if session.approvals().is_empty() || (has_recorded_all && session.has_ended()) {
                self.index.remove(id);
            }
            return;
        };
        let ledger = self.ledger.clone();
        self.tasks.pipe(&self.myself, async move {
            let has_recorded_all = job.run(&ledger, &session).await;
            ApprovalsMsg::Done { session: session.id.clone(), has_recorded_all }
        });
    }
}
