//! The one dispatcher. Every front end reaches the operations through a [`Handle`].
//!
//! Operations run in their caller's task, so a slow one holds up nobody else.

mod control;
mod discover;
mod events;
mod follow;
mod lookup;
mod resume;
mod start;
mod status;
mod worktrees;

use std::sync::Arc;

pub use events::Events;
use serde_json::value::RawValue;

use crate::api::params::*;
use crate::api::results::*;
use crate::api::{self, Handler, Operation, Result, Scope};
use crate::tree::Tree;

/// One caller's way into a supervisor. Cheap to clone.
#[derive(Clone)]
pub struct Handle(Caller);

#[derive(Clone)]
struct Caller {
    tree: Arc<Tree>,
    scopes: Arc<[Scope]>,
}

impl Handle {
    pub(crate) fn operator(tree: Arc<Tree>) -> Self {
        Self(Caller { tree, scopes: Scope::ALL.into() })
    }

    /// A handle with those of `scopes` that this one has.
    pub fn with_scopes(&self, scopes: &[Scope]) -> Self {
        let scopes = self.0.scopes.iter().copied().filter(|scope| scopes.contains(scope)).collect();
        Self(Caller { scopes, ..self.0.clone() })
    }

    pub fn scopes(&self) -> &[Scope] {
        &self.0.scopes
    }

    /// Runs the operation that these are the parameters of. Dropping the future stops waiting, and undoes nothing.
    pub async fn call<O: Operation>(&self, params: O) -> Result<O::Output> {
        params.run(&self.0).await
    }

    /// The same, by the method's name and in JSON.
    pub async fn call_json(&self, method: &str, params: &RawValue) -> Result<Box<RawValue>> {
        api::run_by_name(&self.0, method, params).await
    }

    /// Every change of a session from now on. Without the read scope, there are none.
    pub fn events(&self) -> Events {
        Events::new(self.0.clone())
    }
}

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
    worktrees::diff(Diff) -> Changes;
    worktrees::merge(Merge) -> Merged;
    worktrees::worktrees(ListWorktrees) -> WorktreeList;
    worktrees::discard(Discard) -> Removal;
    worktrees::prune(Prune) -> Removal;
}
