//! What an invocation publishes. Readers take it from here and skip every mailbox; it outlives a crash of the actor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lemon_omp_protocol::session::{self, Approval, Command, Ending, Reply};
use ractor::rpc::CallResult;
use tokio::sync::{broadcast, watch};

use super::InvocationMsg;
use super::holds::Holds;
use super::ring::Ring;
use crate::address::Address;
use crate::admission::Lease;
use crate::api::{
    ApprovalId, Code, Decision, Entry, Error, Event, ExitReason, Millis, ModelCall, Prompt, Published, Reason,
    Resources, Result, Ruling, SessionEvent, SessionId, Snapshot, Status, Update, Worktree,
};
use crate::client::Attendant;
use crate::clock;
use crate::driver::DriverMsg;
use crate::tasks::Unfinished;
use crate::text::Untrusted;
use crate::tree::Tree;

pub struct Live {
    /// The settings and the environment that its caller had. They are never stored.
    pub config: Arc<crate::Config>,
    pub id: SessionId,
    pub invocation: Address<InvocationMsg>,
    pub driver: Address<DriverMsg>,
    pub ring: watch::Sender<Ring>,
    pub unrecorded_calls: watch::Sender<Vec<ModelCall>>,
    /// It comes from the ledger, and so from an earlier supervisor.
    pub is_stored: bool,
    /// That supervisor had begun it, so only its ending is left.
    pub is_left_over: bool,
    pub client: Option<Attendant>,
    pub holds: Holds,
    /// For a queued task.
    slot: watch::Sender<bool>,
    keeper_pid: watch::Sender<Option<u32>>,
    resources: watch::Sender<Option<Resources>>,
    state: watch::Sender<Arc<Snapshot>>,
    /// The state at the end of the last turn, so that a wait cannot miss a turn that another follows at once.
    settled: watch::Sender<Arc<Snapshot>>,
    started: watch::Sender<Option<Result<()>>>,
    /// Until the session answers for it.
    first_prompt: watch::Sender<Option<Prompt>>,
    is_ending: AtomicBool,
    /// omp's id of the stored session that this one came from.
    source: Option<Untrusted>,
    events: broadcast::Sender<Arc<Published>>,
    /// Those that are open, and those whose ruling the ledger does not have yet.
    approvals: watch::Sender<Vec<Approval>>,
}

impl Live {
    pub fn restored(tree: &Tree, snapshot: Snapshot, last_seq: u64) -> Arc<Self> {
        let (ring, is_left_over) =
            (watch::Sender::new(Ring::starting_after(last_seq)), snapshot.status != Status::Queued);
        Arc::new(Self { ring, is_stored: true, is_left_over, ..Self::new(tree, snapshot, None, None) })
    }

    pub fn new(tree: &Tree, snapshot: Snapshot, source: Option<Untrusted>, client: Option<Attendant>) -> Self {
        let snapshot = Arc::new(snapshot);
        Self {
            config: tree.config.clone(),
            unrecorded_calls: watch::Sender::default(),
            client,
            holds: Holds::default(),
            is_stored: false,
            is_left_over: false,
            slot: watch::Sender::new(false),
            keeper_pid: watch::Sender::new(None),
            resources: watch::Sender::new(None),
            id: snapshot.id.clone(),
            invocation: Address::default(),
            driver: Address::default(),
            ring: watch::Sender::new(Ring::starting_after(0)),
            state: watch::Sender::new(snapshot.clone()),
            settled: watch::Sender::new(snapshot),
            started: watch::Sender::new(None),
            first_prompt: watch::Sender::new(None),
            is_ending: AtomicBool::new(false),
            source,
            events: tree.events.clone(),
            approvals: watch::Sender::default(),
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.state.borrow().clone()
    }

    /// The snapshot with the figures that change without an event: the silence and the resources.
    pub fn observe(&self) -> Arc<Snapshot> {
        let mut session = self.snapshot();
        if let Some(resources) = self.resources().filter(|_| !session.status.has_ended()) {
            Arc::make_mut(&mut session).resources = Some(resources);
        }
        if let Some(since) = session.last_output_at.filter(|_| session.silent_ms.is_some()) {
            Arc::make_mut(&mut session).silent_ms = Some(clock::unix_ms().saturating_sub(since));
        }
        session
    }

    pub fn resources(&self) -> Option<Resources> {
        *self.resources.borrow()
    }

    pub fn set_resources(&self, resources: Resources) {
        self.resources.send_replace(Some(resources));
    }

    pub fn keeper_pid(&self) -> Option<u32> {
        *self.keeper_pid.borrow()
    }

    pub(super) fn set_keeper_pid(&self, pid: Option<u32>) {
        self.keeper_pid.send_replace(pid);
    }

    pub(super) fn set_first_prompt(&self, prompt: Prompt) {
        self.first_prompt.send_replace(Some(prompt));
    }

    pub fn is_waiting_for_slot(&self) -> bool {
        self.snapshot().status == Status::Queued && !*self.slot.borrow()
    }

    pub fn grant_slot(&self) {
        self.slot.send_replace(true);
    }

    pub(super) async fn until_slot(&self) {
        let _ = self.slot.subscribe().wait_for(|has_slot| *has_slot).await;
    }

    /// Says why a queued task is passed over, though a slot is free.
    pub fn hold(&self, reason: Option<Untrusted>) {
        let differs =
            |session: &Snapshot| session.status == Status::Queued && reason.is_some() && session.activity != reason;
        if self.state.send_if_modified(|session| {
            differs(session) && {
                Arc::make_mut(session).activity.clone_from(&reason);
                true
            }
        }) {
            let _ = self.events.send(Published::new(Event::Session(SessionEvent {
                reason: Reason::Updated,
                session: self.snapshot(),
            })));
        }
    }

    pub(super) fn add_notices(&self, notices: Vec<String>) {
        for notice in notices {
            self.update(|session| session.add_notice(&notice.into()));
        }
    }

    pub fn watch_state(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.state.subscribe()
    }

    pub fn leases(&self) -> Vec<Lease> {
        let session = self.snapshot();
        let histories = self.source.iter().chain(&session.omp_session_id).map(|id| Lease::History(id.to_string()));
        histories.chain(session.worktree.iter().map(|worktree| Lease::Worktree(worktree.path.clone()))).collect()
    }

    /// Never asks twice: a repeated prompt is repeated work on someone's code.
    pub async fn command(&self, command: Command) -> Result<Reply> {
        let driver = match self.driver.current() {
            _ if self.is_ending.load(Ordering::Relaxed) => return Err(Error::not_running(&self.id)),
            Some(driver) => driver,
            None => {
                return Err(Error::not_ready(
                    &self.id,
                    if self.snapshot().status == Status::Queued {
                        "is still in the queue"
                    } else {
                        "is still starting"
                    },
                ));
            }
        };
        let waiting = Unfinished::new(|| self.driver.tell(DriverMsg::CallerLeft));
        let called = driver.call(|reply| DriverMsg::Command(command, reply), None).await;
        waiting.finish();
        match called {
            Ok(CallResult::Success(answer)) => answer,
            Ok(_) => Err(Error::outcome_unknown(&self.id, "the request")),
            Err(_) => Err(Error::not_running(&self.id)),
        }
    }

    pub fn approvals(&self) -> Vec<Approval> {
        self.approvals.borrow().clone()
    }

    pub fn publish_approval(&self, approval: Approval) {
        let event = match &approval.ruling {
            None => Event::ApprovalRequested(approval.request.clone()),
            Some(ruling) => {
                Event::ApprovalResolved(Arc::new(approval.request.resolved(ruling.decision, ruling.by.clone())))
            }
        };
        let (is_shown, id) = (approval.is_shown, approval.request.approval_id.clone());
        self.approvals.send_modify(|all| {
            match all.iter_mut().find(|known| known.request.approval_id == approval.request.approval_id) {
                Some(known) => *known = approval,
                None => all.push(approval),
            }
        });
        if is_shown {
            self.tell_client(match &event {
                Event::ApprovalRequested(request) => Update::Approval(request.clone()),
                _ => Update::ApprovalOver(id),
            });
            let _ = self.events.send(Published::new(event));
        }
    }

    pub fn forget_approval(&self, id: &ApprovalId) {
        self.approvals.send_modify(|all| all.retain(|approval| approval.request.approval_id != *id));
    }

    /// For those that a crashed driver left open.
    pub(super) fn expire_approvals(&self) {
        for approval in self.approvals().into_iter().filter(|approval| approval.ruling.is_none()) {
            let ruling = Ruling { decision: Decision::Expired, by: None, at_ms: clock::unix_ms() };
            self.publish_approval(Approval { ruling: Some(ruling), ..approval });
        }
    }

    /// Completes once omp has accepted the first prompt, or the session has ended without.
    pub async fn until_started(&self) -> Result<()> {
        let outcome = self.started.subscribe().wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(Error::shutting_down()))
    }

    /// The state at the end of the turn that is running at the time of this call, or the present one if none is.
    pub fn until_settled(&self) -> impl Future<Output = Arc<Snapshot>> + use<> {
        let (mut settled, mut state) = (self.settled.subscribe(), self.state.subscribe());
        async move {
            tokio::select! {
                biased;
                _ = settled.changed() => {}
                // A resume with no prompt goes idle with no turn.
                idle = state.wait_for(|session| !session.status.is_busy()) => if let Ok(session) = idle {
                    return session.clone();
                },
            }
            settled.borrow().clone()
        }
    }

    pub async fn close(&self) -> Arc<Snapshot> {
        self.invocation.tell(InvocationMsg::End(ExitReason::Closed.into()));
        self.until_ended().await
    }

    pub async fn until_ended(&self) -> Arc<Snapshot> {
        let _ = self.state.subscribe().wait_for(|session| session.status.has_ended()).await;
        self.snapshot()
    }

    pub fn log(&self, entry: Entry, at: Millis) {
        self.ring.send_modify(|ring| ring.push(entry, at));
    }

    pub fn tell_client(&self, update: Update) {
        if let Some(client) = &self.client {
            client.tell(update);
        }
    }

    pub fn publish(&self, reason: Reason, session: Arc<Snapshot>) {
        let before = self.state.send_replace(session.clone());
        if !matches!(session.status, Status::Queued | Status::Starting) || !session.waiting_messages.is_empty() {
            self.first_prompt.send_replace(None);
        }
        let shown = |it: &Snapshot| {
            (it.todos.clone(), it.title.clone(), it.model.clone(), it.thinking.clone(), it.approval_mode)
        };
        match reason {
            Reason::Settled | Reason::Exited => self.tell_client(Update::Settled(session.clone())),
            _ if self.client.is_some() && shown(&before) != shown(&session) => {
                self.tell_client(Update::State(session.clone()))
            }
            _ => {}
        }
        if reason == Reason::Settled {
            self.holds.end_turn();
            self.settled.send_replace(session.clone());
        }
        let _ = self.events.send(Published::new(Event::Session(SessionEvent { reason, session })));
    }

    /// Only while no driver runs: it has its own copy.
    pub(super) fn update(&self, change: impl FnOnce(&mut Snapshot)) {
        let mut session = self.snapshot();
        change(Arc::make_mut(&mut session));
        self.publish(Reason::Updated, session);
    }

    pub(super) fn mark_ending(&self) {
        self.is_ending.store(true, Ordering::Relaxed);
    }

    /// The first report counts.
    pub fn report_start(&self, outcome: Result<()>) {
        self.started.send_if_modified(|started| started.is_none() && started.replace(outcome).is_none());
    }

    /// The last state, not yet published.
    pub fn conclude(&self, ending: &Ending, worktree: Option<Worktree>) -> Arc<Snapshot> {
        let (mut session, now) = (Snapshot::clone(&self.snapshot()), clock::unix_ms());
        session.resources = self.resources().map(|last| Resources { memory_bytes: 0, processes: 0, ..last });
        session.worktree = worktree.or(session.worktree);
        let cut_off = self.ring.borrow().unfinished_answer();
        if let Some(text) = cut_off {
            self.log(Entry::Answer { text }, now);
        }
        if let Some(prompt) = self.first_prompt.send_replace(None) {
            let may_have_been_sent = ending.reason == ExitReason::Stopped;
            session.waiting_messages.clear();
            self.log(session::unsent_first_prompt(&prompt, may_have_been_sent), now);
        }
        for entry in session::conclude(&mut session, ending, now) {
            self.log(entry, now);
        }
        Arc::new(session)
    }

    pub fn publish_end(&self, last: Arc<Snapshot>, failure: Option<Error>) {
        let why = last.error.as_deref().unwrap_or("the session was closed before it had started");
        let failure = failure
            .unwrap_or_else(|| Code::StartupFailed.error(why).hint("`lemon-omp doctor` checks omp and its models"));
        self.publish(Reason::Exited, last);
        self.report_start(Err(failure.session(&self.id)));
    }
}
