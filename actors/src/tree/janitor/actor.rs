//! The janitor's messages, and starting each job when the schedule allows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::context::Context;
use super::job::{Job, JobSummary};
use super::schedule::{Schedule, Ticket};
use super::{Arguments, Janitor};
use crate::api::Result;
use crate::host::Config;
use crate::host::git::WorktreeRecord;
use crate::tree::actor::{Tasks, answer};

pub enum JanitorMsg {
    /// From callers, and from a job that needs a turn at another folder. The job answers its own caller.
    Submit(Box<Job>, Arc<Config>),
    /// From callers. Answered at once.
    Ping(RpcReplyPort<Result<()>>),
    List(RpcReplyPort<Vec<JobSummary>>),
    /// From a job.
    Done(Ticket),
    /// From its own task as it starts: the worktrees whose merges an earlier janitor left unfinished.
    UnfinishedMerges(Result<Vec<WorktreeRecord>>),
    /// From the root: stop once no job is left that must finish.
    Drain,
    /// From its own task: the shutdown can wait no longer.
    Hurry,
}

#[derive(Default)]
pub struct JanitorActor;

pub struct State {
    /// With the supervisor's own settings.
    context: Context,
    myself: ActorRef<JanitorMsg>,
    tasks: Tasks,
    schedule: Schedule,
    jobs: BTreeMap<Ticket, JobSummary>,
    /// Those of the jobs that have not started.
    waiting: BTreeMap<Ticket, (Job, Context)>,
    is_draining: bool,
}

impl Actor for JanitorActor {
    type Msg = JanitorMsg;
    type State = State;
    type Arguments = (Janitor, Arguments);

    async fn pre_start(
        &self,
        myself: ActorRef<JanitorMsg>,
        (janitor, Arguments { config, ledger, lifecycle, open_sessions }): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let context = Context { config, janitor, ledger: ledger.clone(), lifecycle, open_sessions };
        let mut tasks = Tasks::new(myself.get_cell());
        tasks.pipe(&myself, async move {
            JanitorMsg::UnfinishedMerges(ledger.run(|store| store.worktrees_being_landed()).await)
        });
        Ok(State {
            context,
            myself,
            tasks,
            schedule: Schedule::default(),
            jobs: BTreeMap::new(),
            waiting: BTreeMap::new(),
            is_draining: false,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<JanitorMsg>,
        message: JanitorMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            JanitorMsg::Submit(job, config) => state.enqueue(*job, config),
            JanitorMsg::Ping(caller) => answer(caller, Ok(())),
            JanitorMsg::List(caller) => answer(caller, state.jobs.values().cloned().collect()),
            JanitorMsg::Done(ticket) => state.finish(ticket),
            JanitorMsg::UnfinishedMerges(Ok(records)) => {
                for record in records {
                    state.enqueue(Job::RecoverMerge { record }, state.context.config.clone());
                }
            }
            JanitorMsg::UnfinishedMerges(Err(error)) => {
                tracing::warn!(%error, "cannot look for merges that were cut short");
            }
            JanitorMsg::Drain => state.begin_draining(),
            JanitorMsg::Hurry => myself.stop(None),
        }
        if state.is_draining && state.jobs.values().all(|job| job.kind.stops_with_its_caller()) {
            myself.stop(None);
        }
        Ok(())
    }
}

impl State {
    fn enqueue(&mut self, job: Job, config: Arc<Config>) {
        let summary = job.summary();
        summary.log("a job arrived");
        let ticket = self.schedule.add(job.folders());
        self.jobs.insert(ticket, summary);
        self.waiting.insert(ticket, (job, Context { config, ..self.context.clone() }));
        self.start_ready_jobs();
    }

    fn finish(&mut self, ticket: Ticket) {
        if let Some(summary) = self.jobs.remove(&ticket) {
            summary.log("a job ended");
        }
        self.schedule.finish(ticket);
        self.start_ready_jobs();
    }

    fn start_ready_jobs(&mut self) {
        for ticket in self.schedule.start_ready() {
            let Some((job, context)) = self.waiting.remove(&ticket) else { continue };
            if let Some(summary) = self.jobs.get_mut(&ticket) {
                summary.has_started = true;
                summary.log("a job started");
            }
            self.tasks.pipe(&self.myself, async move {
                job.run(&context).await;
                JanitorMsg::Done(ticket)
            });
        }
    }

    fn begin_draining(&mut self) {
        self.is_draining = true;
        let lifecycle = self.context.lifecycle.clone();
        self.tasks.pipe(&self.myself, async move {
            lifecycle.until_hurried().await;
            JanitorMsg::Hurry
        });
    }
}
