//! The driver owns omp's stdin and stdout, and carries out what the session's state machine decides.
//!
//! It stops itself when stdout ends. Its crash closes both streams, and its invocation then ends the session.

mod reader;

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lemon_omp_protocol::omp::Frame;
use lemon_omp_protocol::session::{
    Command, DailyLimit, Effect, Ending, Input, Now, Reply, Session, SessionOptions, Ticket,
};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
pub use reader::stdout_pair;
use tokio::io::AsyncWriteExt;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::task::AbortHandle;

use crate::api::script::{JobStep, Manifest, Order, ToScripts};
use crate::api::{ExitReason, Reason, Result, Snapshot};
use crate::approvals::ApprovalsMsg;
use crate::invocation::{InvocationMsg, Live, recorder};
use crate::omp::Stdin;
use crate::scripts::{Listener, Loaded, ScriptsMsg};
use crate::tasks::Tasks;
use crate::tree::Tree;
use crate::{clock, observe};

const MAX_UNWRITTEN_LINES: usize = 1024;
const LEDGER_PATIENCE: Duration = Duration::from_millis(500);

pub enum DriverMsg {
    /// From a caller. Answered when omp has, or when the session gives up; never sent twice.
    Command(Command, RpcReplyPort<Result<Reply>>),
    /// From the reader, which sends no more until the permit is dropped.
    Frames(Vec<Frame>, OwnedSemaphorePermit),
    /// From the reader, last.
    OutputEnded,
    /// From the timer, with the deadline that it was set for.
    Wake(Instant),
    /// From a caller that has stopped waiting.
    CallerLeft,
    /// From the job with this name.
    Step(String, JobStep),
    /// From its own task.
    ScriptsChanged,
    /// From the invocation: the first step of the ending.
    CloseInput,
    #[cfg(feature = "faults")]
    Panic,
}

pub struct Driver;

pub struct Wiring {
    pub tree: Arc<Tree>,
    pub live: Arc<Live>,
    pub opening: SessionOptions,
    pub stdin: Stdin,
    pub stdout: UnixStream,
}

pub struct State {
    myself: ActorRef<DriverMsg>,
    tree: Arc<Tree>,
    live: Arc<Live>,
    session: Session,
    tasks: Tasks,
    lines: mpsc::Sender<Vec<u8>>,
    writer: AbortHandle,
    timer: Option<(Instant, AbortHandle)>,
    callers: HashMap<Ticket, RpcReplyPort<Result<Reply>>>,
    last_ticket: Ticket,
    scripts: watch::Receiver<Loaded>,
    manifest: Arc<Manifest>,
}

impl Actor for Driver {
    type Msg = DriverMsg;
    type State = State;
    type Arguments = Wiring;

    async fn pre_start(&self, myself: ActorRef<DriverMsg>, wiring: Wiring) -> Result<State, ActorProcessingErr> {
        let Wiring { tree, live, opening, stdin, stdout } = wiring;
        let mut tasks = Tasks::new(myself.get_cell());
        let (lines, unwritten) = mpsc::channel(MAX_UNWRITTEN_LINES);
        let writer = tasks.spawn(write(stdin, unwritten));
        tasks.spawn(reader::read(stdout, myself.clone()));
        let (mut scripts, manifest) = (tree.scripts_loaded.subscribe(), opening.manifest.clone());
        scripts.mark_changed();
        let (mut changes, actor) = (scripts.clone(), myself.clone());
        tasks.spawn(async move {
            while changes.changed().await.is_ok() && actor.cast(DriverMsg::ScriptsChanged).is_ok() {}
        });
        let session = Session::new(Snapshot::clone(&live.snapshot()), opening, clock::now());
        let mut state = State {
            myself,
            tree,
            live,
            session,
            tasks,
            lines,
            writer,
            timer: None,
            callers: HashMap::new(),
            last_ticket: Ticket::START,
            scripts,
            manifest,
        };
        state.set_timer();
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<DriverMsg>,
        message: DriverMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = clock::now();
        // First, so that whatever follows a change of the scripts is subject to it.
        state.follow_scripts(now);
        match message {
            DriverMsg::Step(job, step) => state.session.handle(Input::Script(job, step), now),
            DriverMsg::CallerLeft => {
                for (ticket, _) in state.callers.extract_if(|_, reply| reply.is_closed()) {
                    state.session.handle(Input::CallerLeft(ticket), now);
                }
            }
            DriverMsg::ScriptsChanged => {}
            DriverMsg::Command(command, reply) => {
                state.last_ticket.0 += 1;
                state.callers.insert(state.last_ticket, reply);
                state.check_daily_limit(now).await;
                state.session.handle(Input::Command(state.last_ticket, command), now);
            }
            DriverMsg::Frames(frames, _permit) => {
                for frame in frames {
                    if frame.precedes_call() {
                        state.check_daily_limit(now).await;
                    }
                    state.session.handle(Input::Frame(frame), now);
                }
            }
            DriverMsg::OutputEnded => {
                state.session.handle(Input::OutputEnded, now);
                state.live.invocation.tell(InvocationMsg::End(ExitReason::Exited.into()));
                let _ = myself.drain();
            }
            DriverMsg::Wake(deadline) => {
                state.timer.take_if(|(set_for, _)| *set_for == deadline);
                state.session.handle(Input::Wake, now);
            }
            DriverMsg::CloseInput => {
                state.writer.abort();
                state.session.handle(Input::InputClosed, now);
            }
            #[cfg(feature = "faults")]
            DriverMsg::Panic => panic!("injected fault"),
        }
        state.take_effects(now).await;
        state.set_timer();
        Ok(())
    }
}

impl State {
    fn follow_scripts(&mut self, now: Now) {
        if self.scripts.has_changed().unwrap_or(false) {
            let manifest = self.scripts.borrow_and_update().manifest_of(&self.live.snapshot().repo).unwrap_or_default();
            if std::mem::replace(&mut self.manifest, manifest.clone()) != manifest {
                self.session.handle(Input::Manifest(manifest), now);
            }
        }
    }

    fn order(&self, name: String, order: Order) {
        let (session, job) = (self.live.snapshot(), format!("{}.{name}", self.live.id));
        let myself = self.myself.clone();
        let listener = matches!(order, Order::Begin { .. }).then(|| {
            Listener::new(self.live.holds.floor(), move |step| _ = myself.cast(DriverMsg::Step(name.clone(), step)))
        });
        let line = ToScripts::Order {
            job,
            scope: self.scripts.borrow().scope_of(&session.repo),
            session: Some(session.id.clone()),
            order,
        };
        self.tree.scripts.tell(ScriptsMsg::Send(Box::new(line), listener));
    }

    async fn check_daily_limit(&mut self, now: Now) {
        // The session's own latest calls count too.
        self.take_effects(now).await;
        let limit = match self.tree.daily_limit(&self.live.snapshot().owner) {
            Some(reached) => DailyLimit::Reached(reached),
            None if self.tree.has_daily_limits() => DailyLimit::NotReached,
            None => DailyLimit::None,
        };
        self.session.handle(Input::DailyLimit(limit), now);
    }

    /// Model calls reach the ledger before anyone hears of them, unless it is failing or far behind.
    async fn take_effects(&mut self, now: Now) {
        let (calls, effects): (Vec<_>, _) =
            self.session.take_effects().into_iter().partition(|effect| matches!(effect, Effect::ModelCall(_)));
        if !calls.is_empty() {
            calls.into_iter().for_each(|call| self.carry_out(call, now.unix_ms));
            let _ = tokio::time::timeout(LEDGER_PATIENCE, recorder::save_calls(&self.tree, &self.live)).await;
        }
        effects.into_iter().for_each(|effect| self.carry_out(effect, now.unix_ms));
    }

    fn carry_out(&mut self, effect: Effect, now: u64) {
        match effect {
            Effect::Write(id, request) => {
                // A closed pipe means that omp is exiting, and the exit says more than this could.
                if let Ok(Err(mpsc::error::TrySendError::Full(_))) =
                    request.encode(&id).map(|line| self.lines.try_send(line))
                {
                    self.live.invocation.tell(InvocationMsg::End(ExitReason::ConnectionClosed.into()));
                }
            }
            Effect::Log(entry) => self.live.log(entry, now),
            Effect::Update(update) => self.live.tell_client(update),
            Effect::Script(job, order) => self.order(job, order),
            Effect::ModelCall(call) => {
                self.tree.spend.send_modify(|spend| spend.add(&self.live.snapshot().owner, call.usage, call.at));
                self.live.unrecorded_calls.send_modify(|calls| calls.push(call));
            }
            Effect::LimitHit(limit) => observe::limit_hit(&self.tree, self.live.snapshot(), limit),
            Effect::Publish(event) => {
                self.live.publish(event.reason, event.session.clone());
                if event.reason == Reason::Settled {
                    observe::turn_ended(&self.tree, event.session);
                }
            }
            Effect::Approval(approval) => {
                observe::approval(&self.tree, self.live.snapshot(), &approval);
                self.live.publish_approval(approval);
                self.tree.approvals.tell(ApprovalsMsg::Changed(self.live.clone(), None));
            }
            Effect::Answer(Ticket::START, result) => {
                observe::started(&self.live.snapshot());
                self.live.report_start(result.map(drop));
            }
            Effect::Answer(ticket, result) => _ = self.callers.remove(&ticket).map(|reply| reply.send(result)),
            Effect::RemoveSpareFile(path) => _ = std::fs::remove_file(path),
            Effect::End(reason, error) => {
                self.live.invocation.tell(InvocationMsg::End(Ending { error, ..reason.into() }))
            }
        }
    }

    /// An early wake is harmless, so the timer is replaced only for an earlier deadline.
    fn set_timer(&mut self) {
        let is_earlier = |deadline: &Instant| self.timer.as_ref().is_none_or(|(set_for, _)| deadline < set_for);
        let Some(deadline) = self.session.next_deadline().filter(is_earlier) else { return };
        let myself = self.myself.clone();
        let timer = self.tasks.spawn(async move {
            tokio::time::sleep_until(deadline.into()).await;
            let _ = myself.cast(DriverMsg::Wake(deadline));
        });
        if let Some((_, later)) = self.timer.replace((deadline, timer)) {
            later.abort();
        }
    }
}

async fn write(mut stdin: Stdin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await {
        if stdin.write_all(&line).await.is_err() {
            break;
        }
    }
}
