//! What goes into a session, and what comes out.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Approval, Carryover, Handover};
use crate::api::script::{JobStep, Manifest, Order, Outcome};
use crate::api::{
    ApprovalId, ApprovalMode, Code, Data, Decision, Delivery, Entry, Error, ExitReason, GivenAnswer, LimitKind, Millis,
    ModelCall, ModelSelector, Name, Park, Prompt, Result, SendMode, SessionEvent, Thinking, Update,
};
use crate::network::Destination;
use crate::omp::bridge::{Announcement, CallReport, Directive};
use crate::omp::{Frame, Request};
use crate::queue::Fault;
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
    pub carryover: Carryover,
    /// The number of the last model call of its earlier runs.
    pub earlier_calls: u64,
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

/// Names a request to a provider, among those that a worker has under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug)]
pub enum Command {
    /// The gateway is about to make a request for this agent. It is refused at a limit.
    AdmitRequest(RequestId, Option<Untrusted>),
    Send(Prompt, SendMode),
    Cancel,
    Configure(Option<ModelSelector>, Option<Thinking>),
    LocateSubagent(Name),
    /// No grant covers this approval, so it is for people to see.
    ShowApproval(ApprovalId),
    /// With who decided. It is refused unless the approval is still open.
    Decide(ApprovalId, Decision, Untrusted),
    /// It is refused unless its question is the open one.
    Answer(GivenAnswer),
    SetMode(ApprovalMode),
    Rename(Untrusted),
    Say(Untrusted),
    Direct(Box<Directive>),
    AskClient(Name, Data),
    /// To the request with this ticket.
    ClientAnswer(Ticket, Outcome),
    /// An approval that is not omp's.
    AskPerson(Box<Announcement>),
    /// An approval for the sandbox to reach this host.
    AskForHost(Destination),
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
        Code::RequestFailed.error(format!("the session gave an unexpected answer: {self:?}"))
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
    /// It follows each `AdmitRequest`, also after omp's output has ended.
    RequestEnded(RequestId, CallReport),
    /// Nobody waits for this answer any more.
    CallerLeft(Ticket),
    /// The scripts have changed.
    Manifest(Arc<Manifest>),
    /// From the job with this name.
    Script(String, JobStep),
    Park(Park),
    /// After `Park`, when there is no more time to reach a safe point.
    CutOff,
    /// The hold that it was to be parked for is over.
    KeepRunning,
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
    /// The model has answered for the first time in this run, so its provider works.
    FirstAnswer,
    /// Comes before the `Park` that it leads to.
    Fault(Fault),
    /// Asks for omp to be ended, and for the session to go back to the queue.
    Park(Park),
    /// Follows that, once omp's output has ended. There is none from an omp that was never ready.
    HandOver(Option<Box<Handover>>),
    /// Asks for the ending, with an error where the session cannot go on.
    End(ExitReason, Option<Untrusted>),
}
