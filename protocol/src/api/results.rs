//! What each operation returns.

use std::cmp::Reverse;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::*;
use crate::text::Untrusted;

macro_rules! results {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

words! {
    Unusable {
        NotInstalled = "not_installed",
        NotRunnable = "not_runnable",
    }

    Verdict {
        Approved = "approved",
        Denied = "denied",
    }

    /// `asking` means that a session is parked until its question is answered.
    WaitEnd {
        Settled = "settled",
        Asking = "asking",
        Timeout = "timeout",
    }
}

results! {
    pub struct Healthy {
        pub ok: bool,
        #[serde(rename = "uptime_ms")]
        pub uptime_ms: u64,
    }

    pub struct HostStatus {
        pub available: bool,
        /// omp's version.
        pub version: Option<Untrusted>,
        pub reason: Option<Unusable>,
        /// `reason` in words, with its cure.
        pub problem: Option<Untrusted>,
        /// The omp executable.
        pub bin: Option<String>,
        pub live: usize,
        pub max_sessions: usize,
        pub queued: usize,
        /// It admits nothing, and stops when the turns have ended.
        pub draining: bool,
        /// The supervisor's process.
        pub pid: u32,
        #[serde(default)]
        pub ledger: LedgerHealth,
        /// What keeps the caller's queued tasks from running on this host.
        #[serde(default)]
        pub holds: Vec<Hold>,
    }

    pub struct HoldList {
        /// What holds the queue now.
        pub holds: Vec<Hold>,
        /// The hosts of the fleet that did not answer.
        pub unreachable: Vec<Slug>,
    }

    #[derive(Default)]
    pub struct LedgerHealth {
        /// Set if it is damaged or deleted. No session starts then.
        pub problem: Option<Untrusted>,
        pub cure: Option<Untrusted>,
        /// Rows that could not be read, and are kept in its table `set_aside`.
        pub set_aside: u64,
    }

    pub struct BackedUp {
        pub file: Folder,
        pub bytes: u64,
    }

    pub struct HostList {
        /// The one that answers comes first.
        pub hosts: Vec<Host>,
        /// Tasks in the fleet's queue.
        pub queued: usize,
        /// Why the host that answers cannot reach its fleet.
        pub problem: Option<Untrusted>,
    }

    pub struct Bundled {
        pub branch: String,
        /// Its tip, or a commit on top of it that holds what was not committed.
        pub commit: String,
        /// Null where the caller has that commit already.
        pub bundle: Option<Slug>,
        /// The SHA-256 digests of the LFS content that goes with it. Each is read as the bundle is.
        #[serde(default)]
        pub large_files: Vec<Slug>,
        pub left_out: Vec<String>,
    }

    pub struct Chunk {
        /// In base64.
        pub data: String,
        /// Set where there is more.
        pub next: Option<u64>,
    }

    pub struct Stopping {
        pub pid: u32,
        /// The sessions that end with it.
        pub live: usize,
        /// The merges that are under way. A drain waits for them; otherwise their hooks are ended.
        #[serde(default)]
        pub merging: usize,
    }

    pub struct Restarting {
        /// It stays the same.
        pub pid: u32,
        /// The open sessions, as they were before any was parked.
        pub sessions: Vec<Arc<Snapshot>>,
        /// The merges that are under way.
        pub merging: usize,
        /// A turn that is not parked after this long ends as interrupted.
        pub timeout_ms: u64,
    }

    pub struct Model {
        pub selector: Untrusted,
        pub provider: Untrusted,
        pub id: Untrusted,
        pub name: Untrusted,
        pub context_window: Option<u64>,
        pub reasoning: bool,
        /// Dollars per million tokens; null where no price is listed.
        pub cost_input: Option<f64>,
        pub cost_output: Option<f64>,
        /// The price is zero, and the id says `free` or the provider is local.
        pub free: bool,
    }

    pub struct CostReport {
        pub by: Grouping,
        pub since: Option<Millis>,
        /// Dearest first; days in order.
        pub rows: Vec<CostRow>,
        /// The fleet's or else the host's limit for a day, if it has one and the caller sees all that counts towards it.
        pub daily_limit: Option<Dollars>,
        pub calls: u64,
        pub usage: Usage,
        /// The hosts of the fleet that did not answer, whose part is missing. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreachable: Vec<Slug>,
    }

    pub struct CostRow {
        pub key: String,
        pub calls: u64,
        pub usage: Usage,
    }

    pub struct BridgeReport {
        /// What works on this omp, in words.
        pub can: Vec<String>,
        pub cannot: Vec<String>,
        /// Why a start would be refused, in at least one approval mode.
        pub refusal: Option<String>,
        /// Set together with `refusal`.
        pub cure: Option<String>,
    }

    pub struct SandboxReport {
        /// What the caller's sessions get.
        pub level: super::SandboxLevel,
        /// The most that the host allows.
        pub host_level: super::SandboxLevel,
        /// Why that is not `full`.
        pub obstacle: Option<String>,
        /// No session of another owner than the operator starts with less.
        pub level_for_owners: super::SandboxLevel,
        pub network: super::Network,
    }

    pub struct ModelList {
        pub models: Vec<Model>,
    }

    pub struct SessionList {
        pub sessions: Vec<Arc<Snapshot>>,
        /// Set where there are more.
        pub next: Option<SessionId>,
        /// Every queued task, on this page or not, in the order that they will start. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub queue: Vec<SessionId>,
        /// The hosts of the fleet that did not answer, whose part is missing. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreachable: Vec<Slug>,
    }

    pub struct SessionReport {
        pub session: Arc<Snapshot>,
        /// Set if it is a task's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub task: Option<Task>,
        /// Plain text.
        pub summary: String,
    }

    #[derive(Default)]
    pub struct TaskList {
        pub tasks: Vec<Task>,
        /// The hosts of the fleet that did not answer, whose part is missing. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreachable: Vec<Slug>,
    }

    pub struct TaskReport {
        pub task: Task,
        /// Whole. Null for a session that became a task after its log had expired.
        pub prompt: Option<Untrusted>,
        /// The last 256 KiB that its latest check printed.
        pub check_output: Option<Untrusted>,
        /// Its own session, and then those that were resumed in its worktree.
        pub sessions: Vec<SessionId>,
    }

    pub struct WatchedTasks {
        /// In the order asked for.
        pub tasks: Vec<Task>,
        /// Pass this back to wait for a change.
        pub seen: Name,
        /// The hosts of the fleet that did not answer, whose part is missing. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreachable: Vec<Slug>,
    }

    pub struct OneSession {
        pub session: Arc<Snapshot>,
    }

    pub struct TaskResults {
        pub results: Vec<TaskResult>,
    }

    /// Has either `session` or `error`.
    pub struct TaskResult {
        pub index: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub session: Option<Arc<Snapshot>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<TaskError>,
    }

    pub struct TaskError {
        pub message: Untrusted,
        #[serde(flatten)]
        pub details: Details,
    }

    pub struct Receipt {
        pub accepted: bool,
        pub delivery: Delivery,
    }

    pub struct Answered {
        /// As it was understood: the labels of the chosen options, and then the person's own words.
        pub answer: Untrusted,
        /// The model gets the answers only once this one, too, has its own.
        pub next: Option<super::Question>,
    }

    pub struct Cancelled {
        pub cancelled: bool,
    }

    pub struct Waited {
        /// In the order asked for, each as it was when its turn ended.
        pub sessions: Vec<Arc<Snapshot>>,
        pub reason: WaitEnd,
        pub usage: Usage,
    }

    pub struct LogPage {
        pub entries: Vec<LogEntry>,
        pub cursor: u64,
        /// False where nothing follows and the session is not busy.
        pub more: bool,
    }

    #[derive(Default)]
    pub struct SessionBrief {
        /// Whole. It, `model` and `thinking` are as they were asked for, and null once omp has started.
        pub prompt: Option<Untrusted>,
        pub model: Option<ModelSelector>,
        pub thinking: Option<Thinking>,
        /// The last 512 KiB of the messages that its conversation had before this session.
        pub earlier: Vec<TranscriptMessage>,
    }

    pub struct SubagentTranscript {
        pub id: SessionId,
        pub subagent_id: Name,
        pub transcript: Transcript,
    }

    pub struct Transcript {
        pub messages: Vec<TranscriptMessage>,
        /// Where they begin in the child's history; 0 if there are no earlier ones.
        pub from_byte: u64,
        pub next_byte: u64,
        /// Always false: each call reads the tail afresh.
        pub reset: bool,
    }

    pub struct TranscriptMessage {
        pub role: Untrusted,
        pub text: Untrusted,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub tool_name: Option<Untrusted>,
        /// The tools that it calls. A subagent hands its result back with a call of `yield`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub calls: Vec<TranscriptCall>,
    }

    pub struct TranscriptCall {
        pub name: Untrusted,
        /// The command or the result, or else all its arguments as JSON.
        pub subject: Untrusted,
    }

    pub struct Discovered {
        pub sessions: Vec<StoredSession>,
        /// Set where there are more.
        pub next: Option<usize>,
        /// Files in the history that could not be read, and may belong to this workspace.
        pub damaged: Vec<String>,
    }

    pub struct Changes {
        /// The commit that the patch applies to: the target's tip, or with conflicts the last one that both share.
        pub base: String,
        /// Names the work as it is shown here, for a merge to take.
        #[serde(default)]
        pub state: String,
        pub files: Vec<ChangedFile>,
        /// The files in which a merge would conflict.
        #[serde(default)]
        pub conflicts: Vec<String>,
        /// Repositories inside the worktree, whose files no commit of this one can hold.
        pub left_out: Vec<String>,
        /// As `git apply` takes it. It is raw: escape it before you show it.
        pub patch: Option<String>,
    }

    pub struct Merged {
        pub branch: String,
        /// The branch that it was merged into.
        pub into: String,
        pub repo: String,
        /// The merge commit; null where there was nothing to merge.
        pub commit: Option<String>,
        pub files: Vec<ChangedFile>,
        pub left_out: Vec<String>,
        /// What a person should know, such as a hook that failed after the merge.
        #[serde(default)]
        pub notes: Vec<Untrusted>,
    }

    pub struct Done {
        pub ok: bool,
    }

    pub struct ResolvedPath {
        pub path: String,
    }

    pub struct ForwardedPort {
        pub id: SessionId,
        /// `ADDRESS:PORT`, on the loopback of the daemon's host.
        pub address: String,
        /// False where the worker shares the host's loopback, so that this is its server's own address.
        pub forwarded: bool,
    }

    pub struct Messages {
        pub messages: Vec<ChatMessage>,
    }

    pub struct ToolResult {
        /// Raw, as the model gets it.
        pub content: String,
        pub is_error: bool,
    }

    pub struct Completion {
        /// Raw.
        pub text: String,
    }

    pub struct Answer {
        pub result: Data,
    }

    pub struct Permission {
        pub outcome: PermissionOutcome,
        pub option_id: Option<String>,
        pub kind: Option<PermissionKind>,
    }

    pub struct Updates {
        pub updates: Vec<SessionUpdate>,
    }

    /// What was printed, and then either the last value or the error.
    pub struct Evaluated {
        pub output: Untrusted,
        pub value: Option<Untrusted>,
        pub error: Option<Untrusted>,
    }

    pub struct Published {
        pub id: SessionId,
        pub remote: String,
        pub branch: String,
        /// What the branch is on top of, such as `origin/main`.
        pub onto: String,
        pub commit: String,
        /// False if the branch was up to date.
        pub pushed: bool,
        pub pull_request: Option<PullRequest>,
        /// What was left out, and what else the user should know.
        pub notes: Vec<Untrusted>,
    }

    pub struct PullRequest {
        pub number: u64,
        pub url: Untrusted,
        /// False if it was open already.
        pub opened: bool,
    }

    pub struct Reloaded {
        pub files: Vec<String>,
    }

    pub struct Trusted {
        /// Of `.lemon/init.scm`. It and `text` are null if there is none.
        pub path: Option<String>,
        /// Raw: escape it before you show it.
        pub text: Option<String>,
        /// `.lemon/config.toml`, if there is one.
        pub settings: Option<ProjectFile>,
        /// The files that omp would run there with no approval.
        #[serde(default)]
        pub code: Vec<ProjectFile>,
        pub trusted: bool,
        /// Pass this back to trust exactly these texts.
        pub confirm: Name,
    }

    pub struct ProjectFile {
        pub path: String,
        /// Raw: escape it before you show it.
        pub text: String,
    }

    pub struct SettingList {
        pub settings: Vec<script::Setting>,
    }

    pub struct Rendered {
        pub events: Vec<Data>,
    }

    pub struct Resolved {
        pub resolved: bool,
        pub approval_id: ApprovalId,
        pub session_key: String,
        pub run_id: SessionId,
        pub decision: Decision,
        pub outcome: Verdict,
        pub approved: bool,
        /// It had this answer already, and nothing was run now.
        pub replayed: bool,
        pub resolved_at_ms: Millis,
        pub summary: String,
    }

    pub struct Approvals {
        pub policy: Policy,
        /// The grants in force.
        pub approvals: Vec<Grant>,
        /// Oldest first.
        pub pending: Vec<PendingRow>,
        /// The hosts of the fleet that did not answer, whose part is missing. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreachable: Vec<Slug>,
        pub summary: String,
    }

    pub struct Policy {
        /// Null where every approval is declined at once.
        pub timeout_ms: Option<u64>,
        /// The floor for the sessions that this caller starts.
        pub min_approval_mode: Option<ApprovalMode>,
    }

    pub struct PendingRow {
        pub id: ApprovalId,
        #[serde(flatten)]
        pub request: Arc<ApprovalRequest>,
    }

    pub struct ApprovalRecords {
        pub records: Vec<ApprovalRecord>,
        /// The hosts of the fleet that did not answer, whose part is missing. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreachable: Vec<Slug>,
    }

    pub struct Revoked {
        pub revoked: Name,
    }

    pub struct Token {
        pub name: Name,
        pub scopes: Vec<Scope>,
        pub owner: Option<OwnerKey>,
        pub min_approval_mode: Option<ApprovalMode>,
        /// It works only in these.
        pub folders: Vec<super::Area>,
        pub created_at: Millis,
        /// From its creation. Absent for one that lasts until it is revoked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub lifetime_ms: Option<u64>,
    }

    pub struct NewToken {
        /// The secret. Only its hash is stored, so it cannot be shown again.
        pub token: String,
        #[serde(flatten)]
        pub about: Token,
    }

    pub struct TokenList {
        pub tokens: Vec<Token>,
    }

    pub struct WorktreeList {
        pub worktrees: Vec<KeptWorktree>,
        /// The hosts of the fleet that did not answer, whose part is missing. Absent if there are none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreachable: Vec<Slug>,
    }

    pub struct Removal {
        pub worktrees: Vec<Loss>,
        pub removed: bool,
        /// Pass this back to remove exactly what is listed.
        pub confirm: Name,
    }
}

impl From<Vec<Task>> for TaskList {
    fn from(tasks: Vec<Task>) -> Self {
        Self { tasks, ..Self::default() }
    }
}

impl WatchedTasks {
    /// For a caller that would take a missing task for one that is done.
    pub fn require_all_hosts(&self) -> Result<()> {
        let Some(host) = self.unreachable.first() else { return Ok(()) };
        let message = format!("the host {host} does not answer, so it is not known how its tasks stand");
        Err(Code::HostUnreachable.error(message).remedy(Remedy::ListHosts))
    }
}

impl Token {
    pub fn ends_at(&self) -> Option<Millis> {
        self.lifetime_ms.map(|lifetime| self.created_at.saturating_add(lifetime))
    }

    pub fn has_ended(&self, now: Millis) -> bool {
        self.ends_at().is_some_and(|end| end <= now)
    }
}

impl TaskResult {
    /// As people count: from 1.
    pub fn number(&self) -> usize {
        self.index + 1
    }

    pub fn new(index: usize, started: Result<Arc<Snapshot>>) -> Self {
        match started {
            Ok(session) => Self { index, session: Some(session), error: None },
            Err(Error { message, details, .. }) => {
                Self { index, session: None, error: Some(TaskError { message, details: *details }) }
            }
        }
    }
}

impl CostReport {
    /// Rows with the same key are summed.
    pub fn new(by: Grouping, since: Option<Millis>, rows: Vec<CostRow>, daily_limit: Option<Dollars>) -> Self {
        let mut rows = sum_by_key(rows);
        if !matches!(by, Grouping::Day | Grouping::DayAndModel) {
            rows.sort_by_key(|row| Reverse(row.usage.cost));
        }
        let calls = rows.iter().map(|row| row.calls).sum();
        let usage = rows.iter().map(|row| row.usage).sum();
        Self { by, since, rows, daily_limit, calls, usage, unreachable: Vec::new() }
    }
}

/// In the order of the keys.
fn sum_by_key(mut rows: Vec<CostRow>) -> Vec<CostRow> {
    rows.sort_unstable_by(|one, other| one.key.cmp(&other.key));
    let mut sums: Vec<CostRow> = Vec::new();
    for row in rows {
        match sums.last_mut() {
            Some(sum) if sum.key == row.key => {
                sum.calls += row.calls;
                sum.usage += row.usage;
            }
            _ => sums.push(row),
        }
    }
    sums
}

impl SessionList {
    /// The newest of these. Of two states of one session, the first counts.
    pub fn page(mut sessions: Vec<Arc<Snapshot>>, limit: usize) -> Self {
        sessions.sort_by_cached_key(|session| Reverse(session.position()));
        sessions.dedup_by(|one, other| one.id == other.id);
        let next = (sessions.len() > limit).then(|| sessions[limit - 1].id.clone());
        sessions.truncate(limit);
        Self { sessions, next, queue: Vec::new(), unreachable: Vec::new() }
    }
}

impl Approvals {
    pub fn new(policy: Policy, grants: Vec<Grant>, mut pending: Vec<PendingRow>) -> Self {
        pending.sort_by_key(|row| row.request.requested_at_ms);
        let summary = format!("{} pending, {}", pending.len(), counted(grants.len() as u64, "grant"));
        Self { policy, approvals: grants, pending, unreachable: Vec::new(), summary }
    }
}

impl From<Arc<Snapshot>> for SessionReport {
    fn from(session: Arc<Snapshot>) -> Self {
        Self { summary: session.summary(), session, task: None }
    }
}

impl TranscriptMessage {
    /// Its text, and then a line for each call.
    pub fn with_calls(&self) -> String {
        let mut lines = Vec::new();
        if !self.text.trim().is_empty() {
            lines.push(self.text.trim().to_owned());
        }
        lines.extend(self.calls.iter().map(|call| format!("● {} {}", call.name, call.subject.trim())));
        lines.join("\n")
    }
}

impl Done {
    pub const OK: Self = Self { ok: true };
}

#[cfg(test)]
mod tests;
