//! The one table of operations. The [`Handler`] trait, the dispatch by name and the reference page come from it.

use std::pin::Pin;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::params::*;
use super::results::*;
use super::{Class, Code, Result, Scope, parse_params};

/// What the table says of one operation.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub method: &'static str,
    pub scope: Option<Scope>,
    pub doc: &'static str,
    /// Beyond those of a bad request.
    pub errors: &'static [Code],
    pub params: fn(&mut SchemaGenerator) -> Schema,
    pub result: fn(&mut SchemaGenerator) -> Schema,
}

/// Whether a lost reply leaves the caller unsure of what happened.
pub fn mutates(method: &str) -> bool {
    OPERATIONS.iter().any(|spec| spec.method == method && !matches!(spec.scope, None | Some(Scope::Read)))
}

/// Whether asking twice is known to be harmless.
pub fn only_reads(method: &str) -> bool {
    OPERATIONS.iter().any(|spec| spec.method == method) && !mutates(method)
}

/// Implemented by the parameters of each operation.
pub trait Operation: Serialize + DeserializeOwned + Send {
    type Output: Serialize + DeserializeOwned + Send;
    const SPEC: Spec;

    /// Checks the caller's scope, and runs the operation.
    fn run(self, handler: &impl Handler) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// A way to call operations: a handle in the same process, or a connection to a daemon.
pub trait Call: Sync {
    fn call<O: Operation>(&self, params: O) -> impl Future<Output = Result<O::Output>> + Send;
}

type Boxed<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

macro_rules! operations {
    ($($(#[doc = $doc:literal])* $method:literal $($scope:ident)?: $name:ident($params:ident) -> $output:ident, [$($error:ident),*];)*) => {
        pub const OPERATIONS: &[Spec] = &[$($params::SPEC),*];

        /// Carries the operations out, for one caller.
        pub trait Handler: Sync {
            fn scopes(&self) -> &[Scope];

            $($(#[doc = $doc])* fn $name(&self, params: $params) -> impl Future<Output = Result<$output>> + Send;)*
        }

        /// A [`Handler`] whose type is not known. Every handler is one, and a box of one is a handler again.
        pub trait DynHandler: Send + Sync {
            fn scopes(&self) -> &[Scope];

            $(fn $name(&self, params: $params) -> Boxed<'_, $output>;)*
        }

        impl<H: Handler + Send> DynHandler for H {
            fn scopes(&self) -> &[Scope] {
                Handler::scopes(self)
            }

            $(fn $name(&self, params: $params) -> Boxed<'_, $output> {
                Box::pin(Handler::$name(self, params))
            })*
        }

        impl Handler for Box<dyn DynHandler> {
            fn scopes(&self) -> &[Scope] {
                DynHandler::scopes(self.as_ref())
            }

            $(fn $name(&self, params: $params) -> impl Future<Output = Result<$output>> + Send {
                DynHandler::$name(self.as_ref(), params)
            })*
        }

        $(impl Operation for $params {
            type Output = $output;
            const SPEC: Spec = Spec {
                method: $method,
                // The first of these: `None` only where the table names no scope.
                scope: [$(Some(Scope::$scope),)? None][0],
                doc: concat!($($doc),*),
                errors: &[$(Code::$error),*],
                params: $params::json_schema,
                result: SchemaGenerator::subschema_for::<$output>,
            };

            async fn run(self, handler: &impl Handler) -> Result<$output> {
                authorize(&Self::SPEC, handler.scopes())?;
                handler.$name(self).await
            }
        })*

        /// Runs the operation called `method`, from JSON to JSON.
        pub async fn run_by_name(handler: &impl Handler, method: &str, params: &RawValue) -> Result<Box<RawValue>> {
            let encoded = match method {
                $($method => {
                    let params = parse_params::<$params>(params)?;
                    // Boxed, or every request would be as large as the largest.
                    let output = Box::pin(params.run(handler)).await?;
                    to_raw_value(&output)
                })*
                _ => return Err(Class::MethodNotFound.error(format!("there is no method {method:?}"))),
            };
            encoded.map_err(|error| Code::RequestFailed.error(error))
        }
    };
}

operations! {
    /// Answers while the supervisor is up.
    "health": health(Health) -> Healthy, [];
    /// Whether omp can run, and how many sessions are live.
    "omp.status" Read: status(GetStatus) -> HostStatus, [];
    /// The hosts of the fleet, with their slots, labels and workspaces. Outside a fleet, the one host.
    "omp.hosts" Read: hosts(ListHosts) -> HostList, [];
    /// Begins an orderly shutdown, which ends every open session. Queued tasks wait for the next start.
    "omp.shutdown" Admin: shutdown(Shutdown) -> Stopping, [];
    /// Begins to park every session. The daemon then becomes the program that is installed now, reads all its settings
    /// anew, and goes on with them. Nothing changes if that program or those settings cannot be used.
    "omp.restart" Admin: restart(Restart) -> Restarting, [RestartRefused, Unsupported];
    /// Starts no queued task, and parks those that run before their next model call. It lasts through a restart.
    "omp.queue.pause" Admin: pause(Pause) -> HoldList, [];
    /// Lifts a pause, and at once every hold for a provider's or omp's fault.
    "omp.queue.unpause" Admin: unpause(Unpause) -> HoldList, [];
    /// Copies the ledger, as it is at one moment, to a new file that only the daemon's user can read.
    "omp.backup" Admin: backup(Backup) -> BackedUp, [NameTaken];
    /// The models that omp can use, cheapest first. It makes no model call.
    "omp.models" Read: models(Models) -> ModelList, [NotInstalled, CatalogFailed];
    /// Starts omp with the bridge, and says what the bridge can do on it. It makes no model call.
    "omp.bridge" Read: bridge(CheckBridge) -> BridgeReport, [NotInstalled, StartupFailed];
    /// Which sandbox a session would get. It fails where a start would be refused for that.
    "omp.sandbox" Read: sandbox(CheckSandbox) -> SandboxReport, [StartupFailed];
    /// What the model calls cost, from the ledger.
    "omp.cost" Read: cost(Cost) -> CostReport, [];
    /// Checks every task, and then queues them all, each for a worktree of its own. They come back in the order given.
    "omp.tasks.add" Write: add_tasks(AddTasks) -> TaskList, [InvalidTask, NoHost, QueueFull, BudgetExceeded, OutcomeUnknown];
    /// The tasks, those that need a person first.
    "omp.tasks.review" Read: review(Review) -> TaskList, [NotAGitRepo];
    /// One task, with its prompt and the output of its check.
    "omp.tasks.get" Read: get_task(GetTask) -> TaskReport, [SessionNotFound, NoWorktree];
    /// These tasks as they are, or when one of them has changed.
    "omp.tasks.watch" Read: watch_tasks(WatchTasks) -> WatchedTasks, [SessionNotFound];
    /// Like `omp.sessions.send`, but a session that is queued gets the message later, and one that has ended is queued
    /// again under its id. A task's work is then checked anew.
    "omp.tasks.send" Write: send_to_task(SendToTask) -> Receipt,
        [SessionNotFound, TaskNotReady, SettingsRefused, SessionNotReady, SessionInUse, Rejected, BudgetExceeded, OutcomeUnknown];
    /// Starts tasks again, with the whole prompt on a clean base; their earlier work stays on a branch. One that a crash
    /// or a limit cut off goes on where it was.
    "omp.tasks.retry" Write: retry(Retry) -> TaskList, [SessionNotFound, NoWorktree, TaskNotReady, SettingsRefused, NotAGitRepo];
    /// Puts tasks in the merge queue, and answers at once. The queue goes on without its caller.
    "omp.tasks.land" Write: land(Land) -> TaskList,
        [SessionNotFound, NoWorktree, TaskNotReady, WorktreeChanged, SettingsRefused, NotAGitRepo];
    /// Sessions, newest first.
    "omp.sessions.list" Read: list(List) -> SessionList, [];
    /// One session, live or ended.
    "omp.sessions.get" Read: get(Get) -> SessionReport, [SessionNotFound];
    /// Starts omp, and answers once it has accepted the prompt.
    "omp.sessions.start" Write: start(Start) -> OneSession,
        [NotInstalled, NoHost, QueueFull, TooManySessions, BudgetExceeded, HostLow, NotAGitRepo, WorktreeFailed, StartupFailed, OutcomeUnknown];
    /// Checks every task, then starts them all at once. Results come in task order, each with its own error.
    "omp.sessions.startMany" Write: start_many(StartMany) -> TaskResults, [NotInstalled, InvalidTask, TooManySessions, QueueFull, BudgetExceeded, HostLow];
    /// Reopens a stored session under a new id. One that was isolated gets its worktree, or else a new one.
    "omp.sessions.resume" Write: resume(Resume) -> OneSession,
        [SessionNotFound, SessionInUse, NotInstalled, TooManySessions, BudgetExceeded, HostLow, NotAGitRepo, WorktreeFailed, StartupFailed, OutcomeUnknown];
    /// Steers the running turn, queues a follow-up, or stops the turn and starts another. An idle session starts a turn.
    "omp.sessions.send" Write: send(SendMessage) -> Receipt,
        [SessionNotFound, SessionNotRunning, SessionNotReady, Rejected, BudgetExceeded, OutcomeUnknown];
    /// Answers the model's question, and lets a session that is parked on it go on. Only the first answer counts.
    "omp.sessions.answer" Write: answer_question(AnswerQuestion) -> Answered,
        [SessionNotFound, SessionNotRunning, NoQuestion, OutcomeUnknown];
    /// Sets the model and then the thinking level, from the next model call on. Nothing is rolled back.
    "omp.sessions.configure" Write: configure(Configure) -> OneSession,
        [SessionNotFound, SessionNotRunning, SessionNotReady, Rejected, PartiallyApplied, OutcomeUnknown];
    /// Stops the turn with its background jobs, subagents and queued messages. The session stays open; a task that
    /// is still in the queue is closed.
    "omp.sessions.cancel" Write: cancel(Cancel) -> Cancelled,
        [SessionNotFound, SessionNotRunning, SessionNotReady, NoActiveTurn, Rejected, OutcomeUnknown];
    /// Ends omp and all that it started, and answers once the slot is free. A task is dropped, and its worktree stays.
    "omp.sessions.close" Write: close(Close) -> OneSession, [SessionNotFound, SessionNotRunning];
    /// Waits for the current turns to end, through follow-ups and redirects, or to be parked on a question. A task is
    /// waited for through its checks and repairs. A timeout ends only the wait.
    "omp.sessions.wait" Read: wait(Wait) -> Waited, [SessionNotFound];
    /// A page of the transcript, with every answer whole.
    "omp.sessions.log" Read: log(Log) -> LogPage, [SessionNotFound];
    /// What a session's log lacks: the prompt that it waits to begin with, and the conversation that it has resumed.
    "omp.sessions.brief" Read: brief(GetBrief) -> SessionBrief, [SessionNotFound, SessionNotReady];
    /// A page of a subagent's messages, by default the last, also after its parent has ended.
    "omp.sessions.subagent" Read: subagent(ReadSubagent) -> SubagentTranscript,
        [SessionNotFound, SessionNotReady, Rejected];
    /// The stored sessions of a workspace and of its repository's workers, last written first.
    "omp.sessions.discover" Read: discover(Discover) -> Discovered, [];
    /// What merging an isolated worker's work, committed or not, would bring to its target.
    "omp.sessions.diff" Read: diff(Diff) -> Changes, [SessionNotFound, NoWorktree, WorktreeFailed];
    /// Packs the same work as a git bundle, and changes neither the worktree nor its branch.
    "omp.sessions.bundle" Write: bundle(Bundle) -> Bundled, [SessionNotFound, NoWorktree, WorktreeFailed];
    /// A chunk of the session's latest bundle, which is removed when its end has been read.
    "omp.sessions.readBundle" Write: read_bundle(ReadBundle) -> Chunk, [SessionNotFound, NoWorktree, NotFound];
    /// Merges the work, committed or not, into its target branch in one step, or changes nothing.
    "omp.sessions.merge" Write: merge(Merge) -> Merged,
        [SessionNotFound, NoWorktree, MergeRefused, MergeConflict, WorktreeChanged, WorktreeFailed, OutcomeUnknown];
    /// Changes the approval mode, from the next tool call on. Loosening it also needs the scope approvals.
    "omp.sessions.setMode" Write: set_mode(SetMode) -> OneSession, [SessionNotFound, SessionNotRunning, Unsupported, OutcomeUnknown];
    /// Changes the title.
    "omp.sessions.rename" Write: rename(Rename) -> OneSession, [SessionNotFound, SessionNotRunning];
    /// A path as the session's tools would read it: a relative one starts at its `cwd`.
    "omp.sessions.resolvePath" Read: resolve_path(ResolvePath) -> ResolvedPath, [SessionNotFound];
    /// Opens a port on the host's loopback that leads to one of the worker's, until the caller's connection or the
    /// session ends. Every user of the host can connect to it. In a fleet, ask the session's own host.
    "omp.sessions.port" Admin: forward_port(ForwardPort) -> ForwardedPort, [SessionNotFound, SessionNotRunning, SessionNotReady, Rejected];
    /// What the model sees, without the system message and without a tool call that has no result yet.
    "omp.sessions.transcript" Read: transcript(GetTranscript) -> Messages, [SessionNotFound, SessionNotRunning, Unsupported];
    /// Adds messages for the next model call. While tools run, they wait for the results.
    "omp.sessions.append" Write: append(Append) -> Done, [SessionNotFound, SessionNotRunning, Unsupported, Rejected, OutcomeUnknown];
    /// Replaces the transcript for the next model call. The old one stays in the session's file.
    "omp.sessions.setTranscript" Write: set_transcript(SetTranscript) -> Done, [SessionNotFound, SessionNotRunning, Unsupported, Rejected, OutcomeUnknown];
    /// Shows text to the session's client and in its log. The model does not see it.
    "omp.sessions.say" Write: say(Say) -> Done, [SessionNotFound, SessionNotRunning];
    /// Runs a tool as if the model had called it, approvals and hooks included.
    "omp.sessions.callTool" Write: call_tool(CallTool) -> ToolResult, [SessionNotFound, SessionNotRunning, Unsupported, Rejected, Cancelled, OutcomeUnknown];
    /// One model call with no tools, which nobody is shown. It counts in the session's cost and budget.
    "omp.sessions.complete" Write: complete(Complete) -> Completion, [SessionNotFound, SessionNotRunning, Unsupported, Rejected, BudgetExceeded, Cancelled, OutcomeUnknown];
    /// Sends a request to the session's client, and waits for its answer.
    "omp.sessions.request" Write: ask_client(AskClient) -> Answer, [SessionNotFound, SessionNotRunning, NoClient, Rejected, Cancelled];
    /// Asks the session's client for permission. With no client, it is asked as an approval.
    "omp.sessions.requestPermission" Write: ask_permission(AskPermission) -> Permission, [SessionNotFound, SessionNotRunning, Rejected, Cancelled];
    /// Opens an idle session whose client is the caller, and which is closed when the caller's connection ends. It
    /// also needs the scopes read and approvals.
    "omp.client.open" Write: open(Open) -> OneSession,
        [SessionNotFound, SessionInUse, NotInstalled, TooManySessions, BudgetExceeded, HostLow, NotAGitRepo, WorktreeFailed, ScriptFailed, StartupFailed];
    /// Takes the next updates of the sessions that the caller opened, and waits while one is open and has none.
    "omp.client.updates" Read: updates(GetUpdates) -> Updates, [];
    /// Answers a request to the client.
    "omp.client.answer" Approvals: answer(AnswerRequest) -> Done, [SessionNotFound, SessionNotRunning, NotFound];
    /// Evaluates Lisp. Leaving before the answer interrupts it.
    "omp.scripts.eval" Admin: evaluate(Evaluate) -> Evaluated, [SessionNotFound, ScriptFailed];
    /// Loads the init files afresh, for the open sessions too. One that fails keeps its last good definitions.
    "omp.scripts.reload" Admin: reload(Reload) -> Reloaded, [ScriptFailed];
    /// Shows a project's init file, settings and code for omp. With `confirm` it records those texts, which hold from then on.
    "omp.scripts.trust" Admin: trust(Trust) -> Trusted, [NotFound, ScriptFailed, SettingsRefused];
    /// Forgets a project's init file, settings and code for omp.
    "omp.scripts.distrust" Admin: distrust(Distrust) -> Done, [NotFound];
    /// The scripts' settings with their values. Secrets are left out.
    "omp.scripts.settings" Read: settings(GetSettings) -> SettingList, [ScriptFailed];
    /// Passes a client's events through `render-event`.
    "omp.scripts.render" Write: render(Render) -> Rendered, [SessionNotFound, ScriptFailed];
    /// Passes a client's request to `handle`.
    "omp.scripts.handle" Write: handle_method(HandleMethod) -> Answer, [SessionNotFound, ScriptFailed];
    /// Pushes a task's own changes as one commit on the remote's target, and opens or updates a pull request. It acts with the operator's credentials, and is safe to repeat.
    "omp.tasks.publish" Publish: publish(Publish) -> Published, [SessionNotFound, NoWorktree, TaskNotReady, WorktreeChanged, PublishRefused, PublishFailed, OutcomeUnknown];
    /// Answers a pending approval. A late or repeated answer runs nothing.
    "exec.approval.resolve" Approvals: resolve(Resolve) -> Resolved, [ApprovalNotFound, ApprovalConflict, OutcomeUnknown];
    /// The pending approvals with all their arguments, and the grants.
    "exec.approvals.get" Approvals: approvals(GetApprovals) -> Approvals, [];
    /// Past requests, newest first, with who decided each.
    "exec.approvals.history" Approvals: approval_history(ApprovalHistory) -> ApprovalRecords, [];
    /// Takes a grant back.
    "exec.approvals.revoke" Approvals: revoke_grant(RevokeGrant) -> Revoked, [NotFound];
    /// Makes a token for the network, with no scope that the caller lacks.
    "omp.tokens.create" Admin: create_token(CreateToken) -> NewToken, [NameTaken];
    /// The tokens, without their secrets.
    "omp.tokens.list" Admin: tokens(ListTokens) -> TokenList, [];
    /// Ends a token, and the connections that use it.
    "omp.tokens.revoke" Admin: revoke_token(RevokeToken) -> Revoked, [NotFound];
    /// The kept worktrees, oldest first.
    "omp.worktrees.list" Read: worktrees(ListWorktrees) -> WorktreeList, [];
    /// Lists what removing a kept worktree and its branch would destroy. With `confirm` it removes them.
    "omp.worktrees.discard" Write: discard(Discard) -> Removal,
        [SessionNotFound, NoWorktree, SessionInUse, WorktreeChanged, WorktreeFailed];
    /// Like a discard, for every kept worktree that is merged, or that holds only ignored files.
    "omp.worktrees.prune" Write: prune(Prune) -> Removal, [SessionInUse, WorktreeChanged, WorktreeFailed];
}

fn authorize(spec: &Spec, granted: &[Scope]) -> Result<()> {
    match spec.scope {
        Some(scope) if !granted.contains(&scope) => {
            Err(Class::Forbidden.error(format!("{} needs the scope {scope}", spec.method)))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
