//! The invocation's stages, and what moves it from one to the next.

use std::sync::Arc;

use lemon_omp_protocol::queue::Fault;
use lemon_omp_protocol::session::{Ending, SessionOptions};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, RpcReplyPort, SpawnErr, SupervisionEvent};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::driver::{self, DriverMsg};
use super::ending::{self, Remains};
use super::network::Connections;
use super::prepare::{self, Prepared};
use super::{Arguments, Context, Progress, Provenance, Recorder, kept, parking};
use crate::api::{
    ApprovalId, Code, Delivery, Error, ExitReason, GivenAnswer, Park, Prompt, Reason, Resources, Result, SendMode,
    Status,
};
use crate::host::keeper::{self, Lifeline};
use crate::host::omp::{self, Launch, Plan, Process, Recipe, Worker};
use crate::host::sandbox::Confined;
use crate::host::{Scratch, ids, measures};
use crate::text::Untrusted;
use crate::tree::actor::{Tasks, answer, post};

pub enum InvocationMsg {
    /// From anyone. The first reason counts.
    End(Ending),
    Park(Park),
    ParkAtOnce(Park),
    /// From callers. Answered when it is done, or has failed.
    LogNotices(Vec<String>, RpcReplyPort<()>),
    Record(RpcReplyPort<()>),
    Answer(GivenAnswer, RpcReplyPort<Result<()>>),
    /// For a session in the queue. The answer is `None` if it has left that.
    Keep(Prompt, SendMode, RpcReplyPort<Option<Result<Delivery>>>),
    /// From the driver, at the point where the session can be parked.
    Leave(Park),
    /// From the driver, for admission.
    FirstAnswer,
    Fault(Fault),
    /// From admission.
    KeepRunning,
    GiveUp(Untrusted),
    /// From the approvals actor.
    ApprovalRecorded(ApprovalId, RpcReplyPort<()>),
    /// From the monitor.
    Sampled(Resources),
    /// From its own task, once a queued session has its slot.
    Granted(Result<()>),
    /// From its own task, with the number of the run whose keeper it was.
    KeeperExited(u64),
    /// From its own task, once the session is back in the queue, or with the ending that must follow instead.
    Parked(Result<(), Ending>),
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
    /// How often omp has been launched.
    runs: u64,
    /// It is to be parked as soon as its workspace is ready.
    early_wish: Option<Park>,
    /// The one that it is about to be parked for.
    fault: Option<Fault>,
    lifeline: Option<Lifeline>,
    /// The files that omp was started with.
    setup: Option<Scratch>,
    confined: Option<Arc<Confined>>,
    /// The task that serves its doors.
    doors: Option<AbortHandle>,
}

enum Stage {
    Waiting(AbortHandle),
    Preparing(AbortHandle),
    Running(Arc<Plan>, Remains),
    /// With the ending that was asked for meanwhile.
    Parking(Option<Ending>),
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
            session.note_plan(plan);
            publisher.set_plan(plan.clone());
        }
        let plan = plan.filter(|_| session.provenance != Provenance::Interrupted);
        let recorder = Recorder { publisher: publisher.clone(), ledger: services.ledger.clone() };
        let context = Context { session, publisher, recorder, services, root };

        let mut tasks = Tasks::new(myself.get_cell());
        watch_for_reasons_to_end(&context, &myself, &mut tasks);
        tasks.spawn(super::worktree::follow_turns(context.clone()));
        let mut state = State {
            context,
            myself,
            tasks,
            stage: Stage::Ending,
            runs: 0,
            early_wish: None,
            fault: None,
            lifeline: None,
            setup: None,
            confined: None,
            doors: None,
        };
        match plan {
            Some(plan) => state.begin(plan),
            None => state.run_ending(ExitReason::Stopped.into(), None, Remains::default()),
        }
        Ok(state)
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
            InvocationMsg::Park(park) => state.park(park),
            InvocationMsg::ParkAtOnce(park) => state.park_at_once(park),
            InvocationMsg::Answer(given, caller) => state.take_answer(given, caller),
            InvocationMsg::Keep(message, mode, caller) => answer(caller, state.keep_message(message, mode)),
            InvocationMsg::Leave(park) => state.leave(park),
            InvocationMsg::FirstAnswer => state.context.root.send(Progress::FirstAnswer),
            InvocationMsg::Fault(fault) => state.report_fault(fault),
            InvocationMsg::KeepRunning => state.keep_running(),
            InvocationMsg::GiveUp(error) => state.give_up(error),
            InvocationMsg::Parked(outcome) => state.on_parked(outcome),
            InvocationMsg::KeeperExited(run) if run == state.runs && matches!(state.stage, Stage::Running(..)) => {
                state.end(ExitReason::Exited.into(), None)
            }
            InvocationMsg::KeeperExited(_) => {}
            InvocationMsg::LogNotices(notices, caller) => {
                for notice in notices {
                    publisher.log_notice(notice);
                }
                answer(caller, ());
            }
            InvocationMsg::Record(caller) => state.record(caller),
            InvocationMsg::ApprovalRecorded(id, caller) => {
                publisher.forget_approval(&id);
                answer(caller, ());
            }
            InvocationMsg::Sampled(resources) => publisher.set_resources(resources),
            InvocationMsg::Granted(_) | InvocationMsg::Prepared(_) if matches!(state.stage, Stage::Ending) => {}
            InvocationMsg::Granted(Err(failure)) => state.fail(failure),
            InvocationMsg::Prepared(Err(failure)) => state.on_unprepared(failure),
            InvocationMsg::Granted(Ok(())) => state.prepare(),
            InvocationMsg::Prepared(Ok(prepared)) => state.on_prepared(*prepared).await,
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
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(..) = event {
            metrics::counter!(measures::RESTARTS, "actor" => "driver").increment(1);
        }
        if let SupervisionEvent::ActorTerminated(..) | SupervisionEvent::ActorFailed(..) = event
            && matches!(state.stage, Stage::Running(..))
        {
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
        if !session.is_waiting_for_slot() && !lifecycle.is_parking() {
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

/// The way to a running omp.
impl State {
    fn begin(&mut self, plan: Arc<Plan>) {
        prepare::announce(&self.context);
        let context = self.context.clone();
        if context.session.snapshot().status != Status::Queued {
            return self.prepare();
        }
        self.wait_in_queue(async move {
            match context.session.provenance {
                Provenance::New => prepare::join_queue(&context, plan).await,
                Provenance::Queued | Provenance::Interrupted => Ok(()),
            }
        });
    }

    fn wait_in_queue(&mut self, store: impl Future<Output = Result<()>> + Send + 'static) {
        let context = self.context.clone();
        let waiting = self.tasks.pipe(&self.myself, async move {
            let stored = store.await;
            if stored.is_ok() {
                prepare::wait_in_queue(&context).await;
            }
            InvocationMsg::Granted(stored)
        });
        self.stage = Stage::Waiting(waiting);
    }

    fn prepare(&mut self) {
        let context = self.context.clone();
        let Some(plan) = context.publisher.plan() else { return self.end(ExitReason::Stopped.into(), None) };
        let session = context.session.snapshot();
        context.publisher.set_in_transit(session.status == Status::Queued && session.has_begun());
        let preparing = self.tasks.pipe(&self.myself, async move {
            InvocationMsg::Prepared(prepare::run(&context, plan).await.map(Box::new))
        });
        self.stage = Stage::Preparing(preparing);
    }

    /// omp is looked for last, so the workspace is ready if only that has failed.
    fn on_unprepared(&mut self, failure: Error) {
        match self.context.publisher.plan() {
            Some(plan) if plan.is_queued && failure.code() == Some(Code::NotInstalled) => {
                let fault = Fault::of_omp(&failure.message);
                let park = fault.park(None);
                self.report_fault(fault);
                self.run_parking(park, plan, Remains::default());
            }
            _ => self.fail(failure),
        }
    }

    async fn on_prepared(&mut self, prepared: Prepared) {
        if let Some(park) = self.early_wish.take() {
            self.run_parking(park, prepared.plan, Remains::default());
        } else if let Err(failure) = self.launch(prepared).await {
            self.fail(failure);
        }
    }

    /// It runs in the handler, so that no ending can begin while a keeper is half started.
    async fn launch(&mut self, prepared: Prepared) -> Result<()> {
        let Prepared { plan, recipe, spare, may_have_spares, earlier_calls } = prepared;
        let options = self.options(&plan, &recipe, earlier_calls)?;
        self.runs += 1;
        let Worker { stdin, stdout, mut process } = self.take_or_launch(spare, &recipe).await?;
        let door = process.as_mut().and_then(|process| process.door.take());
        let mut remains = process.map(|process| self.keep(process)).unwrap_or_default();
        remains.recorder = Some(self.tasks.spawn(self.context.recorder.clone().follow()));
        self.stage = Stage::Running(plan, remains);
        if may_have_spares {
            self.order_spares(recipe);
        }

        let arguments = driver::Arguments { links: self.links_for_driver(), options, stdin, stdout, door };
        let driver = driver::spawn(arguments, self.myself.get_cell()).await;
        self.context.session.driver.set(driver.map_err(|error| Code::StartupFailed.error(error))?);
        self.serve_doors();
        tracing::info!(session = %self.context.session.id, "started");
        Ok(())
    }

    fn serve_doors(&mut self) {
        let Some(confined) = self.confined.clone() else { return };
        let session = self.context.session.clone();
        session.ports.lead_to(&confined);
        let serving = self.tasks.spawn(async move {
            // The keeper's exit says why it has none.
            let Ok(Some(proxy)) = confined.proxy().await else { return };
            drop(confined);
            proxy.serve(Arc::new(Connections::new(session))).await;
        });
        self.doors = Some(serving);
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

    fn options(&self, plan: &Plan, recipe: &Recipe, earlier_calls: u64) -> Result<SessionOptions> {
        let config = &self.context.session.config;
        Ok(SessionOptions {
            manifest: recipe.manifest.clone(),
            has_client: recipe.has_client,
            prompt: plan.prompt.clone(),
            history: plan.history.clone(),
            carryover: plan.carryover.clone(),
            earlier_calls,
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
            match spare.move_record(self.context.session.config.state_dir.clone(), record.clone()).await {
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
            pass: self.context.services.gateway.pass()?,
        };
        omp::launch(&self.context.services.launcher, order).await
    }

    /// Holds the keeper's lifeline, reads its stderr and waits for its exit.
    fn keep(&mut self, Process { mut keeper, lifeline, record, setup, confined, .. }: Process) -> Remains {
        self.lifeline = Some(lifeline);
        self.setup = setup;
        self.confined = confined;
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
        let run = self.runs;
        self.tasks.pipe(&self.myself, async move {
            if let Err(error) = keeper::reap(&mut keeper, stderr_ended).await {
                tracing::warn!(%error, "cannot wait for a keeper");
            }
            InvocationMsg::KeeperExited(run)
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
}

/// The way back into the queue.
impl State {
    fn park(&mut self, park: Park) {
        match self.stage {
            _ if !park.replaces(self.early_wish.as_ref()) => {}
            Stage::Waiting(_) if !self.context.session.is_waiting_for_slot() => self.early_wish = Some(park),
            Stage::Preparing(..) => self.early_wish = Some(park),
            Stage::Running(..) => self.context.session.driver.tell(DriverMsg::Park(park)),
            Stage::Waiting(_) | Stage::Parking(_) | Stage::Ending => {}
        }
    }

    fn park_at_once(&mut self, park: Park) {
        self.park(park);
        self.context.session.driver.tell(DriverMsg::CutOff);
    }

    fn keep_running(&mut self) {
        self.early_wish.take_if(|park| park.is_for_hold());
        self.context.session.driver.tell(DriverMsg::KeepRunning);
    }

    /// Before its slot is free, so that no other task starts into the same fault.
    fn report_fault(&mut self, fault: Fault) {
        self.context.root.send(Progress::Fault(fault.clone()));
        self.fault = Some(fault);
    }

    fn give_up(&mut self, error: Untrusted) {
        let ending = Ending { error: Some(error), ..ExitReason::Crashed.into() };
        match &mut self.stage {
            Stage::Parking(asked_for) => {
                asked_for.get_or_insert(ending);
            }
            _ => self.end(ending, None),
        }
    }

    fn leave(&mut self, park: Park) {
        match std::mem::replace(&mut self.stage, Stage::Ending) {
            Stage::Running(plan, remains) => self.run_parking(park, plan, remains),
            other => {
                self.stage = other;
                self.context.publisher.set_in_transit(false);
            }
        }
    }

    fn run_parking(&mut self, park: Park, plan: Arc<Plan>, remains: Remains) {
        let parking = parking::run(self.context.clone(), park, self.fault.take(), plan, remains);
        self.begin_parking(parking);
    }

    fn begin_parking(&mut self, parking: impl Future<Output = Result<(), Ending>> + Send + 'static) {
        self.stage = Stage::Parking(None);
        self.early_wish = None;
        self.context.publisher.set_in_transit(true);
        self.stop_omp();
        self.tasks.pipe(&self.myself, async move { InvocationMsg::Parked(parking.await) });
    }

    fn on_parked(&mut self, outcome: Result<(), Ending>) {
        let Stage::Parking(asked_for) = std::mem::replace(&mut self.stage, Stage::Ending) else { return };
        if let Err(ending) = outcome {
            return self.run_ending(ending, None, Remains::default());
        }
        self.lifeline = None;
        self.setup = None;
        self.confined = None;
        if let Some(doors) = self.doors.take() {
            doors.abort();
        }
        let recorder = self.context.recorder.clone();
        self.wait_in_queue(async move {
            // The first try may have failed.
            recorder.save_present_until_done().await;
            Ok(())
        });
        self.context.publisher.set_in_transit(false);
        if let Some(ending) = asked_for {
            self.end(ending, None);
        }
    }

    fn keep_message(&mut self, message: Prompt, mode: SendMode) -> Option<Result<Delivery>> {
        match self.stage {
            Stage::Waiting(_) => Some(kept::add_message(&self.context, message, mode)),
            Stage::Preparing(..) | Stage::Running(..) | Stage::Parking(_) => None,
            Stage::Ending => Some(Err(Error::not_running(&self.context.session.id))),
        }
    }

    fn take_answer(&mut self, given: GivenAnswer, caller: RpcReplyPort<Result<()>>) {
        let Context { session, recorder, .. } = self.context.clone();
        if !matches!(self.stage, Stage::Waiting(_)) {
            return answer(caller, Err(Error::no_question(&session.id, "is no longer parked")));
        }
        if let Err(refusal) = kept::add_answer(&self.context, given) {
            return answer(caller, Err(refusal));
        }
        self.tasks.spawn(async move {
            recorder.save_present_until_done().await;
            answer(caller, Ok(()));
        });
    }
}

/// Recording, and the end.
impl State {
    fn record(&mut self, caller: RpcReplyPort<()>) {
        // The state that is about to be stored must not be overwritten with the one before.
        if matches!(self.stage, Stage::Parking(_)) {
            return answer(caller, ());
        }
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
            Stage::Running(plan, remains)
                if ending.reason == ExitReason::Exited && plan.is_queued && publisher.plan().is_some() =>
            {
                return self.begin_parking(parking::run_if_omp_is_broken(self.context.clone(), plan, remains));
            }
            Stage::Running(_, remains) => remains,
            Stage::Parking(earlier) => {
                // Any other reason only tells of the omp that is being ended.
                let is_asked_for = matches!(ending.reason, ExitReason::Closed | ExitReason::Shutdown);
                self.stage = Stage::Parking(earlier.or(is_asked_for.then_some(ending)));
                return;
            }
            Stage::Waiting(task) | Stage::Preparing(task) => {
                task.abort();
                // It stays in the ledger's queue, for the next supervisor.
                if ending.reason == ExitReason::Shutdown && session.snapshot().status == Status::Queued {
                    publisher.report_start(Err(Error::outcome_unknown(&session.id, "the task")));
                    publisher.mark_ending();
                    return root.send(Progress::Finished);
                }
                Remains::default()
            }
        };
        self.run_ending(ending, failure, remains);
    }

    fn run_ending(&mut self, ending: Ending, failure: Option<Error>, remains: Remains) {
        self.context.publisher.mark_ending();
        self.stop_omp();
        self.tasks.spawn(ending::run(self.context.clone(), ending, failure, remains));
    }

    fn stop_omp(&mut self) {
        self.context.session.driver.tell(DriverMsg::CloseInput);
        if let Some(lifeline) = &mut self.lifeline {
            lifeline.stop();
        }
    }
}
