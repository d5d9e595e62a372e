//! The parameters of each operation. Those that start work refuse unknown keys: a mistyped `approvalMode` or
//! `isolate` must not pass as absent.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::task_params::*;
use super::values::*;
use super::{
    Budget, Choice, Class, Code, Conversation, Data, Grouping, Labels, Millis, PermissionOption, Remedy, Requirements,
    Result,
};
use crate::text::Untrusted;

macro_rules! params {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}
pub(super) use params;

params! {
    pub struct Health {}

    pub struct GetStatus {}

    pub struct ListHosts {}

    pub struct CheckBridge {}

    pub struct CheckSandbox {}

    pub struct Backup {
        /// On the daemon's host. It must not exist yet.
        pub file: Folder,
    }

    pub struct Shutdown {
        /// Admits nothing more, and closes each session when its turn has ended.
        pub drain: Option<bool>,
    }

    #[derive(Default)]
    pub struct Restart {
        /// How long to wait for model calls, tools, approvals and merges that are under way. Five minutes unless given.
        pub timeout_ms: Option<u64>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Pause {
        /// All unless given. A task whose provider is not known yet is held too.
        pub provider: Option<Name>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Unpause {
        /// All unless given. A pause of all providers is not lifted for one.
        pub provider: Option<Name>,
    }

    pub struct Cost {
        /// In Unix milliseconds; from the beginning unless given.
        pub since: Option<Millis>,
        /// `model` unless given.
        pub by: Option<Grouping>,
        /// Only this session, or for a task all that have worked on it.
        pub id: Option<SessionRef>,
    }

    #[derive(Default)]
    pub struct Models {
        /// Words, each a part of the selector or the name, in any case.
        pub query: Option<Name>,
        pub provider: Option<Name>,
        pub free_only: Option<bool>,
        /// 30 unless given.
        pub limit: Option<Limit<200>>,
    }

    #[derive(Default)]
    pub struct List {
        /// True unless given.
        pub include_ended: Option<bool>,
        /// 50 unless given.
        pub limit: Option<Limit<100>>,
        /// Lists the sessions that started before this one: pass the last page's `next`.
        pub before: Option<SessionRef>,
        /// Lists those that started before this time, and at it those with a lower id than `before`.
        pub before_ms: Option<Millis>,
    }

    pub struct Get {
        pub id: SessionRef,
    }

    #[serde(deny_unknown_fields)]
    pub struct Start {
        /// A folder on the host that is asked. Give this or `workspace`.
        pub cwd: Option<Folder>,
        /// A name from `omp.hosts`. In a fleet, a host that has it and has room is chosen.
        pub workspace: Option<Slug>,
        /// With `workspace`: only this host.
        pub on: Option<Slug>,
        /// With `workspace`: only a host that has each of these keys with this value.
        pub labels: Option<Labels>,
        pub prompt: Prompt,
        pub model: Option<ModelSelector>,
        pub thinking: Option<Thinking>,
        /// omp's own setting unless given.
        #[serde(alias = "approval_mode")]
        pub approval_mode: Option<ApprovalMode>,
        /// Work in a new Git worktree, on a new branch from the checkout's HEAD.
        pub isolate: Option<bool>,
        /// Isolate it, and begin here instead. A local branch is also the one that the work merges into.
        pub base: Option<Revision>,
        /// What is not set here comes from the settings.
        pub budget: Option<Budget>,
        /// A full `provider/id` to move to if the model is withdrawn or keeps failing.
        pub fallback_model: Option<ModelSelector>,
        /// Wait for a slot, and close after the turn. The answer then comes at once. In a batch, the batch says.
        pub queue: Option<bool>,
        /// A request that repeats this key gets the first one's answer, and does no work. Not for a task of a batch.
        pub idempotency_key: Option<Name>,
    }

    #[serde(deny_unknown_fields)]
    pub struct StartMany {
        /// 1 to 8, or as many as the queue holds.
        pub tasks: Vec<Start>,
        pub queue: Option<bool>,
        /// For the tasks that do not say.
        pub isolate: Option<bool>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Resume {
        /// The folder that the session worked in. Any will do if it was isolated, or is named by a session's id.
        pub cwd: Folder,
        pub omp_session_id: OmpSessionRef,
        pub prompt: Option<Prompt>,
        /// Tells the model to finish its unfinished work. Not with `prompt`.
        pub r#continue: Option<bool>,
        pub model: Option<ModelSelector>,
        pub thinking: Option<Thinking>,
        /// The recorded one unless given.
        pub approval_mode: Option<ApprovalMode>,
        /// Work in a new worktree, on a copy of the conversation. A session that was isolated stays so in any case.
        pub isolate: Option<bool>,
        /// Likewise, and that worktree begins here.
        pub base: Option<Revision>,
        /// What is not set here is the last session's, or else comes from the settings.
        pub budget: Option<Budget>,
        /// The last session's unless given.
        pub fallback_model: Option<ModelSelector>,
        /// As for a start.
        pub idempotency_key: Option<Name>,
    }

    pub struct SendMessage {
        pub id: SessionRef,
        pub message: Prompt,
        /// `steer` unless given.
        pub mode: Option<SendMode>,
        /// As for a start.
        pub idempotency_key: Option<Name>,
    }

    pub struct AnswerQuestion {
        pub id: SessionRef,
        /// An option's number or label, several with commas between them, or the person's own words.
        pub answer: Option<AnswerText>,
        /// The numbers of the chosen options, from 1. With these, `answer` is always taken as words.
        pub options: Option<Vec<usize>>,
        /// Without it, the answer goes to whichever question is open.
        pub question_id: Option<QuestionId>,
        /// The person behind the caller, for the log.
        pub by: Option<Name>,
    }

    pub struct Configure {
        pub id: SessionRef,
        /// A full `provider/id`.
        pub model: Option<ModelSelector>,
        pub thinking: Option<Thinking>,
    }

    pub struct Cancel {
        pub id: SessionRef,
    }

    pub struct Close {
        pub id: SessionRef,
    }

    pub struct Wait {
        /// 1 to 10,000.
        pub ids: Vec<SessionRef>,
        /// `all` unless given.
        pub mode: Option<WaitMode>,
        /// No limit unless given.
        pub timeout_ms: Option<u64>,
    }

    pub struct Log {
        pub id: SessionRef,
        /// The last page's `cursor`.
        pub after: Option<u64>,
        /// Waits while the session is busy and there is nothing new.
        pub follow: Option<bool>,
        /// Includes the recent deltas of text and thought.
        pub deltas: Option<bool>,
        /// Gives each command and its output whole, and not just 1,000 characters from each end.
        pub full: Option<bool>,
    }

    pub struct GetBrief {
        pub id: SessionRef,
    }

    pub struct ReadSubagent {
        pub id: SessionRef,
        pub subagent_id: Name,
        /// 20 unless given.
        pub limit: Option<Limit<50>>,
        /// Gives the messages before these: pass the last page's `fromByte`.
        pub before_byte: Option<u64>,
        /// As for the log.
        pub full: Option<bool>,
    }

    pub struct Discover {
        pub cwd: Folder,
        /// 20 unless given.
        pub limit: Option<Limit<100>>,
        /// Skips this many: pass the last page's `next`.
        pub offset: Option<usize>,
    }

    pub struct Diff {
        pub id: SessionRef,
        /// Leaves out the patch.
        pub stat: Option<bool>,
    }

    pub struct Bundle {
        pub id: SessionRef,
        /// Commits that the caller has, whose history is left out.
        pub have: Option<Vec<CommitId>>,
    }

    pub struct ReadBundle {
        pub id: SessionRef,
        /// The `bundle`, or one of the `largeFiles`.
        pub bundle: Slug,
        /// The last chunk's `next`.
        pub offset: Option<u64>,
    }

    pub struct Merge {
        pub id: SessionRef,
        /// For the commit and the merge; made from the session's title unless given.
        pub message: Option<CommitMessage>,
        /// The `state` of a diff. If the work is no longer that, nothing is merged.
        pub state: Option<Name>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Open {
        pub cwd: Folder,
        /// A stored session to go on with. One whose worktree has been removed gets a new one.
        pub omp_session_id: Option<OmpSessionRef>,
        pub model: Option<ModelSelector>,
        pub thinking: Option<Thinking>,
        pub approval_mode: Option<ApprovalMode>,
        /// For a new session.
        pub isolate: Option<bool>,
        /// Likewise.
        pub base: Option<Revision>,
        pub budget: Option<Budget>,
        pub fallback_model: Option<ModelSelector>,
    }

    pub struct SetMode {
        pub id: SessionRef,
        pub approval_mode: ApprovalMode,
    }

    pub struct Rename {
        pub id: SessionRef,
        pub title: Untrusted,
    }

    pub struct ResolvePath {
        pub id: SessionRef,
        pub path: String,
    }

    pub struct ForwardPort {
        pub id: SessionRef,
        /// On the worker's own loopback.
        pub port: NonZeroU16,
        /// On the host. Any free one unless given.
        pub local_port: Option<NonZeroU16>,
    }

    pub struct GetTranscript {
        pub id: SessionRef,
    }

    pub struct Append {
        pub id: SessionRef,
        /// A tool call must come with its result.
        pub messages: Conversation,
    }

    pub struct SetTranscript {
        pub id: SessionRef,
        pub messages: Conversation,
    }

    pub struct Say {
        pub id: SessionRef,
        pub text: Untrusted,
    }

    #[serde(deny_unknown_fields)]
    pub struct CallTool {
        pub id: SessionRef,
        pub name: Name,
        pub arguments: Option<Data>,
        /// Appends the call and its result to the transcript.
        pub record: Option<bool>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Complete {
        pub id: SessionRef,
        pub messages: Option<Conversation>,
        /// A user's message, after `messages` if both are given.
        pub prompt: Option<String>,
        pub system: Option<String>,
        /// The session's unless given.
        pub model: Option<ModelSelector>,
    }

    pub struct AskClient {
        pub id: SessionRef,
        pub method: Name,
        pub params: Option<Data>,
    }

    pub struct AskPermission {
        pub id: SessionRef,
        /// As in ACP: `toolCallId`, `title`, `rawInput` and so on.
        pub tool_call: Data,
        /// One of each kind unless given.
        pub options: Option<Vec<PermissionOption>>,
    }

    pub struct GetUpdates {}

    pub struct AnswerRequest {
        pub id: SessionRef,
        pub request_id: u64,
        pub result: Option<Data>,
        /// Makes the request fail.
        pub error: Option<Untrusted>,
    }

    pub struct Evaluate {
        /// The current session; the most recently active unless given.
        pub id: Option<SessionRef>,
        pub code: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct Publish {
        /// A task that is `ready`.
        pub id: SessionRef,
        /// Where to push. Unless given, where `git push` would from the task's target.
        pub remote: Option<Name>,
        /// Unless given, the one that was used last, or `lemon/` and the task's name.
        pub branch: Option<Revision>,
        /// For a host whose name does not tell.
        pub forge: Option<Forge>,
        /// For a pull request that is opened now.
        pub draft: Option<bool>,
        /// Opens no pull request.
        pub push_only: Option<bool>,
        /// Allows files of the set-up that the worker has changed or copied.
        pub with_setup_files: Option<bool>,
        /// The task's `work` as it was reviewed. If it now has other work, nothing is pushed.
        pub work: Option<String>,
    }

    pub struct Reload {}

    pub struct Trust {
        /// Any folder of the project. The code for omp is that of this folder.
        pub cwd: Folder,
        /// The `confirm` of an earlier call. Without it nothing is recorded.
        pub confirm: Option<Name>,
        /// Leaves out `init.scm` and the workspace's own code.
        pub only_settings: Option<bool>,
    }

    pub struct Distrust {
        pub cwd: Folder,
    }

    pub struct GetSettings {
        /// Includes this project's, if it is trusted.
        pub cwd: Option<Folder>,
    }

    pub struct Render {
        pub id: SessionRef,
        /// ACP's session updates.
        pub events: Vec<Data>,
    }

    pub struct HandleMethod {
        pub id: Option<SessionRef>,
        pub method: Name,
        pub params: Option<Data>,
    }

    pub struct Resolve {
        pub approval_id: ApprovalId,
        pub decision: Choice,
        /// With both of these, the same answer given again succeeds as a replay.
        pub expected_session_key: Option<String>,
        pub expected_run_id: Option<String>,
        /// The person behind the caller, for the record.
        pub by: Option<Name>,
    }

    pub struct GetApprovals {}

    pub struct ApprovalHistory {
        /// 20 unless given.
        pub limit: Option<Limit<100>>,
        /// Lists those that were asked before this one.
        pub before: Option<ApprovalId>,
        /// Lists those that were asked before this time.
        pub before_ms: Option<Millis>,
    }

    pub struct RevokeGrant {
        pub grant_id: Name,
    }

    #[serde(deny_unknown_fields)]
    pub struct CreateToken {
        pub name: Name,
        /// `read`, `write` and `approvals` unless given.
        pub scopes: Option<Vec<Scope>>,
        /// Confines it to this owner and to those named `OWNER/…`.
        pub owner: Option<OwnerKey>,
        /// No session that it starts has a looser mode.
        pub min_approval_mode: Option<ApprovalMode>,
        /// It works only in these. Unless given: a bound caller's own, or else the workspaces and the project at the `cwd` of `connect`.
        pub folders: Option<Vec<Area>>,
        /// It ends by itself after this long. Unless given, it lasts until it is revoked.
        pub lifetime_ms: Option<u64>,
    }

    pub struct ListTokens {}

    pub struct RevokeToken {
        pub name: Name,
    }

    pub struct ListWorktrees {}

    pub struct Discard {
        pub id: SessionRef,
        /// The `confirm` of an earlier call. Without it nothing is removed.
        pub confirm: Option<Name>,
    }

    pub struct Prune {
        /// The `confirm` of an earlier call. Without it nothing is removed.
        pub confirm: Option<Name>,
    }
}

impl Start {
    pub fn new(cwd: Folder, prompt: Prompt) -> Self {
        Self { cwd: Some(cwd), ..Self::nowhere(prompt) }
    }

    /// It still needs a `cwd` or a `workspace`.
    pub fn nowhere(prompt: Prompt) -> Self {
        Self {
            prompt,
            cwd: None,
            workspace: None,
            on: None,
            labels: None,
            model: None,
            thinking: None,
            approval_mode: None,
            isolate: None,
            base: None,
            budget: None,
            fallback_model: None,
            queue: None,
            idempotency_key: None,
        }
    }

    pub fn place(&self) -> Result<Place> {
        let on = self.on.clone();
        let labels = self.labels.clone().unwrap_or_default();
        match (self.cwd.clone(), self.workspace.clone()) {
            (None, Some(workspace)) => Ok(Place::Named(Requirements { workspace, on, labels })),
            (Some(cwd), None) if on.is_none() && labels.is_empty() => Ok(Place::Folder(cwd)),
            (Some(_), None) => Err(Code::InvalidParams.error("on and labels need a workspace").field("workspace")),
            (Some(_), Some(_)) => Err(Code::InvalidParams.error("give cwd or workspace, not both").field("workspace")),
            (None, None) => Err(Class::InvalidRequest.error("missing field `cwd`")),
        }
    }
}

pub enum Place {
    Folder(Folder),
    Named(Requirements),
}

impl StartMany {
    const MAX_TASKS: usize = 8;

    /// Each with what the batch says for all.
    pub fn into_tasks(self) -> Result<Vec<Start>> {
        let Self { tasks, queue, isolate } = self;
        let is_queued = queue == Some(true);
        let count = tasks.len();
        let most = Self::MAX_TASKS;
        if count == 0 || (count > most && !is_queued) {
            let refusal =
                Class::InvalidParams.error(format!("a batch has 1 to {most} tasks, and this one has {count}"));
            return Err(refusal.field("tasks").remedy(Remedy::QueueBatch));
        }
        let complete = |(index, task): (usize, Start)| {
            if task.idempotency_key.is_some() || task.queue.is_some_and(|own| own != is_queued) {
                let refusal = Class::InvalidParams.error("idempotencyKey and queue are not for one task of a batch");
                return Err(refusal.in_task(index));
            }
            // A base already says that its task is isolated.
            let isolate = if task.base.is_some() { task.isolate } else { task.isolate.or(isolate) };
            Ok(Start { isolate, queue, ..task })
        };
        tasks.into_iter().enumerate().map(complete).collect()
    }
}

impl List {
    /// The same list, from the session after `last` on.
    pub fn after(self, last: &super::Snapshot) -> Self {
        Self { before: Some(last.id.clone().into()), before_ms: Some(last.started_at), ..self }
    }

    /// The session that must be looked up and given to [`Self::after`], because its time is not known.
    pub fn unresolved_cursor(&self) -> Option<&SessionRef> {
        if self.before_ms.is_some() { None } else { self.before.as_ref() }
    }

    pub fn includes_ended(&self) -> bool {
        self.include_ended.unwrap_or(true)
    }

    /// Whether the session belongs on this page or a later one.
    pub fn includes(&self, session: &super::Snapshot) -> bool {
        session.position() < self.position() && (self.includes_ended() || !session.status.has_ended())
    }

    /// What `before_ms` stands for among the [positions](super::Snapshot::position).
    pub fn position(&self) -> (Millis, Option<SessionId>) {
        // The ledger's integers are signed.
        let at = self.before_ms.unwrap_or(Millis::MAX).min(i64::MAX as Millis);
        let id = self.before.as_ref().and_then(|id| id.prefix().parse().ok());
        (at, id)
    }

    pub fn page_size(&self) -> usize {
        self.limit.map_or(50, usize::from)
    }
}

impl ApprovalHistory {
    pub fn page_size(&self) -> usize {
        self.limit.map_or(20, usize::from)
    }
}

impl Resume {
    pub fn new(cwd: Folder, omp_session_id: OmpSessionRef) -> Self {
        Self {
            cwd,
            omp_session_id,
            prompt: None,
            r#continue: None,
            model: None,
            thinking: None,
            approval_mode: None,
            isolate: None,
            base: None,
            budget: None,
            fallback_model: None,
            idempotency_key: None,
        }
    }
}

impl Log {
    pub fn new(id: SessionRef) -> Self {
        Self { id, after: None, follow: None, deltas: None, full: None }
    }
}

impl ReadSubagent {
    pub fn new(id: SessionRef, subagent_id: Name) -> Self {
        Self { id, subagent_id, limit: None, before_byte: None, full: None }
    }
}

impl Merge {
    pub fn new(id: SessionRef) -> Self {
        Self { id, message: None, state: None }
    }
}

impl AnswerQuestion {
    /// With no answer yet.
    pub fn to(session: &SessionId, question: &QuestionId) -> Self {
        Self { id: session.clone().into(), answer: None, options: None, question_id: Some(question.clone()), by: None }
    }
}

impl Resolve {
    pub fn new(approval_id: ApprovalId, decision: Choice) -> Self {
        Self { approval_id, decision, expected_session_key: None, expected_run_id: None, by: None }
    }
}

#[cfg(test)]
mod tests;
