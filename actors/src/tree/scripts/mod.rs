//! The scripts actor owns the process that runs the operator's Lisp, its open jobs, and what is loaded in it.
//!
//! The process starts with the first job, and again with the first after it has died. Its death or this actor's crash
//! fails every open job, which denies whatever a hook was asked about, and costs what was defined at the REPL.

mod actor;
mod files;
mod job;
mod loaded;
mod process;

use std::sync::Arc;

use actor::{Arguments, ScriptsActor, ScriptsMsg};
pub use files::{project_file, read_in_project};
use futures_util::future::BoxFuture;
pub use job::Job;
pub use loaded::Loaded;
use tokio::sync::{oneshot, watch};

use super::actor::{Address, OnCancel, Part};
use super::ledger::Ledger;
use crate::api::script::{JobStep, Manifest, Order, Outcome, Point, ToScripts};
use crate::api::{ApprovalMode, Code, Data, Result, Snapshot};
use crate::host::{Config, ids};

/// Runs an operation for a script, as the operator but under the floor of whoever began its job.
pub type Operations = Arc<dyn Fn(Option<ApprovalMode>, String, Data) -> BoxFuture<'static, Result<Data>> + Send + Sync>;

#[derive(Clone)]
pub struct Scripts {
    address: Address<ScriptsMsg>,
    /// Only the actor writes it. It is kept here so that it outlives a crash.
    loaded: watch::Sender<Loaded>,
    config: Arc<Config>,
    ledger: Ledger,
}

impl Scripts {
    pub fn new(config: Arc<Config>, ledger: Ledger) -> Self {
        Self { address: Address::default(), loaded: watch::Sender::default(), config, ledger }
    }

    pub fn part(&self, operations: Operations) -> Part {
        let arguments = Arguments { config: self.config.clone(), loaded: self.loaded.clone(), operations };
        Part::actor::<ScriptsActor>("scripts", &self.address, arguments)
    }

    pub fn watch(&self) -> watch::Receiver<Loaded> {
        self.loaded.subscribe()
    }

    /// `None` where no script is loaded. An empty `repo` is no project.
    pub fn manifest_of(&self, repo: &str) -> Option<Arc<Manifest>> {
        self.loaded.borrow().manifest_of(repo)
    }

    pub fn projects(&self) -> Vec<String> {
        self.loaded.borrow().projects()
    }

    /// Begins a job, or with no `job` goes on with one.
    pub fn order(&self, name: String, session: Option<&Snapshot>, order: Order, job: Option<Job>) {
        let line = self.line(name, session, order);
        self.address.tell(ScriptsMsg::Send(Box::new(line), job));
    }

    /// Runs a job that never proceeds. Dropping the future cancels it.
    pub async fn run(
        &self,
        floor: Option<ApprovalMode>,
        session: Option<&Snapshot>,
        point: Point,
        arguments: Data,
    ) -> Result<Data> {
        let order = Order::Begin { point, arguments, subagent: None };
        self.run_to_end(floor, |name| self.line(name, session, order)).await
    }

    fn line(&self, job: String, session: Option<&Snapshot>, order: Order) -> ToScripts {
        let scope = session.and_then(|session| self.loaded.borrow().scope_of(&session.repo));
        ToScripts::Order { job, scope, session: session.map(|session| session.id.clone()), order }
    }

    async fn run_to_end(
        &self,
        floor: Option<ApprovalMode>,
        first_line: impl FnOnce(String) -> ToScripts,
    ) -> Result<Data> {
        let name = ids::named("job", 8)?.to_string();
        let (done, outcome) = oneshot::channel::<Outcome>();
        let mut done = Some(done);
        let job = Job::new(floor, move |step| {
            // Any other step drops the sender, which ends the wait.
            let done = done.take();
            if let (JobStep::Done(outcome), Some(done)) = (step, done)
                && done.send(outcome).is_err()
            {
                tracing::trace!("a script's job ended after its caller had left");
            }
        });
        self.address.tell(ScriptsMsg::Send(Box::new(first_line(name.clone())), Some(job)));
        let cancel = OnCancel::new(|| self.order(name, None, Order::Cancel, None));
        let outcome = outcome.await.map_err(|_| Code::ScriptFailed.error("there is nothing to proceed to"))?;
        cancel.disarm();
        outcome.map_err(|cause| Code::ScriptFailed.error(cause))
    }
}
