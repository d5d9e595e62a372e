//! The one dispatcher. Every front end reaches the operations through a [`Handle`].
//!
//! Operations run in their caller's task, so a slow one holds up nobody else. The doc comment of each handler begins
//! with its operation's name, so one search for that name finds it.

mod approvals;
mod backup;
mod bounds;
mod bridge;
mod brief;
pub mod chat;
mod client;
mod control;
mod cost;
mod discover;
mod events;
mod floor;
mod follow;
mod handle;
mod handover;
mod keys;
mod local_caller;
mod local_host;
mod lookup;
mod once;
mod places;
mod port;
mod primitives;
mod project;
mod publish;
mod questions;
mod queue;
mod relay;
mod restart;
mod resume;
mod sandbox;
mod scrape;
mod scripts;
mod services;
mod settings;
mod start;
mod status;
mod subagents;
mod task_add;
mod task_control;
mod task_lookup;
mod task_review;
mod task_rules;
mod tokens;
mod trust;
mod workplace;
mod worktrees;

pub use events::{Events, Gap};
pub use follow::{WaitTarget, wait_for_sessions};
use handle::Caller;
pub use handle::Handle;
pub use handover::{HandedOver, RestartHandover};
pub use local_caller::{Identity, LocalCaller};
pub use local_host::{Duty, LocalHost, end_task};
pub use relay::{Relay, Relayed};
pub use restart::{Restarts, Successor, park_and_stop};
pub use scrape::Scraper;
pub use services::Services;

use crate::api::params::*;
use crate::api::results::*;
use crate::api::{Handler, Result, Scope};

macro_rules! handlers {
    ($($module:ident::$name:ident($params:ty) -> $output:ty;)*) => {
        impl Handler for Caller {
            fn scopes(&self) -> &[Scope] {
                &self.scopes
            }

            $(fn $name(&self, params: $params) -> impl Future<Output = Result<$output>> + Send {
                $module::$name(self, params)
            })*
        }
    };
}

handlers! {
    status::health(Health) -> Healthy;
    status::status(GetStatus) -> HostStatus;
    status::hosts(ListHosts) -> HostList;
    status::shutdown(Shutdown) -> Stopping;
    restart::restart(Restart) -> Restarting;
    queue::pause(Pause) -> HoldList;
    queue::unpause(Unpause) -> HoldList;
    backup::backup(Backup) -> BackedUp;
    status::models(Models) -> ModelList;
    bridge::bridge(CheckBridge) -> BridgeReport;
    sandbox::sandbox(CheckSandbox) -> SandboxReport;
    cost::cost(Cost) -> CostReport;
    task_add::add_tasks(AddTasks) -> TaskList;
    task_review::review(Review) -> TaskList;
    task_review::get_task(GetTask) -> TaskReport;
    task_review::watch_tasks(WatchTasks) -> WatchedTasks;
    task_control::send_to_task(SendToTask) -> Receipt;
    task_control::retry(Retry) -> TaskList;
    task_control::land(Land) -> TaskList;
    lookup::list(List) -> SessionList;
    lookup::get(Get) -> SessionReport;
    start::start(Start) -> OneSession;
    start::start_many(StartMany) -> TaskResults;
    resume::resume(Resume) -> OneSession;
    control::send(SendMessage) -> Receipt;
    questions::answer_question(AnswerQuestion) -> Answered;
    control::configure(Configure) -> OneSession;
    control::cancel(Cancel) -> Cancelled;
    control::close(Close) -> OneSession;
    brief::brief(GetBrief) -> SessionBrief;
    subagents::subagent(ReadSubagent) -> SubagentTranscript;
    primitives::set_mode(SetMode) -> OneSession;
    primitives::rename(Rename) -> OneSession;
    primitives::resolve_path(ResolvePath) -> ResolvedPath;
    port::forward_port(ForwardPort) -> ForwardedPort;
    primitives::transcript(GetTranscript) -> Messages;
    primitives::append(Append) -> Done;
    primitives::set_transcript(SetTranscript) -> Done;
    primitives::say(Say) -> Done;
    primitives::call_tool(CallTool) -> ToolResult;
    primitives::complete(Complete) -> Completion;
    client::ask_client(AskClient) -> Answer;
    client::ask_permission(AskPermission) -> Permission;
    client::open(Open) -> OneSession;
    client::updates(GetUpdates) -> Updates;
    client::answer(AnswerRequest) -> Done;
    scripts::evaluate(Evaluate) -> Evaluated;
    scripts::reload(Reload) -> Reloaded;
    trust::trust(Trust) -> Trusted;
    trust::distrust(Distrust) -> Done;
    scripts::settings(GetSettings) -> SettingList;
    scripts::render(Render) -> Rendered;
    scripts::handle_method(HandleMethod) -> Answer;
    follow::wait(Wait) -> Waited;
    follow::log(Log) -> LogPage;
    discover::discover(Discover) -> Discovered;
    approvals::resolve(Resolve) -> Resolved;
    approvals::approvals(GetApprovals) -> Approvals;
    approvals::approval_history(ApprovalHistory) -> ApprovalRecords;
    approvals::revoke_grant(RevokeGrant) -> Revoked;
    tokens::create_token(CreateToken) -> NewToken;
    tokens::tokens(ListTokens) -> TokenList;
    tokens::revoke_token(RevokeToken) -> Revoked;
    publish::publish(Publish) -> Published;
    worktrees::diff(Diff) -> Changes;
    worktrees::bundle(Bundle) -> Bundled;
    worktrees::read_bundle(ReadBundle) -> Chunk;
    worktrees::merge(Merge) -> Merged;
    worktrees::worktrees(ListWorktrees) -> WorktreeList;
    worktrees::discard(Discard) -> Removal;
    worktrees::prune(Prune) -> Removal;
}
