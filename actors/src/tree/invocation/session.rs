//! A session that is on the board, as all but its invocation see it.
//!
//! They read what it has published, which skips every mailbox and outlives a crash, and they can send it requests.
//! The fields are private to this folder, so only [`Publisher`](super::publisher::Publisher) changes what they read.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use lemon_omp_protocol::session::{Approval, Command, Handover, Reply};
use ractor::rpc::CallResult;
use tokio::sync::watch;

use super::InvocationMsg;
use super::driver::DriverMsg;
use super::floors::Floors;
use super::ports::Ports;
use super::ring::Ring;
use super::runner::Asked;
use crate::api::{
    ApprovalId, Code, Error, ExitReason, GivenAnswer, Hold, LogEntry, ModelCall, Park, Prompt, Resources, Result,
    SendMode, SessionId, Snapshot, Status,
};
use crate::host::omp::Plan;
use crate::host::{Config, clock, lock};
use crate::text::Untrusted;
use crate::tree::actor::{Address, OnCancel, until};
use crate::tree::client::ClientLink;

pub struct LiveSession {
    pub id: SessionId,
    /// The settings and the environment that its caller had. They are never stored.
    pub config: Arc<Config>,
    pub provenance: Provenance,
    pub client: Option<ClientLink>,
    pub floors: Floors,
    /// omp's id of the stored session that this one came from.
    source: Option<Untrusted>,

    pub(super) asked: OnceLock<Asked>,
    pub(super) invocation: Address<InvocationMsg>,
    pub(super) driver: Address<DriverMsg>,
    pub(super) ports: Ports,
    /// Admission writes it. It is here so that a slot outlives admission's crash.
    pub(super) queue_place: watch::Sender<QueuePlace>,

    pub(super) snapshot: watch::Sender<Arc<Snapshot>>,
    /// The state at the end of the last turn, so that a wait cannot miss a turn that another follows at once.
    pub(super) settled: watch::Sender<Arc<Snapshot>>,
    pub(super) started: watch::Sender<Option<Result<()>>>,
    /// It is being parked, or starts again after that. A message waits for the outcome.
    pub(super) is_in_transit: watch::Sender<bool>,
    /// Wakes those who follow the transcript.
    pub(super) logged: watch::Sender<()>,
    pub(super) details: Mutex<Details>,
}

/// What nobody waits on.
pub(super) struct Details {
    pub ring: Ring,
    pub unrecorded_calls: Vec<ModelCall>,
    /// Those that are open, and those whose ruling the ledger does not have yet.
    pub approvals: Vec<Approval>,
    /// That of its next run, until the state machine answers for the messages in it.
    pub plan: Option<Arc<Plan>>,
    /// From the driver of a session that is being parked.
    pub handover: Option<Option<Box<Handover>>>,
    pub keeper_pid: Option<u32>,
    pub resources: Option<Resources>,
    pub is_ending: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    New,
    /// An earlier supervisor left it in the queue.
    Queued,
    /// An earlier supervisor had begun it, so only its ending is left.
    Interrupted,
}

#[derive(Clone, PartialEq)]
pub(super) enum QueuePlace {
    Waiting,
    /// It is passed over for this reason, though a slot is free.
    Held(String),
    UnderHold(Box<Hold>),
    Granted,
}

/// What only one session at a time may have open.
#[derive(Clone, Debug, PartialEq)]
pub enum Lease {
    /// By omp's id.
    History(String),
    /// By path.
    Worktree(String),
}

/// The part of a transcript that is in memory.
pub struct RecentLog {
    pub entries: Vec<LogEntry>,
    /// The number of the last entry that only the ledger has.
    pub floor: u64,
    pub last: u64,
}

impl LiveSession {
    pub fn new(config: Arc<Config>, first: Snapshot, source: Option<Untrusted>, client: Option<ClientLink>) -> Self {
        let first = Arc::new(first);
        let details = Details {
            ring: Ring::starting_after(0),
            unrecorded_calls: Vec::new(),
            approvals: Vec::new(),
            plan: None,
            handover: None,
            keeper_pid: None,
            resources: None,
            is_ending: false,
        };
        Self {
            id: first.id.clone(),
            config,
            provenance: Provenance::New,
            client,
            floors: Floors::default(),
            source,
            asked: OnceLock::new(),
            invocation: Address::default(),
            driver: Address::default(),
            ports: Ports::default(),
            queue_place: watch::Sender::new(QueuePlace::Waiting),
            snapshot: watch::Sender::new(first.clone()),
            settled: watch::Sender::new(first),
            started: watch::Sender::new(None),
            is_in_transit: watch::Sender::new(false),
            logged: watch::Sender::new(()),
            details: Mutex::new(details),
        }
    }

    /// From the ledger, whose transcript of it ends with the entry `last_seq`.
    pub fn restored(config: Arc<Config>, stored: Snapshot, last_seq: u64) -> Self {
        let provenance = if stored.status == Status::Queued { Provenance::Queued } else { Provenance::Interrupted };
        let session = Self { provenance, ..Self::new(config, stored, None, None) };
        lock(&session.details).ring = Ring::starting_after(last_seq);
        session
    }
}

/// Reading.
impl LiveSession {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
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

    pub fn has_ended(&self) -> bool {
        self.snapshot.borrow().status.has_ended()
    }

    pub fn is_waiting_for_slot(&self) -> bool {
        self.snapshot().status == Status::Queued && *self.queue_place.borrow() != QueuePlace::Granted
    }

    /// It gets no slot before its [`answer`](Self::answer).
    pub fn awaits_answer(&self) -> bool {
        self.snapshot.borrow().is_parked_on_question()
    }

    pub fn resources(&self) -> Option<Resources> {
        lock(&self.details).resources
    }

    pub fn keeper_pid(&self) -> Option<u32> {
        lock(&self.details).keeper_pid
    }

    pub fn approvals(&self) -> Vec<Approval> {
        lock(&self.details).approvals.clone()
    }

    pub fn approval(&self, id: &ApprovalId) -> Option<Approval> {
        lock(&self.details).approvals.iter().find(|approval| approval.request.approval_id == *id).cloned()
    }

    pub fn recent_log(&self, after: u64, with_deltas: bool) -> RecentLog {
        let ring = &lock(&self.details).ring;
        let wanted = ring.after(after).filter(|logged| with_deltas || !logged.entry.is_delta());
        RecentLog { entries: wanted.cloned().collect(), floor: ring.floor(), last: ring.last() }
    }

    pub fn leases(&self) -> Vec<Lease> {
        let session = self.snapshot();
        let histories = self.source.iter().chain(&session.omp_session_id).map(|id| Lease::History(id.to_string()));
        let worktrees = session.worktree.iter().map(|worktree| Lease::Worktree(worktree.path.clone()));
        histories.chain(worktrees).collect()
    }
}

/// Waiting.
impl LiveSession {
    pub fn watch_snapshot(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshot.subscribe()
    }

    pub fn watch_log(&self) -> watch::Receiver<()> {
        self.logged.subscribe()
    }

    /// Completes once omp has accepted the first prompt, or the session has ended without.
    pub async fn until_started(&self) -> Result<()> {
        until(self.started.subscribe(), Option::is_some).await;
        self.started.borrow().clone().unwrap_or_else(|| Err(Error::shutting_down()))
    }

    /// The state at the end of the turn that is running at the time of this call, or the present one if none is.
    pub fn until_settled(&self) -> impl Future<Output = Arc<Snapshot>> + use<> {
        let mut settled = self.settled.subscribe();
        let mut snapshot = self.snapshot.subscribe();
        async move {
            tokio::select! {
                biased;
                _ = settled.changed() => {}
                // A resume with no prompt goes idle with no turn.
                Ok(idle) = snapshot.wait_for(|session| !session.status.is_busy()) => return idle.clone(),
            }
            settled.borrow().clone()
        }
    }

    /// Completes once it is neither being parked nor starting again after that.
    pub async fn until_steady(&self) {
        until(self.is_in_transit.subscribe(), |is_in_transit| !is_in_transit).await;
    }

    /// Like [`until_settled`](Self::until_settled), but it also completes once only an answer lets the turn go on.
    pub fn until_settled_or_asking(&self) -> impl Future<Output = Arc<Snapshot>> + use<> {
        let settled = self.until_settled();
        let mut snapshot = self.snapshot.subscribe();
        async move {
            tokio::select! {
                biased;
                session = settled => session,
                Ok(parked) = snapshot.wait_for(|session| session.is_parked_on_question()) => parked.clone(),
            }
        }
    }

    pub async fn until_ended(&self) -> Arc<Snapshot> {
        until(self.snapshot.subscribe(), |session| session.status.has_ended()).await;
        self.snapshot()
    }
}

/// Requests.
impl LiveSession {
    /// Never asks twice: a repeated prompt is repeated work on someone's code.
    pub async fn command(&self, command: Command) -> Result<Reply> {
        match command {
            Command::Send(message, mode) => self.send(message, mode).await,
            other => self.ask_driver(other).await,
        }
    }

    /// It goes round again only where the message was certainly not taken.
    async fn send(&self, message: Prompt, mode: SendMode) -> Result<Reply> {
        loop {
            self.until_steady().await;
            if self.is_back_in_queue() {
                let keep = |reply| InvocationMsg::Keep(message.clone(), mode, reply);
                match self.invocation.ask_once(keep).await {
                    Some(Some(kept)) => return kept.map(Reply::Delivered),
                    Some(None) => continue,
                    None => return Err(Error::outcome_unknown(&self.id, "the message")),
                }
            }
            let answer = self.ask_driver(Command::Send(message.clone(), mode)).await;
            if !self.was_leaving(&answer) {
                return answer;
            }
        }
    }

    /// Whether a command was refused because it met the session on its way to the queue. It was certainly not taken.
    pub fn was_leaving(&self, answer: &Result<Reply>) -> bool {
        let code = answer.as_ref().err().and_then(Error::code);
        let is_refused = matches!(code, Some(Code::SessionNotRunning | Code::SessionNotReady));
        is_refused && (*self.is_in_transit.borrow() || self.is_back_in_queue())
    }

    fn is_back_in_queue(&self) -> bool {
        let session = self.snapshot();
        session.status == Status::Queued && session.has_begun() && !lock(&self.details).is_ending
    }

    async fn ask_driver(&self, command: Command) -> Result<Reply> {
        if lock(&self.details).is_ending {
            return Err(Error::not_running(&self.id));
        }
        if self.is_back_in_queue() {
            return Err(Error::not_ready(&self.id, "is parked"));
        }
        let Some(driver) = self.driver.current() else {
            let is_queued = self.snapshot().status == Status::Queued;
            return Err(Error::not_ready(
                &self.id,
                if is_queued { "is still in the queue" } else { "is still starting" },
            ));
        };
        let say_that_we_left = OnCancel::new(|| self.driver.tell(DriverMsg::CallerLeft));
        let called = driver.call(|reply| DriverMsg::Command(command, reply), None).await;
        say_that_we_left.disarm();
        match called {
            Ok(CallResult::Success(answer)) => answer,
            Ok(_) => Err(Error::outcome_unknown(&self.id, "the request")),
            Err(_) => Err(Error::not_running(&self.id)),
        }
    }

    /// Has it go back to the queue at its next safe point. One that waits there already stays as it is.
    pub fn park(&self, park: Park) {
        self.invocation.tell(InvocationMsg::Park(park));
    }

    /// The same, but it cuts off what is under way. Completes once it is in the queue, or has ended.
    pub async fn park_at_once(&self, park: Park) {
        self.invocation.tell(InvocationMsg::ParkAtOnce(park));
        let has_left = |session: &Arc<Snapshot>| session.status == Status::Queued || session.status.has_ended();
        until(self.snapshot.subscribe(), has_left).await;
    }

    /// To the model's question. The last one lets a session that is parked on it have a slot again.
    pub async fn answer(&self, given: GivenAnswer) -> Result<()> {
        if !self.awaits_answer() {
            match self.ask_driver(Command::Answer(given.clone())).await {
                // It is being parked, or is ending. Either way, it has certainly not taken the answer.
                Err(error) if matches!(error.code(), Some(Code::SessionNotReady | Code::SessionNotRunning)) => {}
                taken => return taken.map(drop),
            }
            let is_decided = |session: &Arc<Snapshot>| {
                session.is_parked_on_question() || session.open_question(Some(&given.question)).is_err()
            };
            until(self.snapshot.subscribe(), is_decided).await;
        }
        self.until_steady().await;
        self.snapshot().open_question(Some(&given.question))?;
        let taken = self.invocation.ask_once(|reply| InvocationMsg::Answer(given, reply)).await;
        taken.unwrap_or_else(|| Err(Error::outcome_unknown(&self.id, "the answer")))
    }

    /// The first reason counts.
    pub fn end(&self, reason: ExitReason) {
        self.invocation.tell(InvocationMsg::End(reason.into()));
    }

    pub async fn close(&self) -> Arc<Snapshot> {
        self.end(ExitReason::Closed);
        self.until_ended().await
    }

    /// Adds them to the transcript.
    pub async fn log_notices(&self, notices: Vec<String>) {
        self.invocation.ask_once(|reply| InvocationMsg::LogNotices(notices, reply)).await;
    }

    /// What it is to start with. `None` once omp has its messages.
    pub fn plan(&self) -> Option<Arc<Plan>> {
        lock(&self.details).plan.clone()
    }

    /// Completes once the present state is on the disk, or cannot be put there.
    pub async fn record(&self) {
        self.invocation.ask_once(InvocationMsg::Record).await;
    }

    /// For the approvals actor, once the ledger has the ruling.
    pub(in crate::tree) async fn confirm_recorded(&self, approval: ApprovalId) {
        self.invocation.ask_once(|reply| InvocationMsg::ApprovalRecorded(approval, reply)).await;
    }

    /// For the monitor.
    pub(in crate::tree) fn report_sample(&self, resources: Resources) {
        self.invocation.tell(InvocationMsg::Sampled(resources));
    }

    /// For admission.
    pub(in crate::tree) fn grant_slot(&self) {
        self.queue_place.send_replace(QueuePlace::Granted);
    }

    /// For admission.
    pub(in crate::tree) fn hold_in_queue(&self, reason: String) {
        self.move_in_queue(QueuePlace::Held(reason));
    }

    pub(super) fn move_in_queue(&self, place: QueuePlace) {
        if *self.queue_place.borrow() != place {
            self.queue_place.send_replace(place);
        }
    }
}

impl fmt::Debug for LiveSession {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.id)
    }
}

impl fmt::Display for Lease {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::History(id) => write!(formatter, "omp session {id}"),
            Self::Worktree(path) => write!(formatter, "the worktree {path}"),
        }
    }
}
