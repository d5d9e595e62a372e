//! The driver owns omp's stdin and stdout, and carries out what the session's state machine decides.
//!
//! It stops itself when stdout ends. Its crash closes both streams, and its invocation then ends the session.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lemon_omp_protocol::omp::bridge::CallReport;
use lemon_omp_protocol::omp::{Frame, Request};
use lemon_omp_protocol::session::{
    Command, Effect, Ending, Input, Now, Reply, RequestId, Session, SessionOptions, Ticket,
};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, RpcReplyPort, SpawnErr};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::task::AbortHandle;

use super::meter::DriverMeter;
use super::{Approver, InvocationMsg, LiveSession, Publisher, Recorder, history, reader};
use crate::api::script::{JobStep, Manifest, Order};
use crate::api::{ExitReason, Millis, Park, Result, Snapshot};
use crate::host::omp::Stdin;
use crate::host::omp::gateway::Door;
use crate::host::{clock, measures};
use crate::tree::actor::{Tasks, answer, post};
use crate::tree::scripts::{Job, Loaded, Scripts};
use crate::tree::spending::Spending;

const MAX_UNWRITTEN_LINES: usize = 1024;
const LEDGER_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Arguments {
    pub links: Links,
    pub options: SessionOptions,
    pub stdin: Stdin,
    pub stdout: UnixStream,
    pub door: Option<Door>,
}

/// All that it can reach beside omp.
pub(super) struct Links {
    pub session: Arc<LiveSession>,
    pub publisher: Publisher,
    pub recorder: Recorder,
    pub approver: Arc<dyn Approver>,
    pub scripts: Scripts,
    pub spending: Spending,
}

pub enum DriverMsg {
    /// From a caller. Answered when omp has, or when the session gives up; never sent twice.
    Command(Command, RpcReplyPort<Result<Reply>>),
    /// From a caller that has stopped waiting.
    CallerLeft,
    /// From the reader, which sends no more until the permit is dropped.
    Frames(Vec<Frame>, OwnedSemaphorePermit),
    /// From the reader, last.
    OutputEnded,
    /// From the worker's door to the models.
    RequestEnded(RequestId, Box<CallReport>),
    /// From the timer, with the deadline that it was set for.
    Wake(Instant),
    /// From the script's job with this name.
    Step(String, JobStep),
    /// From its own task.
    ScriptsChanged,
    /// From the invocation.
    Park(Park),
    CutOff,
    KeepRunning,
    /// From the invocation: the first step of the ending.
    CloseInput,
}

pub(super) async fn spawn(arguments: Arguments, invocation: ActorCell) -> Result<ActorRef<DriverMsg>, SpawnErr> {
    let (driver, _) = Actor::spawn_linked(None, DriverActor, arguments, invocation).await?;
    Ok(driver)
}

struct DriverActor;

struct State {
    links: Links,
    myself: ActorRef<DriverMsg>,
    machine: Session,
    tasks: Tasks,
    lines: mpsc::Sender<Vec<u8>>,
    writer: AbortHandle,
    timer: Option<Timer>,
    callers: HashMap<Ticket, RpcReplyPort<Result<Reply>>>,
    last_ticket: Ticket,
    scripts: watch::Receiver<Loaded>,
    manifest: Arc<Manifest>,
    door: Option<Door>,
}

struct Timer {
    deadline: Instant,
    task: AbortHandle,
}

impl Actor for DriverActor {
    type Msg = DriverMsg;
    type State = State;
    type Arguments = Arguments;

    async fn pre_start(&self, myself: ActorRef<DriverMsg>, arguments: Arguments) -> Result<State, ActorProcessingErr> {
        let Arguments { links, options, stdin, stdout, door } = arguments;
        if let Some(door) = &door {
            door.admit_by(Arc::new(DriverMeter(myself.clone())));
        }
        let mut tasks = Tasks::new(myself.get_cell());
        let (lines, unwritten) = mpsc::channel(MAX_UNWRITTEN_LINES);
        let writer = tasks.spawn(write(stdin, unwritten));
        tasks.spawn(reader::read(stdout, myself.clone()));

        let mut scripts = links.scripts.watch();
        // They may have changed since the recipe was made.
        scripts.mark_changed();
        tasks.spawn(report_changes(scripts.clone(), myself.clone()));

        let manifest = options.manifest.clone();
        let machine = Session::new(Snapshot::clone(&links.session.snapshot()), options, clock::now());
        let mut state = State {
            links,
            myself,
            machine,
            tasks,
            lines,
            writer,
            timer: None,
            callers: HashMap::new(),
            last_ticket: Ticket::START,
            scripts,
            manifest,
            door,
        };
        state.set_timer();
        Ok(state)
    }

    async fn handle(
        &self,
        _: ActorRef<DriverMsg>,
        message: DriverMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = clock::now();
        // First, so that whatever follows a change of the scripts is subject to it.
        state.follow_scripts(now);
        state.feed_machine(message, now).await;
        state.take_effects(now).await;
        state.set_timer();
        Ok(())
    }
}

impl State {
    async fn feed_machine(&mut self, message: DriverMsg, now: Now) {
        match message {
            DriverMsg::Command(command, caller) => {
                self.last_ticket.0 += 1;
                self.callers.insert(self.last_ticket, caller);
                self.check_daily_limit(now).await;
                self.machine.handle(Input::Command(self.last_ticket, command), now);
            }
            DriverMsg::CallerLeft => {
                for (ticket, _) in self.callers.extract_if(|_, caller| caller.is_closed()) {
                    self.machine.handle(Input::CallerLeft(ticket), now);
                }
            }
            DriverMsg::Frames(frames, _permit) => {
                for frame in frames {
                    if frame.precedes_call() {
                        self.check_daily_limit(now).await;
                    }
                    self.machine.handle(Input::Frame(frame), now);
                }
            }
            DriverMsg::RequestEnded(request, report) => self.machine.handle(Input::RequestEnded(request, *report), now),
            DriverMsg::OutputEnded => {
                // The calls that this cuts off are then in the mailbox, which is worked off before the driver stops.
                if let Some(door) = self.door.take() {
                    door.close().await;
                }
                self.machine.handle(Input::OutputEnded, now);
                self.links.session.end(ExitReason::Exited);
                self.myself.drain().unwrap_or_else(|error| tracing::debug!(%error, "the driver was already stopping"));
            }
            DriverMsg::Wake(deadline) => {
                if self.timer.as_ref().is_some_and(|timer| timer.deadline == deadline) {
                    self.timer = None;
                }
                self.machine.handle(Input::Wake, now);
            }
            DriverMsg::Step(job, step) => self.machine.handle(Input::Script(job, step), now),
            DriverMsg::ScriptsChanged => {}
            DriverMsg::KeepRunning => self.machine.handle(Input::KeepRunning, now),
            DriverMsg::Park(park) => self.machine.handle(Input::Park(park), now),
            DriverMsg::CutOff => self.machine.handle(Input::CutOff, now),
            DriverMsg::CloseInput => {
                self.writer.abort();
                self.machine.handle(Input::InputClosed, now);
            }
        }
    }

    fn follow_scripts(&mut self, now: Now) {
        if !self.scripts.has_changed().unwrap_or(false) {
            return;
        }
        let repo = &self.links.session.snapshot().repo;
        let manifest = self.scripts.borrow_and_update().manifest_of(repo).unwrap_or_default();
        if manifest != self.manifest {
            self.manifest = manifest.clone();
            self.machine.handle(Input::Manifest(manifest), now);
        }
    }

    async fn check_daily_limit(&mut self, now: Now) {
        // The session's own latest calls count too.
        self.take_effects(now).await;
        let limit = self.links.spending.daily_limit(&self.links.session.snapshot().owner);
        self.machine.handle(Input::DailyLimit(limit), now);
    }

    /// Model calls reach the ledger before anyone hears of them, unless it is failing or far behind.
    async fn take_effects(&mut self, now: Now) {
        let is_call = |effect: &Effect| matches!(effect, Effect::ModelCall(_));
        let (calls, others): (Vec<_>, Vec<_>) = self.machine.take_effects().into_iter().partition(is_call);
        if !calls.is_empty() {
            for call in calls {
                self.carry_out(call, now.unix_ms).await;
            }
            let saved = tokio::time::timeout(LEDGER_PATIENCE, self.links.recorder.save_calls()).await;
            if !matches!(saved, Ok(Ok(()))) {
                tracing::debug!(session = %self.links.session.id, "its model calls are left to its recorder");
            }
        }
        for effect in others {
            self.carry_out(effect, now.unix_ms).await;
        }
    }

    async fn carry_out(&mut self, effect: Effect, now: Millis) {
        let Links { session, publisher, approver, spending, .. } = &self.links;
        match effect {
            Effect::Write(id, request) => {
                history::lend_images(session, &request).await;
                self.write(&id, &request);
            }
            Effect::Log(entry) => publisher.log(entry, now),
            Effect::Update(update) => publisher.tell_client(update),
            Effect::Script(job, order) => self.order(job, order),
            Effect::ModelCall(call) => {
                spending.add_call(&session.snapshot().owner, &call);
                publisher.add_call(call);
            }
            Effect::LimitHit(limit) => publisher.limit_hit(session.snapshot(), limit),
            Effect::Publish(event) => publisher.publish(event.reason, self.with_own_history(event.session).await),
            Effect::Approval(approval) => {
                publisher.approval_changed(approval);
                approver.changed(session.clone());
            }
            Effect::Answer(Ticket::START, result) => {
                let snapshot = session.snapshot();
                measures::record_time_since(measures::START_TIME, snapshot.launched_at.unwrap_or(snapshot.started_at));
                publisher.report_start(result.map(drop));
                publisher.set_in_transit(false);
            }
            Effect::Answer(ticket, result) => {
                if let Some(caller) = self.callers.remove(&ticket) {
                    answer(caller, result);
                }
            }
            Effect::RemoveSpareFile(path) => history::discard_spare_file(session, path).await,
            Effect::FirstAnswer => session.invocation.tell(InvocationMsg::FirstAnswer),
            Effect::Fault(fault) => session.invocation.tell(InvocationMsg::Fault(fault)),
            Effect::Park(park) => {
                publisher.set_in_transit(true);
                session.invocation.tell(InvocationMsg::Leave(park));
            }
            Effect::HandOver(handover) => publisher.set_handover(handover),
            Effect::End(reason, error) => {
                session.invocation.tell(InvocationMsg::End(Ending { error, ..reason.into() }))
            }
        }
    }

    /// A session whose omp names a conversation that it may not have keeps the one that it had, and is ended.
    async fn with_own_history(&self, mut next: Arc<Snapshot>) -> Arc<Snapshot> {
        let Links { session, recorder, .. } = &self.links;
        let present = session.snapshot();
        if let Some(id) = next.omp_session_id.as_ref().filter(|id| Some(*id) != present.omp_session_id.as_ref())
            && let Err(cause) = history::claim(session, &recorder.ledger, id).await
        {
            let error = Some(format!("omp cannot have the conversation {id}: {cause}").into());
            session.invocation.tell(InvocationMsg::End(Ending { error, ..ExitReason::Crashed.into() }));
            Arc::make_mut(&mut next).omp_session_id.clone_from(&present.omp_session_id);
        }
        next
    }

    fn write(&self, id: &str, request: &Request) {
        let line = match request.encode(id) {
            Ok(line) => line,
            Err(error) => return tracing::error!(%error, "cannot encode a request for omp"),
        };
        match self.lines.try_send(line) {
            Err(TrySendError::Full(_)) => self.links.session.end(ExitReason::ConnectionClosed),
            // omp is exiting, and the exit says more than this could.
            Err(TrySendError::Closed(_)) | Ok(()) => {}
        }
    }

    fn order(&self, name: String, order: Order) {
        let Links { session, scripts, .. } = &self.links;
        let full_name = format!("{}.{name}", session.id);
        let myself = self.myself.clone();
        let listener = move |step| post(&myself, DriverMsg::Step(name.clone(), step));
        let job = matches!(order, Order::Begin { .. }).then(|| Job::new(session.floors.floor(), listener));
        scripts.order(full_name, Some(&session.snapshot()), order, job);
    }

    /// An early wake is harmless, so the timer is replaced only for an earlier deadline.
    fn set_timer(&mut self) {
        let Some(deadline) = self.machine.next_deadline() else { return };
        if let Some(timer) = &self.timer {
            if timer.deadline <= deadline {
                return;
            }
            timer.task.abort();
        }
        let task = self.tasks.pipe(&self.myself, async move {
            tokio::time::sleep_until(deadline.into()).await;
            DriverMsg::Wake(deadline)
        });
        self.timer = Some(Timer { deadline, task });
    }
}

async fn write(mut stdin: Stdin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await {
        if stdin.write_all(&line).await.is_err() {
            break;
        }
    }
}

async fn report_changes(mut scripts: watch::Receiver<Loaded>, driver: ActorRef<DriverMsg>) {
    while scripts.changed().await.is_ok() {
        post(&driver, DriverMsg::ScriptsChanged);
    }
}
