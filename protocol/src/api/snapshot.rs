//! All that is known of one session, within the bounds of [`limits`](super::limits).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{
    ApprovalId, ApprovalMode, Budget, Delivery, Dollars, LimitKind, Millis, ModelSelector, Owner, Park, Question,
    SandboxLevel, SessionId, Slug, Usage, Worktree, limits,
};
use crate::text::Untrusted;

/// One session. Every key is always present, and what is unknown is null. Times are Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
// With `remote`, serde derives plain functions, which `needs_person` wraps to add its key.
#[serde(remote = "Self", rename_all = "camelCase")]
#[schemars(rename = "Snapshot", transform = super::needs_person::add_to_schema)]
pub struct Snapshot {
    pub id: SessionId,
    /// omp's own id, which a resume takes.
    pub omp_session_id: Option<Untrusted>,
    pub title: Option<Untrusted>,
    /// Null where the daemon has no name, and while the task is in a fleet's queue.
    pub host: Option<Slug>,
    /// Its host does not answer, so this is only the last that was known.
    pub unreachable: bool,
    /// Where omp works, with symlinks resolved.
    pub cwd: String,
    /// The checkout that its cost is counted under, or `cwd` outside one.
    pub repo: String,
    pub worktree: Option<Worktree>,
    /// `provider/id`, as omp reports it.
    pub model: Option<Untrusted>,
    /// What it moves to if its model is withdrawn or keeps failing.
    pub fallback_model: Option<ModelSelector>,
    pub thinking: Option<Untrusted>,
    /// The mode in effect. Until omp has started, the one that was asked for, if any.
    pub approval_mode: Option<ApprovalMode>,
    /// The level in force. Until omp has started, the one that it is to get.
    #[serde(default)]
    pub sandbox: SandboxLevel,
    pub owner: Owner,
    pub status: Status,
    /// Set while a session that has run is back in the queue.
    pub parked: Option<Park>,
    pub last_turn: Option<TurnOutcome>,
    /// The session ended in the middle of a turn.
    pub interrupted: bool,
    pub activity: Option<Untrusted>,
    /// Null unless it is running.
    pub waiting_for: Option<Awaited>,
    /// When omp last said something.
    pub last_output_at: Option<Millis>,
    /// The time since then, while it is running.
    pub silent_ms: Option<u64>,
    /// It waits for the model or for background work, which has been silent past the stall timeout.
    pub stalled: bool,
    /// When it was asked for.
    pub started_at: Millis,
    /// When it last got a slot.
    pub launched_at: Option<Millis>,
    /// How long omp has run for it, without the present run.
    #[serde(default)]
    pub ran_ms: u64,
    pub turn_started_at: Option<Millis>,
    pub updated_at: Millis,
    pub ended_at: Option<Millis>,
    /// Model calls of the main agent.
    pub turns: u64,
    pub tool_calls: u64,
    pub active_tools: Vec<ActiveTool>,
    /// Newest first.
    pub recent_tools: Vec<RecentTool>,
    pub todos: Vec<Todo>,
    pub subagents: Vec<Subagent>,
    pub usage: Usage,
    pub budget: Budget,
    /// The limit that it has reached.
    pub limit: Option<LimitKind>,
    pub resources: Option<Resources>,
    pub context_percent: Option<f64>,
    /// The end of what the model wrote last.
    pub last_text: Option<Untrusted>,
    /// The start of the last turn's answer; the log has all of it.
    pub result: Option<Untrusted>,
    pub error: Option<Untrusted>,
    /// What a person should know about the last turn, such as an answer that was cut short.
    pub notices: Vec<Untrusted>,
    /// Follow-ups that wait for the current answer.
    pub queued_follow_ups: usize,
    /// The messages that were accepted and that the model has not got yet, oldest first.
    #[serde(default)]
    pub waiting_messages: Vec<WaitingMessage>,
    /// Dialogs that omp opened and we declined.
    pub declined_prompts: u64,
    pub pending_approvals: Vec<PendingApproval>,
    pub approvals: ApprovalCounts,
    /// What the model waits for a person to answer. It stays while the session is parked on it.
    pub question: Option<Question>,
    pub exit: Option<Exit>,
}

words! {
    Status {
        Queued = "queued",
        Starting = "starting",
        Running = "running",
        Idle = "idle",
        Closed = "closed",
        Failed = "failed",
    }

    TurnOutcome {
        Completed = "completed",
        Error = "error",
        Aborted = "aborted",
    }

    /// What a running session is waiting for.
    Awaited {
        Model = "model",
        Person = "person",
        Tool = "tool",
        Script = "script",
        Retry = "retry",
        Background = "background",
    }

    /// The first three leave a session `closed`, as does a `shutdown` between turns; the rest leave it `failed`.
    /// `stopped` means that its supervisor died.
    ExitReason {
        Closed = "closed",
        IdleTimeout = "idle_timeout",
        Exited = "exited",
        Crashed = "crashed",
        StartupTimeout = "startup_timeout",
        ConnectionClosed = "connection_closed",
        Stopped = "stopped",
        Shutdown = "shutdown",
        OutOfMemory = "out_of_memory",
    }
}

impl Status {
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Queued | Self::Starting | Self::Running)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Closed | Self::Failed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exit {
    /// omp's exit status, or 128 plus the signal that ended it.
    pub code: Option<i32>,
    pub reason: ExitReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveTool {
    pub id: Untrusted,
    pub name: Untrusted,
    pub intent: Option<Untrusted>,
    pub started_at: Millis,
    /// Set once omp has moved the call to the background.
    pub job_id: Option<Untrusted>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecentTool {
    pub name: Untrusted,
    pub intent: Option<Untrusted>,
    pub is_error: bool,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Todo {
    pub phase: Untrusted,
    pub content: Untrusted,
    /// Such as `pending`, `in_progress`, `completed`, `blocked` or `abandoned`.
    pub status: Untrusted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitingMessage {
    pub delivery: Delivery,
    /// A cut ends in `…`; the log then has all of it.
    pub text: Untrusted,
}

/// A child of omp's own `task` tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subagent {
    pub id: Untrusted,
    pub agent: Option<Untrusted>,
    /// `running`, `completed`, `failed` or `aborted`.
    pub status: Untrusted,
    pub description: Option<Untrusted>,
    pub index: Option<u64>,
    pub parent_tool_call_id: Option<Untrusted>,
    pub activity: Option<Untrusted>,
    pub tool_calls: u64,
    pub recent_tools: Vec<SubagentTool>,
    pub usage: SubagentUsage,
    pub model: Option<Untrusted>,
    pub started_at: Millis,
    pub ended_at: Option<Millis>,
    pub duration_ms: Option<u64>,
    pub last_text: Option<Untrusted>,
    pub error: Option<Untrusted>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubagentTool {
    pub name: Untrusted,
    pub ended_at: Option<Millis>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubagentUsage {
    /// Input, output and cache writes; omp leaves out cache reads.
    pub tokens: Option<u64>,
    pub cost: Option<Dollars>,
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingApproval {
    pub id: ApprovalId,
    pub tool: Untrusted,
    /// A cut ends in `…`; `exec.approvals.get` has all of it.
    pub details: Untrusted,
    pub requested_at: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalCounts {
    pub approved: u64,
    pub denied: u64,
    pub expired: u64,
}

/// omp and every process below it, as last sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// The sum of their resident memory.
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    /// Also of those that have ended.
    pub cpu_ms: u64,
    pub processes: u64,
}

impl Snapshot {
    pub fn starting(id: SessionId, cwd: String, now: Millis) -> Self {
        Self {
            id,
            omp_session_id: None,
            title: None,
            host: None,
            unreachable: false,
            repo: cwd.clone(),
            cwd,
            waiting_for: None,
            last_output_at: None,
            silent_ms: None,
            stalled: false,
            launched_at: Some(now),
            ran_ms: 0,
            turn_started_at: None,
            budget: Budget::default(),
            limit: None,
            resources: None,
            worktree: None,
            model: None,
            fallback_model: None,
            thinking: None,
            approval_mode: None,
            sandbox: SandboxLevel::default(),
            owner: Owner::Operator,
            status: Status::Starting,
            parked: None,
            last_turn: None,
            interrupted: false,
            activity: Some(Untrusted::new("Starting")),
            started_at: now,
            updated_at: now,
            ended_at: None,
            turns: 0,
            tool_calls: 0,
            active_tools: Vec::new(),
            recent_tools: Vec::new(),
            todos: Vec::new(),
            subagents: Vec::new(),
            usage: Usage::default(),
            context_percent: None,
            last_text: None,
            result: None,
            error: None,
            notices: Vec::new(),
            queued_follow_ups: 0,
            waiting_messages: Vec::new(),
            declined_prompts: 0,
            pending_approvals: Vec::new(),
            approvals: ApprovalCounts::default(),
            question: None,
            exit: None,
        }
    }

    /// An ended session as it waits for another run. Its totals and its settings stay.
    pub fn queued_again(self, now: Millis) -> Self {
        let in_use = |worktree| Worktree { kept: None, dirty: None, commits: None, reason: None, ..worktree };
        Self {
            status: Status::Queued,
            activity: Some(Untrusted::new("Waiting for a slot")),
            worktree: self.worktree.map(in_use),
            updated_at: now.max(self.updated_at),
            last_turn: None,
            interrupted: false,
            turn_started_at: None,
            ended_at: None,
            limit: None,
            last_text: None,
            result: None,
            error: None,
            notices: Vec::new(),
            exit: None,
            ..self
        }
    }

    /// What stays of an old session: its totals, and what a resume needs.
    pub fn without_details(&self) -> Self {
        let notices = vec![Untrusted::new("The details of this session have expired")];
        Self { title: None, notices, ..self.outline() }
    }

    /// Its status, times and totals, without what it has said or is doing. A fleet keeps this much of each session.
    pub fn outline(&self) -> Self {
        Self {
            activity: None,
            active_tools: Vec::new(),
            recent_tools: Vec::new(),
            todos: Vec::new(),
            subagents: Vec::new(),
            last_text: None,
            result: None,
            error: None,
            notices: Vec::new(),
            pending_approvals: Vec::new(),
            question: None,
            ..self.clone()
        }
    }

    /// False only for a task that waits for its first run. Any other session may have a history and a worktree.
    pub fn has_begun(&self) -> bool {
        self.status != Status::Queued || self.parked.is_some() || self.omp_session_id.is_some()
    }

    /// Lists go by this, the highest first.
    pub fn position(&self) -> (Millis, Option<SessionId>) {
        (self.started_at, Some(self.id.clone()))
    }

    pub fn add_notice(&mut self, notice: &Untrusted) {
        self.notices.push(notice.head(limits::ERROR));
        let excess = self.notices.len().saturating_sub(limits::NOTICES);
        self.notices.drain(..excess);
    }

    /// How the last turn ended, counting a session that failed before its first one.
    pub fn outcome(&self) -> Option<TurnOutcome> {
        match self.last_turn {
            None if self.status == Status::Failed => Some(TurnOutcome::Error),
            last_turn => last_turn,
        }
    }
}
