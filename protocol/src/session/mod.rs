//! Every rule about one session, with no I/O.
//!
//! Give each [`Input`] to [`Session::handle`] with the time, carry out [`Session::take_effects`] in order, and send
//! [`Input::Wake`] at [`Session::next_deadline`].
//!
//! `phase` has the states, and `table` what each event does in each.

mod approvals;
mod budget;
mod callers;
mod client;
mod configure;
mod describe;
mod directives;
mod ending;
mod fallback;
mod messages;
mod outbox;
mod phase;
mod publish;
mod requests;
mod scripts;
mod silence;
mod startup;
mod state;
mod stop;
mod subagents;
mod table;
mod tools;
mod turn;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use approvals::Approval;
pub use ending::{Ending, conclude, unsent_first_prompt};
use phase::Phase;
use table::Event;

use crate::api::script::{JobStep, Manifest, Order, Outcome};
use crate::api::{
    ApprovalId, ApprovalMode, Data, Decision, Delivery, Entry, Error, ExitReason, LimitKind, Millis, ModelCall,
    ModelSelector, Name, Prompt, Reason, Result, SendMode, SessionEvent, Snapshot, Thinking, Update,
};
use crate::omp::bridge::{Announcement, Directive};
use crate::omp::{Frame, Request};
use crate::text::Untrusted;

/// One moment on two clocks: deadlines use the one that never jumps.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub unix_ms: Millis,
}

/// How a session begins.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    pub prompt: Option<Prompt>,
    pub history: History,
    pub idle_timeout: Option<Duration>,
    /// With none, every approval is declined at once.
    pub approval_timeout: Option<Duration>,
    pub fallback_model: Option<ModelSelector>,
    /// Nobody attends a task from the queue: it gives its slot back at once, and leaves no background work.
    pub closes_after_turn: bool,
    /// How long the model, or the background work that it has left, may be silent before that is a stall.
    pub stall_timeout: Option<Duration>,
    /// What the bridge was started with.
    pub manifest: Arc<Manifest>,
    pub has_client: bool,
    /// Random, for the ids of approvals.
    pub seed: u128,
}

/// What omp should find in the session that it opens.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum History {
    #[default]
    Fresh,
    /// The stored session with this id.
    Resumed(Untrusted),
    /// A copy of a stored session, under a new id.
    Forked,
}

/// Names a caller. Each is answered exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

impl Ticket {
    /// Whoever started the session. A start that fails is not answered here: its reason comes with the ending.
    pub const START: Self = Self(0);
}

#[derive(Clone, Debug)]
pub enum Command {
    Send(Prompt, SendMode),
    Cancel,
    Configure(Option<ModelSelector>, Option<Thinking>),
    LocateSubagent(Name),
    /// No grant covers this approval, so it is for people to see.
    ShowApproval(ApprovalId),
    /// With who decided. It is refused unless the approval is still open.
    Decide(ApprovalId, Decision, Untrusted),
    SetMode(ApprovalMode),
    Rename(Untrusted),
    Say(Untrusted),
    Direct(Box<Directive>),
    AskClient(Name, Data),
    /// To the request with this ticket.
    ClientAnswer(Ticket, Outcome),
    /// An approval that is not omp's.
    AskPerson(Box<Announcement>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    Delivered(Delivery),
    Located(PathBuf),
    Data(Data),
    Decided(Decision),
}

impl Reply {
    pub fn into_data(self) -> Result<Data> {
        match self {
            Self::Data(data) => Ok(data),
            other => Err(other.unexpected()),
        }
    }

    pub fn unexpected(&self) -> Error {
        crate::api::Code::RequestFailed.error(format!("the session gave an unexpected answer: {self:?}"))
    }
}

/// The limits that other sessions count towards too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DailyLimit {
    #[default]
    None,
    NotReached,
    Reached(LimitKind),
}

#[derive(Clone, Debug)]
pub enum Input {
    Frame(Frame),
    Command(Ticket, Command),
    /// It comes before whatever could lead to a model call.
    DailyLimit(DailyLimit),
    /// Nobody waits for this answer any more.
    CallerLeft(Ticket),
    /// The scripts have changed.
    Manifest(Arc<Manifest>),
    /// From the job with this name.
    Script(String, JobStep),
    /// A deadline may have passed. An early or repeated one is harmless.
    Wake,
    /// omp's stdin is closed. Frames still count, so that the last usage does.
    InputClosed,
    /// omp's stdout has ended.
    OutputEnded,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// To omp, with this id, once.
    Write(String, Request),
    Log(Entry),
    /// For the session's client.
    Update(Update),
    /// To the job with this name.
    Script(String, Order),
    /// For the ledger.
    ModelCall(ModelCall),
    /// Comes after the state that shows it.
    LimitHit(LimitKind),
    Publish(SessionEvent),
    /// An approval has been asked for, shown or ruled on.
    Approval(Approval),
    /// Comes after the state that it speaks of is published.
    Answer(Ticket, Result<Reply>),
    /// Deletes the empty session file that a cancel made omp create.
    RemoveSpareFile(PathBuf),
    /// Asks for the ending, with an error where the session cannot go on.
    End(ExitReason, Option<Untrusted>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Deadline {
    /// omp has not answered its first `get_state`.
    Startup,
    /// The turn looks over, and omp has not said so.
    Settle,
    /// omp is waited for, and has said nothing for a while.
    Probe,
    /// It has not answered the probe either.
    Unresponsive,
    /// It has not finished stopping the turn.
    Stop,
    /// omp has had the time to kill the background jobs that ignore SIGTERM.
    JobsDead,
    /// The first pending approval expires.
    Approval,
    /// The dialog that the bridge announced has not come.
    Dialog,
    /// The session's time limit.
    TimeUp,
    /// The calls that were under way at a limit have not ended.
    WindDown,
    /// The model or the background work has been silent for the stall timeout.
    Stall,
    /// A minor change has waited long enough.
    Publish,
    /// Nothing has happened for the idle timeout.
    Idle,
}

#[derive(Debug)]
pub struct Session {
    snapshot: Snapshot,
    opening: SessionOptions,
    now: Now,
    deadlines: BTreeMap<Deadline, Instant>,
    effects: Vec<Effect>,
    publisher: publish::Publisher,
    requests: requests::Requests,
    callers: callers::Callers,
    omp: state::Omp,
    phase: Phase,
    /// omp has taken the first prompt, or there was none.
    has_started: bool,
    silence: silence::Silence,
    /// Rises with each sign of life in a turn, which makes an earlier question to omp stale.
    epoch: u64,
    children: subagents::Children,
    approvals: approvals::Approvals,
    meter: budget::Meter,
    directives: directives::Directives,
    jobs: scripts::Jobs,
    client: client::Client,
}

impl Session {
    /// Call it as omp is spawned.
    pub fn new(snapshot: Snapshot, opening: SessionOptions, now: Now) -> Self {
        let time_up =
            snapshot.budget.max_time_ms.and_then(|most| now.instant.checked_add(Duration::from_millis(most.get())));
        let deadlines = [(Deadline::Startup, now.instant + startup::STARTUP_TIMEOUT)]
            .into_iter()
            .chain(time_up.map(|at| (Deadline::TimeUp, at)));
        Self {
            snapshot,
            opening,
            now,
            deadlines: deadlines.collect(),
            effects: Vec::new(),
            publisher: Default::default(),
            requests: Default::default(),
            callers: Default::default(),
            omp: Default::default(),
            phase: Phase::Booting { is_ready: false, missed_manifest: false },
            has_started: false,
            silence: Default::default(),
            epoch: 0,
            children: Default::default(),
            approvals: Default::default(),
            meter: Default::default(),
            directives: Default::default(),
            jobs: Default::default(),
            client: Default::default(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Now) {
        self.now = now;
        match input {
            Input::Frame(frame) => {
                self.note_frame(&frame);
                self.on_event(Event::Omp(frame));
            }
            Input::Command(ticket, command) => {
                let too_late = Error::not_ready(&self.snapshot.id, "did not get to the request in time");
                self.callers.admit(ticket, now.instant, too_late);
                self.on_event(Event::Caller(ticket, command));
            }
            Input::DailyLimit(limit) => self.meter.set_daily_limit(limit),
            Input::CallerLeft(ticket) => self.on_event(Event::CallerLeft(ticket)),
            Input::Manifest(manifest) => self.on_event(Event::Scripts(manifest)),
            Input::Script(job, step) => self.on_event(Event::Job(job, step)),
            Input::Wake => self.on_wake(),
            Input::InputClosed => self.on_event(Event::InputClosed),
            Input::OutputEnded => self.on_event(Event::OutputEnded),
        }
        self.keep_idle_clock();
        self.keep_watch();
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.publish_if_due();
        self.effects.extend(self.callers.take_answers());
        std::mem::take(&mut self.effects)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.values().copied().chain(self.callers.next_deadline()).min()
    }

    fn on_wake(&mut self) {
        let now = self.now.instant;
        self.give_up_on_callers(Some(now));
        while let Some((&deadline, _)) = self.deadlines.iter().find(|(_, at)| **at <= now) {
            self.deadlines.remove(&deadline);
            self.on_event(Event::Due(deadline));
        }
    }

    /// The clock runs only while there is no turn and no caller, and starts again after each.
    fn keep_idle_clock(&mut self) {
        let is_idle = matches!(self.phase, Phase::Idle)
            && self.callers.is_empty()
            && !self.has_jobs()
            && !self.has_open_approvals();
        match self.opening.idle_timeout.filter(|_| is_idle).and_then(|timeout| self.now.instant.checked_add(timeout)) {
            Some(at) => _ = self.deadlines.entry(Deadline::Idle).or_insert(at),
            None => self.clear(Deadline::Idle),
        }
    }

    fn set(&mut self, deadline: Deadline, after: Duration) {
        if !self.phase.is_closing() {
            self.deadlines.insert(deadline, self.now.instant + after);
        }
    }

    fn clear(&mut self, deadline: Deadline) {
        self.deadlines.remove(&deadline);
    }

    fn end(&mut self, reason: ExitReason, error: Option<Untrusted>) {
        if !self.phase.is_closing() {
            self.begin_closing();
            self.effects.push(Effect::End(reason, error));
        }
    }

    fn begin_closing(&mut self) {
        let ended = Error::not_running(&self.snapshot.id);
        self.refuse_deferred(&ended);
        self.phase.close();
        self.withdraw_approvals(Decision::Expired);
        self.withdraw_client_requests(&ended);
        self.cancel_jobs();
        self.deadlines.clear();
        // omp may yet take in a message that it has been sent, so those are reported when its output ends.
        let follow_ups = self.phase.turn_mut().map(|turn| turn.outbox.take_all_follow_ups());
        self.report(follow_ups.unwrap_or_default(), "the session ended");
        self.changed();
    }

    fn event(&self, reason: Reason) -> SessionEvent {
        SessionEvent { reason, session: Arc::new(self.snapshot.clone()) }
    }
}
