//! The invocation's stages, and what moves it from one to the next.

use lemon_omp_protocol::session::{Ending, SessionOptions};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, RpcReplyPort, SpawnErr, SupervisionEvent};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::driver::{self, DriverMsg};
use super::ending::{self, Remains};
use super::prepare::{self, Prepared};
use super::{Arguments, Context, Progress, Provenance, Recorder};
use crate::api::{ApprovalId, Code, Entry, Error, ExitReason, Reason, Resources, Result, Status};
use crate::host::keeper::{self, Lifeline};
use crate::host::omp::{self, Launch, Plan, Process, Recipe, Worker};
use crate::host::{Scratch, clock, ids, measures};
use crate::tree::actor::{Tasks, answer, post};

pub enum InvocationMsg {
    /// From anyone. The first reason counts.
    End(Ending),
    /// From callers. Answered when it is done, or has failed.
    LogNotices(Vec<String>, RpcReplyPort<()>),
    Record(RpcReplyPort<()>),
    /// From the approvals actor.
    ApprovalRecorded(ApprovalId, RpcReplyPort<()>),
    /// From the monitor.
    Sampled(Resources),
    /// From its own task, once the intent is recorded and the workspace is ready.
    Prepared(Result<Box<Prepared>>),
    /// From its own task, when a shutdown skips the grace.
    Hurry,
}

pub async fn spawn(arguments: Arguments, root: ActorCell) -> Result<ActorCell, SpawnErr> {
    let (actor, _) = Actor::spawn_linked(None, InvocationActor, arguments, root).await?;
    Ok(actor.get_cell())
}

struct InvocationActor;

struct State {
    context: Context,
    myself: ActorRef<InvocationMsg>,
    tasks: Tasks,
    stage: Stage,
    lifeline: Option<Lifeline>,
    /// The files that omp was started with.
    setup: Option<Scratch>,
}

enum Stage {
    Preparing(AbortHandle),
    Running(Remains),
    Ending,
}

impl Actor for InvocationActor {
    type Msg = InvocationMsg;
    type State = State;
    type Arguments = Arguments;

    async fn pre_start(
        &self,
        myself: ActorRef<InvocationMsg>,
        arguments: Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let Arguments { session, plan, services, root } = arguments;
        session.invocation.set(myself.clone());
        let publisher = services.publisher(session.clone());
        if let Some(plan) = &plan {
            if session.provenance == Provenance::New {
                publisher.publish(Reason::Started, session.snapshot());
            }
            if let Some(prompt) = &plan.prompt {
                publisher.set_first_prompt(prompt.clone());
            }
        }
        let plan = plan.filter(|_| session.provenance != Provenance::Interrupted);
        let recorder = Recorder { publisher: publisher.clone(), ledger: services.ledger.clone() };
        let context = Context { session, publisher, recorder, services, root };

        let mut tasks = Tasks::new(myself.get_cell());
        watch_for_reasons_to_end(&context, &myself, &mut tasks);
        let preparing = tasks.pipe(&myself, {
            let context = context.clone();
            async move {
                match plan {
                    Some(plan) => InvocationMsg::Prepared(prepare::run(&context, plan).await.map(Box::new)),
                    None => InvocationMsg::End(ExitReason::Stopped.into()),
                }
            }
        });
        Ok(State { context, myself, tasks, stage: Stage::Preparing(preparing), lifeline: None, setup: None })
    }

    async fn handle(
        &self,
        _: ActorRef<InvocationMsg>,
        message: InvocationMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let publisher = &state.context.publisher;
        match message {
            InvocationMsg::End(ending) => state.end(ending, None),
            InvocationMsg::LogNotices(notices, caller) => {
                for notice in notices {
                    publisher.log(Entry::Notice { text: notice.into() }, clock::unix_ms());
                }
                answer(caller, ());
            }
            InvocationMsg::Record(caller) => state.record(caller),
            InvocationMsg::ApprovalRecorded(id, caller) => {
                publisher.forget_approval(&id);
                answer(caller, ());
            }
            InvocationMsg::Sampled(resources) => publisher.set_resources(resources),
            InvocationMsg::Prepared(_) if matches!(state.stage, Stage::Ending) => {}
            InvocationMsg::Prepared(Err(failure)) => state.fail(failure),
            InvocationMsg::Prepared(Ok(prepared)) => {
                if let Err(failure) = state.launch(*prepared).await {
                    state.fail(failure);
                }
            }
            InvocationMsg::Hurry => {
                state.end(ExitReason::Shutdown.into(), None);
                if let Some(lifeline) = &mut state.lifeline {
                    lifeline.hurry();
                }
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<InvocationMsg>,
        event: SupervisionEvent,
        _: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(..) = event {
            metrics::counter!(measures::RESTARTS, "actor" => "driver").increment(1);
        }
        if let SupervisionEvent::ActorTerminated(..) | SupervisionEvent::ActorFailed(..) = event {
            // Through the mailbox: this event overtakes an `End` in which the driver gave a better reason.
            post(&myself, InvocationMsg::End(ExitReason::Stopped.into()));
        }
        Ok(())
    }
}

fn watch_for_reasons_to_end(context: &Context, myself: &ActorRef<InvocationMsg>, tasks: &mut Tasks) {
    let lifecycle = context.services.lifecycle.clone();
    tasks.pipe(myself, async move {
        lifecycle.until_hurried().await;
        InvocationMsg::Hurry
    });

    let lifecycle = context.services.lifecycle.clone();
    let session = context.session.clone();
    tasks.spawn(async move {
        lifecycle.until_draining().await;
        if !session.is_waiting_for_slot() {
            session.until_settled().await;
            session.end(ExitReason::Closed);
        }
    });

    if let Some(client) = &context.session.client {
        let client_is_gone = client.until_gone();
        tasks.pipe(myself, async move {
            client_is_gone.await;
            InvocationMsg::End(ExitReason::Closed.into())
        });
    }
}

impl State {
    /// It runs in the handler, so that no ending can begin while a keeper is half started.
    async fn launch(&mut self, Prepared { plan, recipe, spare, may_have_spares }: Prepared) -> Result<()> {
        let options = self.options(&plan, &recipe)?;
        let Worker { stdin, stdout, process } = self.take_or_launch(spare, &recipe).await?;
        let mut remains = process.map(|process| self.keep(process)).unwrap_or_default();
        remains.recorder = Some(self.tasks.spawn(self.context.recorder.clone().follow()));
        self.stage = Stage::Running(remains);
        if may_have_spares {
            self.order_spares(recipe);
        }

        let arguments = driver::Arguments { links: self.links_for_driver(), options, stdin, stdout };
        let driver = driver::spawn(arguments, self.myself.get_cell()).await;
        self.context.session.driver.set(driver.map_err(|error| Code::StartupFailed.error(error))?);
        tracing::info!(session = %self.context.session.id, "started");
        Ok(())
    }

    fn links_for_driver(&self) -> driver::Links {
        let Context { session, publisher, recorder, services, .. } = self.context.clone();
        driver::Links {
            session,
            publisher,
            recorder,
            approver: services.approver.clone(),
            scripts: services.scripts.clone(),
            spending: services.spending.clone(),
        }
    }

    fn options(&self, plan: &Plan, recipe: &Recipe) -> Result<SessionOptions> {
        let config = &self.context.session.config;
        Ok(SessionOptions {
            manifest: recipe.manifest.clone(),
            has_client: recipe.has_client,
            prompt: plan.prompt.clone(),
            history: plan.history.clone(),
            idle_timeout: config.idle_timeout,
            approval_timeout: config.approval_timeout,
            fallback_model: plan.fallback_model.clone(),
            closes_after_turn: plan.is_queued,
            stall_timeout: config.stall_timeout,
            seed: u128::from_le_bytes(ids::random()?),
        })
    }

    async fn take_or_launch(&mut self, spare: Option<Worker>, recipe: &Recipe) -> Result<Worker> {
        let record = self.context.keeper_record();
        if let Some(mut spare) = spare {
            match spare.move_record(record.clone()).await {
                Ok(()) => return Ok(spare),
                Err(error) => tracing::warn!(%error, "cannot take over a spare"),
            }
        }
        let session = &self.context.session;
        let order = Launch {
            config: session.config.clone(),
            recipe: recipe.clone(),
            record,
            session: Some(session.snapshot()),
        };
        omp::launch(&self.context.services.launcher, order).await
    }

    /// Holds the keeper's lifeline, reads its stderr and waits for its exit.
    fn keep(&mut self, Process { mut keeper, lifeline, record, setup, .. }: Process) -> Remains {
        self.lifeline = Some(lifeline);
        self.setup = setup;
        self.context.publisher.set_keeper_pid(keeper.id());

        let stream = keeper.stderr.take();
        let (tail, stderr) = oneshot::channel();
        let (still_reading, stderr_ended) = oneshot::channel::<()>();
        self.tasks.spawn(async move {
            if tail.send(keeper::read_tail(stream).await).is_err() {
                tracing::debug!("omp's stderr ended after the session had");
            }
            drop(still_reading);
        });
        self.tasks.pipe(&self.myself, async move {
            if let Err(error) = keeper::reap(&mut keeper, stderr_ended).await {
                tracing::warn!(%error, "cannot wait for a keeper");
            }
            InvocationMsg::End(ExitReason::Exited.into())
        });
        Remains { recorder: None, stderr: Some(stderr), keeper_record: record }
    }

    /// Only once the recipe has proved to start.
    fn order_spares(&mut self, recipe: Recipe) {
        let Context { session, services, .. } = self.context.clone();
        self.tasks.spawn(async move {
            if session.until_started().await.is_ok() {
                services.spares.follow(recipe, session.config.clone());
            }
        });
    }

    fn record(&mut self, caller: RpcReplyPort<()>) {
        let recorder = self.context.recorder.clone();
        self.tasks.spawn(async move {
            if let Err(error) = recorder.save_present().await {
                tracing::debug!(%error, "a session's state is left to its recorder's next try");
            }
            answer(caller, ());
        });
    }

    fn fail(&mut self, failure: Error) {
        let ending = Ending { error: Some(failure.message.clone()), ..ExitReason::Crashed.into() };
        self.end(ending, Some(failure));
    }

    fn end(&mut self, ending: Ending, failure: Option<Error>) {
        let Context { session, publisher, root, .. } = &self.context;
        let remains = match std::mem::replace(&mut self.stage, Stage::Ending) {
            Stage::Ending => return,
            Stage::Running(remains) => remains,
            Stage::Preparing(preparing) => {
                preparing.abort();
                // A task that has not begun stays in the ledger's queue, for the next supervisor.
                if ending.reason == ExitReason::Shutdown && session.snapshot().status == Status::Queued {
                    publisher.report_start(Err(Error::outcome_unknown(&session.id, "the task")));
                    return root.send(Progress::Finished);
                }
                Remains::default()
            }
        };
        publisher.mark_ending();
        session.driver.tell(DriverMsg::CloseInput);
        if let Some(lifeline) = &mut self.lifeline {
            lifeline.stop();
        }
        self.tasks.spawn(ending::run(self.context.clone(), ending, failure, remains));
    }
}
