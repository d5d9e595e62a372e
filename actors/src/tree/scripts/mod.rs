//! The scripts actor owns the process that runs the operator's Lisp, and carries jobs to it and back.
//!
//! The process starts with the first job, and again with the first after it has died. Its death or this actor's crash
//! fails every open job, which denies whatever a hook was asked about, and costs what was defined at the REPL.

mod files;
mod process;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub use files::{load, load_for, project_file, read, unload};
use process::Process;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use crate::api::script::{FromScripts, InitFile, JobStep, Manifest, Order, Outcome, Point, ScriptScope, ToScripts};
use crate::api::{ApprovalMode, Code, Data, Result, Snapshot};
use crate::tasks::{Tasks, Unfinished};
use crate::text::Untrusted;
use crate::tree::Tree;
use crate::{Handle, ids, observe};

const PING_INTERVAL: Duration = Duration::from_secs(4);
const MAX_MISSED_PINGS: u32 = 3;

/// The last good definitions of each scope.
#[derive(Default)]
pub struct Loaded(BTreeMap<ScriptScope, Definitions>);

#[derive(Clone, Default)]
struct Definitions {
    files: Vec<InitFile>,
    manifest: Arc<Manifest>,
}

impl Loaded {
    pub fn scope_of(&self, repo: &str) -> ScriptScope {
        self.0.keys().flatten().find(|project| *project == repo).cloned()
    }

    /// `None` where no script is loaded.
    pub fn manifest_of(&self, repo: &str) -> Option<Arc<Manifest>> {
        self.manifest(&self.scope_of(repo))
    }

    pub fn manifest(&self, scope: &ScriptScope) -> Option<Arc<Manifest>> {
        self.0.get(scope).map(|definitions| definitions.manifest.clone())
    }

    pub fn projects(&self) -> Vec<String> {
        self.0.keys().flatten().cloned().collect()
    }
}

/// Hears a job's steps. If it is dropped before the last, it hears of a failure.
pub struct Listener {
    hear: Option<Box<dyn FnMut(JobStep) + Send>>,
    /// The operation that the job waits for, which ends with it.
    call: Option<AbortHandle>,
    /// Of the caller that began the job. It binds the job's operations.
    floor: Option<ApprovalMode>,
}

impl Listener {
    pub fn new(floor: Option<ApprovalMode>, hear: impl FnMut(JobStep) + Send + 'static) -> Self {
        Self { hear: Some(Box::new(hear)), call: None, floor }
    }

    fn hear(&mut self, step: JobStep) {
        let is_last = matches!(step, JobStep::Done(_));
        if let Some(hear) = &mut self.hear {
            hear(step);
        }
        self.hear.take_if(|_| is_last);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.call.iter().for_each(AbortHandle::abort);
        self.hear(JobStep::Done(Err(Untrusted::new("the script process is not running"))));
    }
}

pub enum ScriptsMsg {
    /// From anyone. What begins a job comes with its listener.
    Send(Box<ToScripts>, Option<Listener>),
    /// From the process with this number.
    Heard(u64, FromScripts),
    Ended(u64, Untrusted),
    /// From its timer, which runs while a job is open.
    Tick,
    #[cfg(feature = "faults")]
    Panic,
}

/// Runs a job that never proceeds. Dropping the future cancels it.
pub async fn run(
    tree: &Tree,
    floor: Option<ApprovalMode>,
    session: Option<&Snapshot>,
    point: Point,
    arguments: Data,
) -> Result<Data> {
    let scope = session.and_then(|session| tree.scripts_loaded.borrow().scope_of(&session.repo));
    let (session, order) =
        (session.map(|session| session.id.clone()), Order::Begin { point, arguments, subagent: None });
    finish(tree, floor, |job| ToScripts::Order { job, scope, session, order }).await
}

async fn finish(tree: &Tree, floor: Option<ApprovalMode>, begin: impl FnOnce(String) -> ToScripts) -> Result<Data> {
    let (job, (done, outcome)) = (ids::named("job", 8)?.to_string(), oneshot::channel::<Outcome>());
    let mut done = Some(done);
    let listener = Listener::new(floor, move |step| {
        if let (JobStep::Done(outcome), Some(done)) = (step, done.take()) {
            let _ = done.send(outcome);
        }
    });
    tree.scripts.tell(ScriptsMsg::Send(Box::new(begin(job.clone())), Some(listener)));
    let cancel = ToScripts::Order { job, scope: None, session: None, order: Order::Cancel };
    let waiting = Unfinished::new(|| tree.scripts.tell(ScriptsMsg::Send(Box::new(cancel), None)));
    let outcome = outcome.await.map_err(|_| Code::ScriptFailed.error("there is nothing to proceed to"))?;
    waiting.finish();
    outcome.map_err(|cause| Code::ScriptFailed.error(cause))
}

pub struct Scripts;

pub struct State {
    tree: Arc<Tree>,
    myself: ActorRef<ScriptsMsg>,
    tasks: Tasks,
    process: Option<Process>,
    started: u64,
    /// The scopes that this process has loaded.
    ready: BTreeSet<ScriptScope>,
    jobs: HashMap<String, Listener>,
    /// `None` while no timer runs.
    missed_pings: Option<u32>,
}

impl Actor for Scripts {
    type Msg = ScriptsMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<ScriptsMsg>, tree: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        let (tasks, (ready, jobs)) = (Tasks::new(myself.get_cell()), Default::default());
        Ok(State { tree, myself, tasks, process: None, started: 0, ready, jobs, missed_pings: None })
    }

    async fn handle(
        &self,
        _: ActorRef<ScriptsMsg>,
        message: ScriptsMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ScriptsMsg::Send(line, listener) => state.send(*line, listener),
            ScriptsMsg::Heard(number, _) | ScriptsMsg::Ended(number, _) if number != state.started => {}
            ScriptsMsg::Heard(_, line) => state.hear(line),
            ScriptsMsg::Ended(_, cause) => state.lose_process(&cause),
            ScriptsMsg::Tick => state.tick(),
            #[cfg(feature = "faults")]
            ScriptsMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }
}

impl State {
    fn send(&mut self, line: ToScripts, listener: Option<Listener>) {
        if let (Some(mut listener), ToScripts::Load { job, scope, .. } | ToScripts::Order { job, scope, .. }) =
            (listener, &line)
        {
            if self.process.is_none() {
                self.started += 1;
                match Process::start(&self.tree.config, self.started, &self.myself, &mut self.tasks) {
                    Ok(process) => self.process = Some(process),
                    Err(cause) => return listener.hear(JobStep::Done(Err(cause.into()))),
                }
            }
            if matches!(line, ToScripts::Order { .. }) && !self.ready.contains(scope) {
                let files = self.tree.scripts_loaded.borrow().0.get(scope).cloned().unwrap_or_default().files;
                self.write(&ToScripts::Load { job: String::new(), scope: scope.clone(), files, is_forced: false });
            }
            self.jobs.insert(job.clone(), listener);
            if self.missed_pings.is_none() {
                self.set_timer(0);
            }
        }
        if let ToScripts::Unload(scope) = &line {
            self.ready.remove(scope);
        }
        self.write(&line);
    }

    fn write(&self, line: &ToScripts) {
        self.process.iter().for_each(|process| process.write(line));
    }

    fn hear(&mut self, line: FromScripts) {
        self.missed_pings = self.missed_pings.map(|_| 0);
        match line {
            FromScripts::Manifest(scope, manifest) => {
                self.ready.insert(scope.clone());
                self.tree
                    .scripts_loaded
                    .send_modify(|loaded| loaded.0.entry(scope).or_default().manifest = manifest.into());
            }
            FromScripts::Step { job, step: step @ JobStep::Proceed(_) } => {
                self.jobs.get_mut(&job).into_iter().for_each(|job| job.hear(step.clone()))
            }
            FromScripts::Step { job, step } => _ = self.jobs.remove(&job).map(|mut job| job.hear(step)),
            FromScripts::Call { job, method, params } => {
                let Some(listener) = self.jobs.get_mut(&job) else { return };
                let mut operator = Handle::operator(self.tree.clone()).named("a script");
                if let Some(floor) = listener.floor {
                    operator = operator.with_min_approval_mode(floor);
                }
                let myself = self.myself.clone();
                listener.call = Some(self.tasks.spawn(async move {
                    let outcome =
                        operator.call_json(&method, params.json()).await.map(Data::from).map_err(|error| error.message);
                    let _ = myself.cast(ScriptsMsg::Send(Box::new(ToScripts::Reply { job, outcome }), None));
                }));
            }
            FromScripts::Output(text) => text.lines().for_each(|line| tracing::info!("script: {line}")),
            FromScripts::Pong => {}
        }
    }

    fn set_timer(&mut self, missed: u32) {
        self.missed_pings = Some(missed);
        let myself = self.myself.clone();
        self.tasks.spawn(async move {
            tokio::time::sleep(PING_INTERVAL).await;
            let _ = myself.cast(ScriptsMsg::Tick);
        });
    }

    fn tick(&mut self) {
        match self.missed_pings.take().filter(|_| !self.jobs.is_empty()) {
            Some(MAX_MISSED_PINGS..) => self.lose_process("it stopped answering"),
            Some(missed) => {
                self.write(&ToScripts::Ping);
                self.set_timer(missed + 1);
            }
            None => {}
        }
    }

    fn lose_process(&mut self, cause: &str) {
        let Some(process) = self.process.take() else { return };
        process.kill();
        self.started += 1;
        self.ready.clear();
        tracing::error!(cause, "the script process ended; the next hook starts it again");
        metrics::counter!(observe::RESTARTS, "actor" => "scripts").increment(1);
        let failure = Untrusted::from(format!("the script process ended: {cause}"));
        self.jobs.drain().for_each(|(_, mut job)| job.hear(JobStep::Done(Err(failure.clone()))));
    }
}
