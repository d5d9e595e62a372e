//! The one dispatcher. Every front end reaches the operations through a [`Handle`].
//!
//! Operations run in their caller's task, so a slow one holds up nobody else.

mod approvals;
mod control;
mod cost;
mod discover;
mod events;
mod follow;
mod handle;
mod lookup;
mod once;
mod resume;
mod start;
mod status;
mod tokens;
mod worktrees;

pub use events::Events;
use handle::Caller;
pub use handle::Handle;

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
    status::shutdown(Shutdown) -> Stopping;
    status::models(Models) -> ModelList;
    cost::cost(Cost) -> CostReport;
    lookup::list(List) -> SessionList;
    lookup::get(Get) -> SessionReport;
    start::start(Start) -> OneSession;
    start::start_many(StartMany) -> TaskResults;
    resume::resume(Resume) -> OneSession;
    control::send(SendMessage) -> Receipt;
    control::configure(Configure) -> OneSession;
    control::cancel(Cancel) -> Cancelled;
    control::close(Close) -> OneSession;
    control::subagent(ReadSubagent) -> SubagentTranscript;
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
    worktrees::diff(Diff) -> Changes;
    worktrees::merge(Merge) -> Merged;
    worktrees::worktrees(ListWorktrees) -> WorktreeList;
    worktrees::discard(Discard) -> Removal;
    worktrees::prune(Prune) -> Removal;
}
