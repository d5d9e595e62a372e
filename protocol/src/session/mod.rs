//! Every rule about one session, with no I/O.
//!
//! Give each [`Input`] to [`Session::handle`] with the time, carry out [`Session::take_effects`] in order, and send
//! [`Input::Wake`] at [`Session::next_deadline`].
//!
//! ```text
//! starting ──prompt accepted──▶ running ◀──▶ idle
//!     └─────────────────────────────┴──────────┴──▶ closing ──▶ `conclude`: closed or failed
//! ```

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
mod publish;
mod requests;
mod scripts;
mod startup;
mod state;
mod stop;
mod subagents;
mod tools;
mod turn;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use approvals::Approval;
pub use ending::{Ending, conclude};

use crate::api::script::{Manifest, Order, Outcome, Step};
use crate::api::{
    ApprovalId, ApprovalMode, Data, Decision, Delivery, Entry, Error, ExitReason, LimitKind, Millis, ModelCall,
    ModelSelector, Name, Prompt, Reason, Result, SendMode, SessionEvent, Snapshot, Status, Thinking, Update,
};
use crate::omp::bridge::{Announcement, Directive, News};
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
pub struct Opening {
    pub prompt: Option<Prompt>,
    pub history: History,
    pub idle_timeout: Option<Duration>,
    /// With none, every approval is declined at once.
    pub approval_timeout: Option<Duration>,
    /// The operator has set a floor on the approval mode, so the session must not run where it cannot hold.
    pub has_floor: bool,
    pub fallback_model: Option<ModelSelector>,
    /// A task from the queue gives its slot back at once.
    pub closes_after_turn: bool,
    /// How long the model may be silent before the session says that it is stalled.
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

#[derive(Clone, Debug)]
pub enum Input {
    Frame(Frame),
    Command(Ticket, Command),
    /// Which daily limit is reached, if any. It comes before whatever could lead to a model call.
    DailyLimit(Option<LimitKind>),
    /// Nobody waits for this answer any more.
    CallerLeft(Ticket),
    /// The scripts have changed.
    Manifest(Arc<Manifest>),
    /// From the job with this name.
    Script(String, Step),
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
    Call(ModelCall),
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
    /// The model has been silent for the stall timeout.
    Stall,
    /// A minor change has waited long enough.
    Publish,
    /// Nothing has happened for the idle timeout.
    Idle,
}

#[derive(Debug)]
pub struct Session {
    snapshot: Snapshot,
    opening: Opening,
    now: Now,
    deadlines: BTreeMap<Deadline, Instant>,
    effects: Vec<Effect>,
    publisher: publish::Publisher,
    requests: requests::Requests,
    callers: callers::Callers,
    omp: state::Omp,
    turn: Option<turn::Turn>,
    /// Rises with each sign of life in a turn, which makes an earlier question to omp stale.
    epoch: u64,
    stop: Option<stop::Stop>,
    /// Messages that wait for a stop to finish.
    deferred: VecDeque<(Ticket, Prompt, SendMode)>,
    children: subagents::Children,
    approvals: approvals::Approvals,
    meter: budget::Meter,
    directives: directives::Directives,
    jobs: scripts::Jobs,
    client_requests: Vec<Ticket>,
    closing: bool,
}

impl Session {
    /// Call it as omp is spawned.
    pub fn new(snapshot: Snapshot, opening: Opening, now: Now) -> Self {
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
            turn: None,
            epoch: 0,
            stop: None,
            deferred: VecDeque::new(),
            children: Default::default(),
            approvals: Default::default(),
            meter: Default::default(),
            directives: Default::default(),
            jobs: Default::default(),
            client_requests: Vec::new(),
            closing: false,
        }
    }

    pub fn handle(&mut self, input: Input, now: Now) {
        self.now = now;
        match input {
            Input::Frame(frame) => {
                self.note_output();
                self.on_frame(frame);
            }
            Input::DailyLimit(limit) => self.meter.daily_limit = limit,
            Input::Command(ticket, command) => self.on_command(ticket, command),
            Input::CallerLeft(ticket) => self.withdraw_questions_of(ticket),
            Input::Manifest(manifest) => self.adopt(manifest),
            Input::Script(job, step) => self.on_step(job, step),
            Input::Wake => self.on_wake(),
            Input::InputClosed => self.begin_closing(),
            Input::OutputEnded => {
                self.begin_closing();
                self.give_up_on_callers(None);
                self.changed();
            }
        }
        self.keep_idle_clock();
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.publish_if_due();
        self.effects.append(&mut self.callers.answers);
        std::mem::take(&mut self.effects)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.values().copied().chain(self.callers.next_deadline()).min()
    }

    fn on_frame(&mut self, frame: Frame) {
        match frame {
            Frame::Ready(ready) => self.on_ready(&ready),
            Frame::Response(response) => self.on_response(*response),
            Frame::AgentStart => self.on_agent_start(),
            Frame::AgentEnd(end) => self.on_agent_end(end.is_terminal != Some(false)),
            Frame::TurnStart => self.on_model_call(),
            Frame::Delta(stream, text) => self.on_delta(stream, text),
            Frame::MessageEnd(message) => self.on_message(*message),
            Frame::ToolStart(call) | Frame::Bridge(_, News::ToolStart(call)) => self.on_tool_start(*call),
            Frame::ToolEnd(call) | Frame::Bridge(_, News::ToolEnd(call)) => self.on_tool_end(*call),
            Frame::RetryStart(retry) => self.on_retry(&retry),
            Frame::RetryEnd => self.on_detour_end(),
            Frame::Compacting(true) => self.on_compaction(),
            Frame::Compacting(false) => self.on_detour_end(),
            Frame::Dialog(dialog) => self.on_dialog(dialog),
            Frame::Bridge(_, News::Hello(hello)) => self.omp.bridge = hello,
            Frame::Bridge(_, News::Call(call)) => {
                self.count_call(call.subagent, &call.provider, &call.model, call.usage)
            }
            Frame::Bridge(dialog, News::Announcement(call)) => self.on_announcement(dialog, *call),
            Frame::Bridge(dialog, News::Gate { subagent }) => self.on_gate(dialog, subagent),
            Frame::Bridge(dialog, News::Listening {}) => self.on_listening(dialog),
            Frame::Bridge(_, News::Done(ticket, outcome)) => self.on_directive_done(Ticket(ticket), outcome),
            Frame::Bridge(dialog, News::Hook(job, order)) => self.on_hook(dialog, job, order),
            Frame::Bridge(_, News::Progress(tool)) => self.tell_client(|| Update::Tool(*tool)),
            Frame::Bridge(_, News::Change(change)) => self.tell_client(|| Update::Diff(*change)),
            Frame::ModelChanged => self.refresh(),
            Frame::ThinkingChanged(change) => self.on_thinking_changed(change),
            Frame::CommandOutput(output) => self.record_answer(output.text),
            Frame::SubagentLifecycle(event) => self.on_lifecycle(*event),
            Frame::SubagentProgress(report) => self.on_progress(*report),
            Frame::PromptResult(result) => self.on_prompt_result(result),
            Frame::SessionSettled => self.on_settled(),
        }
    }

    fn on_command(&mut self, ticket: Ticket, command: Command) {
        let id = &self.snapshot.id;
        self.callers.admit(ticket, self.now.instant, Error::not_ready(id, "did not get to the request in time"));
        let refusal = match &command {
            Command::ShowApproval(_) | Command::Decide(..) => None,
            _ if self.closing => Some(Error::not_running(id)),
            _ if self.snapshot.status == Status::Starting && !self.omp.has_shaken_hands => {
                Some(Error::not_ready(id, "is still starting"))
            }
            Command::Send(..) | Command::Cancel if self.snapshot.status == Status::Starting => {
                Some(Error::not_ready(id, "is still starting"))
            }
            Command::Send(message, _) if self.opening.manifest.has_command_for(message) => None,
            Command::Send(..) if let Some(limit) = self.spent_limit() => Some(limit.refusal()),
            Command::Send(..) | Command::Configure(..) if self.requests.is_full() => {
                Some(Error::not_ready(id, "has too many requests that omp has not answered"))
            }
            _ => None,
        };
        match (refusal, command) {
            (Some(error), _) => self.callers.answer(ticket, Err(error)),
            (None, Command::Send(message, mode)) => self.send(ticket, message, mode),
            (None, Command::Cancel) => self.cancel(ticket),
            (None, Command::Configure(model, thinking)) => self.configure(ticket, model, thinking),
            (None, Command::LocateSubagent(child)) => self.locate_subagent(ticket, &child),
            (None, Command::SetMode(mode)) => self.set_mode(ticket, mode),
            (None, Command::Rename(title)) => self.rename(ticket, &title),
            (None, Command::Say(text)) => self.say(ticket, text),
            (None, Command::Direct(directive)) => self.direct(ticket, *directive),
            (None, Command::AskClient(method, params)) => self.ask_client(ticket, method, params),
            (None, Command::ClientAnswer(request, outcome)) => self.on_client_answer(ticket, request, outcome),
            (None, Command::AskPerson(call)) => self.ask_person(ticket, *call),
            (None, Command::ShowApproval(id)) => self.show_approval(ticket, &id),
            (None, Command::Decide(id, decision, by)) => self.decide(ticket, &id, decision, by),
        }
    }

    fn on_wake(&mut self) {
        let now = self.now.instant;
        self.give_up_on_callers(Some(now));
        while let Some((&deadline, _)) = self.deadlines.iter().find(|(_, at)| **at <= now) {
            self.deadlines.remove(&deadline);
            match deadline {
                Deadline::Startup => self.end(ExitReason::StartupTimeout, None),
                Deadline::Settle => self.ask_whether_settled(),
                Deadline::JobsDead => self.finish_stop(),
                Deadline::Approval => self.expire_approvals(),
                Deadline::Dialog => self.lose_step(),
                Deadline::TimeUp => self.on_time_up(),
                Deadline::WindDown => self.begin_stop(),
                Deadline::Stall => self.changed(),
                Deadline::Publish => self.changed(),
                Deadline::Idle => self.end(ExitReason::IdleTimeout, None),
            }
        }
    }

    /// The clock runs only while there is no turn and no caller, and starts again after each.
    fn keep_idle_clock(&mut self) {
        let is_idle = self.snapshot.status == Status::Idle
            && self.callers.is_empty()
            && !self.has_jobs()
            && !self.has_open_approvals()
            && !self.closing;
        match self.opening.idle_timeout.filter(|_| is_idle).and_then(|timeout| self.now.instant.checked_add(timeout)) {
            Some(at) => _ = self.deadlines.entry(Deadline::Idle).or_insert(at),
            None => self.clear(Deadline::Idle),
        }
    }

    fn set(&mut self, deadline: Deadline, after: Duration) {
        if !self.closing {
            self.deadlines.insert(deadline, self.now.instant + after);
        }
    }

    fn clear(&mut self, deadline: Deadline) {
        self.deadlines.remove(&deadline);
    }

    fn end(&mut self, reason: ExitReason, error: Option<Untrusted>) {
        if !self.closing {
            self.begin_closing();
            self.effects.push(Effect::End(reason, error));
        }
    }

    fn begin_closing(&mut self) {
        self.closing = true;
        self.withdraw_approvals(Decision::Expired);
        self.withdraw_client_requests(&Error::not_running(&self.snapshot.id));
        self.cancel_jobs();
        self.deadlines.clear();
        self.drop_follow_ups("the session ended");
        self.refuse_deferred(&Error::not_running(&self.snapshot.id));
        self.changed();
    }

    fn event(&self, reason: Reason) -> SessionEvent {
        SessionEvent { reason, session: Arc::new(self.snapshot.clone()) }
    }
}
