//! The root's messages, and the order of a shutdown: first the sessions end, and then the parts finish.

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio::sync::{oneshot, watch};

use super::invocations::Invocations;
use super::parts::Parts;
use super::{Arguments, Child, Parking, Restored};
use crate::api::{Error, Result, SessionId};
use crate::tree::actor::{Address, Part, Tasks, answer};
use crate::tree::admission::ToRoot;
use crate::tree::invocation::Progress;
use crate::tree::lifecycle::Stage;

pub enum RootMsg {
    FromAdmission(ToRoot),
    FromInvocation(SessionId, Progress),
    /// From the supervisor, before it takes a call. Answered once they are on the board.
    Restore(Vec<Restored>, RpcReplyPort<()>),
    /// From the supervisor's host.
    AddPart(Part),
    Children(RpcReplyPort<Vec<Child>>),
    Ping(RpcReplyPort<Result<()>>),
    Advance(Stage),
    /// Answered once no session holds a slot.
    Park(Parking, RpcReplyPort<()>),
    /// From its own task.
    PartsFinished,
}

pub struct RootActor;

/// Sent only after an orderly stop, with the reason if the root gave up.
type Verdict = oneshot::Sender<Result<(), String>>;

pub struct State {
    myself: ActorRef<RootMsg>,
    tasks: Tasks,
    parts: Parts,
    invocations: Invocations,
    stage: watch::Sender<Stage>,
    shutdown: Shutdown,
    awaiting_parking: Vec<RpcReplyPort<()>>,
    outcome: Result<(), String>,
    verdict: Option<Verdict>,
}

#[derive(PartialEq)]
enum Shutdown {
    NotBegun,
    /// Through a drain the queued tasks stay on the board, where they are counted, listed and can be cancelled.
    AwaitingTurns,
    EndingSessions,
    FinishingParts,
}

impl Actor for RootActor {
    type Msg = RootMsg;
    type State = State;
    type Arguments = (Address<RootMsg>, Arguments, Verdict);

    async fn pre_start(
        &self,
        myself: ActorRef<RootMsg>,
        (address, arguments, verdict): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        address.set(myself.clone());
        let Arguments { parts, invocation_services, admission, board, stage } = arguments;
        Ok(State {
            tasks: Tasks::new(myself.get_cell()),
            parts: Parts::start(myself.get_cell(), parts).await?,
            invocations: Invocations::new(myself.clone(), invocation_services, admission, board),
            myself,
            stage,
            shutdown: Shutdown::NotBegun,
            awaiting_parking: Vec::new(),
            outcome: Ok(()),
            verdict: Some(verdict),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<RootMsg>,
        message: RootMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let is_running = state.shutdown == Shutdown::NotBegun;
        match message {
            RootMsg::FromAdmission(ToRoot::Spawn(session, plan, caller)) if is_running => {
                state.invocations.start(session, Some(plan)).await?;
                answer(caller, Ok(()));
            }
            RootMsg::FromAdmission(ToRoot::Spawn(_, _, caller)) => answer(caller, Err(Error::shutting_down())),
            RootMsg::FromAdmission(ToRoot::ListSessions) => state.invocations.list_for_admission(),
            RootMsg::FromInvocation(id, progress) => state.invocations.note(id, progress),
            RootMsg::Restore(sessions, caller) if is_running => {
                for (session, plan) in sessions {
                    state.invocations.start(session, plan).await?;
                }
                state.invocations.list_for_admission();
                answer(caller, ());
            }
            RootMsg::Restore(_, caller) => answer(caller, ()),
            RootMsg::AddPart(part) => state.parts.insert(1, part).await?,
            RootMsg::Children(caller) => {
                answer(caller, state.parts.children().chain(state.invocations.children()).collect())
            }
            RootMsg::Ping(caller) => answer(caller, Ok(())),
            RootMsg::Advance(stage) => state.advance(stage),
            RootMsg::Park(whom, caller) => state.park(whom, caller),
            RootMsg::PartsFinished => state.stop(),
        }
        state.continue_shutdown();
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<RootMsg>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let (actor, cause) = match event {
            SupervisionEvent::ActorFailed(actor, cause) => (actor.get_id(), cause.to_string()),
            SupervisionEvent::ActorTerminated(actor, _, cause) => (actor.get_id(), cause.unwrap_or_default()),
            _ => return Ok(()),
        };
        if let Some(session) = state.invocations.session_of(actor) {
            state.invocations.recover(session, &cause).await?;
        } else if state.shutdown != Shutdown::FinishingParts
            && let Err(reason) = state.parts.restart(actor, &cause).await
        {
            state.outcome = Err(reason);
            state.advance(Stage::Stopping);
        }
        state.continue_shutdown();
        Ok(())
    }
}

impl State {
    fn advance(&mut self, stage: Stage) {
        if stage <= *self.stage.borrow() {
            return;
        }
        if self.shutdown == Shutdown::NotBegun {
            self.shutdown = Shutdown::AwaitingTurns;
        }
        // Before the sessions see the stage, so that this is the reason that they end with.
        if stage >= Stage::Stopping && self.shutdown == Shutdown::AwaitingTurns {
            self.end_sessions();
        }
        self.stage.send_replace(stage);
    }

    fn park(&mut self, whom: Parking, caller: RpcReplyPort<()>) {
        self.advance(Stage::Parking);
        if self.shutdown == Shutdown::AwaitingTurns {
            self.invocations.park(whom);
        }
        self.awaiting_parking.push(caller);
    }

    fn end_sessions(&mut self) {
        self.shutdown = Shutdown::EndingSessions;
        self.invocations.end_all();
    }

    fn continue_shutdown(&mut self) {
        if self.shutdown != Shutdown::NotBegun && self.invocations.all_wait_for_slots() {
            for caller in self.awaiting_parking.drain(..) {
                answer(caller, ());
            }
            if self.shutdown == Shutdown::AwaitingTurns && *self.stage.borrow() == Stage::Draining {
                self.end_sessions();
            }
        }
        if self.shutdown == Shutdown::EndingSessions && self.invocations.all_have_ended() {
            self.shutdown = Shutdown::FinishingParts;
            let finished = self.parts.finish_all();
            self.tasks.pipe(&self.myself, async move {
                finished.await;
                RootMsg::PartsFinished
            });
        }
    }

    fn stop(&mut self) {
        if let Some(verdict) = self.verdict.take()
            && verdict.send(self.outcome.clone()).is_err()
        {
            tracing::debug!("nobody waits for the supervisor's end");
        }
        self.myself.stop(None);
    }
}
