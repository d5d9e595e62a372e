//! Carries jobs to the script process and back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::sync::watch;

use super::process::{Output, Process};
use super::{Job, Loaded, Operations};
use crate::api::script::{FromScripts, InitFile, JobStep, ScriptScope, ToScripts};
use crate::api::{Data, Result};
use crate::host::{Config, measures};
use crate::tree::actor::{Port, Tasks, answer, post};

const PING_INTERVAL: Duration = Duration::from_secs(4);
const MAX_MISSED_PINGS: u32 = 3;

#[derive(Clone)]
pub struct Arguments {
    pub config: Arc<Config>,
    pub loaded: watch::Sender<Loaded>,
    pub operations: Operations,
}

pub enum ScriptsMsg {
    /// From anyone. A line that begins a job comes with it.
    Send(Box<ToScripts>, Option<Job>),
    /// From a caller whose files have loaded in this scope.
    Keep(ScriptScope, Vec<InitFile>, RpcReplyPort<Result<()>>),
    /// From a caller.
    Unload(ScriptScope, RpcReplyPort<Result<()>>),
    /// From the process of this generation.
    Output(u64, Output),
    /// From its timer, which runs while a job is open.
    Tick,
}

#[derive(Default)]
pub struct ScriptsActor;

pub struct State {
    arguments: Arguments,
    myself: ActorRef<ScriptsMsg>,
    tasks: Tasks,
    process: Option<Process>,
    /// Counts the processes that were lost, so that the last words of one are not taken for the next one's.
    generation: u64,
    /// The scopes that this process has loaded.
    ready: BTreeSet<ScriptScope>,
    jobs: HashMap<String, Job>,
    /// `None` while no timer runs.
    missed_pings: Option<u32>,
}

impl Actor for ScriptsActor {
    type Msg = ScriptsMsg;
    type State = State;
    type Arguments = Arguments;

    async fn pre_start(&self, myself: ActorRef<ScriptsMsg>, arguments: Arguments) -> Result<State, ActorProcessingErr> {
        Ok(State {
            arguments,
            tasks: Tasks::new(myself.get_cell()),
            myself,
            process: None,
            generation: 0,
            ready: BTreeSet::new(),
            jobs: HashMap::new(),
            missed_pings: None,
        })
    }

    async fn handle(
        &self,
        _: ActorRef<ScriptsMsg>,
        message: ScriptsMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ScriptsMsg::Send(line, Some(job)) => state.begin(&line, job).await,
            ScriptsMsg::Send(line, None) => state.write(&line),
            ScriptsMsg::Keep(scope, files, caller) => {
                state.arguments.loaded.send_modify(|loaded| loaded.of(scope).files = files);
                answer(caller, Ok(()));
            }
            ScriptsMsg::Unload(scope, caller) => {
                state.arguments.loaded.send_modify(|loaded| loaded.remove(&scope));
                state.ready.remove(&scope);
                state.write(&ToScripts::Unload(scope));
                answer(caller, Ok(()));
            }
            ScriptsMsg::Output(generation, _) if generation != state.generation => {}
            ScriptsMsg::Output(_, Output::Line(line)) => state.hear(line),
            ScriptsMsg::Output(_, Output::Ended(cause)) => state.lose_process(&cause),
            ScriptsMsg::Tick => state.tick(),
        }
        Ok(())
    }
}

impl State {
    async fn begin(&mut self, line: &ToScripts, mut job: Job) {
        let (ToScripts::Load { job: name, scope, .. } | ToScripts::Order { job: name, scope, .. }) = line else {
            return;
        };
        if let Err(cause) = self.require_process().await {
            return job.fail(&cause);
        }
        if matches!(line, ToScripts::Order { .. }) && !self.ready.contains(scope) {
            let files = self.arguments.loaded.borrow().files(scope).unwrap_or_default().to_vec();
            self.write(&ToScripts::Load { job: String::new(), scope: scope.clone(), files, is_forced: false });
        }
        self.jobs.insert(name.clone(), job);
        if self.missed_pings.is_none() {
            self.set_timer(0);
        }
        self.write(line);
    }

    async fn require_process(&mut self) -> Result<(), String> {
        if self.process.is_none() {
            let myself = self.myself.clone();
            let generation = self.generation;
            let output = Port::new(move |output| post(&myself, ScriptsMsg::Output(generation, output)));
            self.process = Some(Process::start(&self.arguments.config, output, &mut self.tasks).await?);
        }
        Ok(())
    }

    fn write(&self, line: &ToScripts) {
        if let Some(process) = &self.process {
            process.write(line);
        }
    }

    fn hear(&mut self, line: FromScripts) {
        if let Some(missed) = &mut self.missed_pings {
            *missed = 0;
        }
        match line {
            FromScripts::Manifest(scope, manifest) => {
                self.ready.insert(scope.clone());
                self.arguments.loaded.send_modify(|loaded| loaded.of(scope).manifest = manifest.into());
            }
            FromScripts::Step { job: name, step } => {
                let is_last = !matches!(step, JobStep::Proceed(_));
                if let Some(job) = self.jobs.get_mut(&name) {
                    job.report(step);
                }
                if is_last {
                    self.jobs.remove(&name);
                }
            }
            FromScripts::Call { job, method, params } => self.run_operation(job, method, params),
            FromScripts::Output(text) => {
                for line in text.lines() {
                    tracing::info!("script: {line}");
                }
            }
            FromScripts::Pong => {}
        }
    }

    fn run_operation(&mut self, name: String, method: String, params: Data) {
        let Some(job) = self.jobs.get_mut(&name) else { return };
        let operation = (self.arguments.operations)(job.floor, method, params);
        job.operation = Some(self.tasks.pipe(&self.myself, async move {
            let outcome = operation.await.map_err(|error| error.message);
            ScriptsMsg::Send(Box::new(ToScripts::Reply { job: name, outcome }), None)
        }));
    }

    fn set_timer(&mut self, missed: u32) {
        self.missed_pings = Some(missed);
        self.tasks.pipe(&self.myself, async {
            tokio::time::sleep(PING_INTERVAL).await;
            ScriptsMsg::Tick
        });
    }

    fn tick(&mut self) {
        match self.missed_pings.take() {
            _ if self.jobs.is_empty() => {}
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
        self.generation += 1;
        self.ready.clear();
        tracing::error!(cause, "the script process ended; the next hook starts it again");
        metrics::counter!(measures::RESTARTS, "actor" => "scripts").increment(1);
        for (_, mut job) in self.jobs.drain() {
            job.fail(&format!("the script process ended: {cause}"));
        }
    }
}
