//! The root starts, restarts and stops the other actors, and knows nothing of their work.
//!
//! It alone says which invocations exist: on the board, and to admission. If it crashes, the whole tree dies, the
//! keepers sweep, and the next supervisor recovers from the ledger.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, RpcReplyPort, SpawnErr, SupervisionEvent};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::address::Address;
use crate::admission::{Admission, AdmissionMsg};
use crate::api::limits::DAY_MS;
use crate::api::{Error, ExitReason, Grouping, Reason, Result, Snapshot, Status, View};
use crate::approvals::Approvals;
use crate::catalog::Catalog;
use crate::invocation::{Invocation, InvocationMsg, Live, Plan};
use crate::janitor::{Janitor, JanitorMsg};
use crate::ledger::{self, Ledger, Unfinished};
use crate::monitor::Monitor;
use crate::notifier::{self, Notifier, NotifierMsg};
use crate::scripts::Scripts;
use crate::spares::{Spares, SparesMsg};
use crate::tree::Tree;
use crate::{Failure, clock, observe};

const MAX_RESTARTS: usize = 5;
const RESTART_WINDOW: Duration = Duration::from_secs(60);
const MAX_RECOVERIES: u32 = 3;

pub enum RootMsg {
    /// From admission, which has given the session a slot. The reply goes to admission's caller.
    Spawn(Arc<Live>, Arc<Plan>, RpcReplyPort<Result<()>>),
    /// From an invocation whose ending is done: its last state, and why it never started, if it did not.
    Ended(Arc<Live>, Arc<Snapshot>, Option<Error>),
    /// From an invocation whose last state the ledger has, or whose task stays in the ledger's queue.
    Recorded(ActorId),
    /// From the root itself, so that it comes after every `Spawn` of the admission that died.
    Announce,
    /// Like a shutdown, but each session ends only when its turn has.
    Drain,
    Shutdown,
    /// From the watchdog.
    Ping(RpcReplyPort<Result<()>>),
}

macro_rules! parts {
    ($($actor:ident at $address:ident,)*) => {
        /// The actors that are restarted, in the order of their start.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Part {
            $($actor,)*
        }

        /// As the metrics name them, with the two that are not restarted.
        pub const ACTORS: &[&str] = &[$(stringify!($address),)* "invocation", "driver"];

        impl Part {
            pub const ALL: &[Self] = &[$(Self::$actor),*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$actor => stringify!($address),)*
                }
            }

            async fn spawn(self, root: &State) -> Result<ActorId, SpawnErr> {
                match self {
                    $(Self::$actor => root.link($actor, &root.tree.$address).await,)*
                }
            }
        }
    };
}

parts! {
    Ledger at ledger,
    Admission at admission,
    Approvals at approvals,
    Janitor at janitor,
    Catalog at catalog,
    Monitor at monitor,
    Notifier at notifier,
    Scripts at scripts,
    Spares at spares,
}

pub struct Root;

pub struct State {
    tree: Arc<Tree>,
    myself: ActorRef<RootMsg>,
    parts: HashMap<ActorId, Part>,
    invocations: HashMap<ActorId, Child>,
    restarts: VecDeque<Instant>,
    stage: Stage,
    /// Published only after an orderly stop.
    outcome: Result<(), Failure>,
    verdict: watch::Sender<Result<(), Failure>>,
}

struct Child {
    cell: ActorCell,
    live: Arc<Live>,
    recoveries: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    EndingSessions,
    /// A merge may still be under way.
    DrainingJanitor,
}

impl Actor for Root {
    type Msg = RootMsg;
    type State = State;
    type Arguments = (Arc<Tree>, watch::Sender<Result<(), Failure>>);

    async fn pre_start(
        &self,
        myself: ActorRef<RootMsg>,
        (tree, verdict): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        tree.root.set(myself.clone());
        let (parts, invocations, restarts) = Default::default();
        let mut state =
            State { tree, myself, parts, invocations, restarts, stage: Stage::Running, outcome: Ok(()), verdict };
        for part in Part::ALL {
            state.start(*part).await?;
        }
        let restored = state.restore().await;
        // A ledger that is damaged or gone refuses every start, and the supervisor stays up to say so.
        if ledger::require_sound(&state.tree).await.is_ok() {
            restored?;
        }
        Ok(state)
    }

    async fn handle(
        &self,
        _: ActorRef<RootMsg>,
        message: RootMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RootMsg::Spawn(_, _, reply) if state.stage != Stage::Running => _ = reply.send(Err(Error::shutting_down())),
            RootMsg::Spawn(live, plan, reply) => {
                live.publish(Reason::Started, live.snapshot());
                state.spawn(live, Some(plan), 0).await?;
                let _ = reply.send(Ok(()));
            }
            RootMsg::Ended(live, last, failure) => state.retire(&live, last, failure),
            RootMsg::Recorded(actor) => {
                if let Some(child) = state.invocations.remove(&actor) {
                    child.cell.stop(None);
                    state.tree.board.send_modify(|board| _ = board.remove(&child.live.id));
                }
            }
            RootMsg::Announce => {
                let mut children: Vec<_> =
                    state.invocations.iter().filter(|(_, child)| !child.live.snapshot().status.has_ended()).collect();
                children.sort_by_key(|(actor, _)| actor.pid());
                state
                    .tree
                    .admission
                    .tell(AdmissionMsg::Sessions(children.into_iter().map(|(_, child)| child.live.clone()).collect()));
            }
            RootMsg::Ping(reply) => _ = reply.send(Ok(())),
            RootMsg::Drain => state.begin_drain(),
            RootMsg::Shutdown => state.begin_shutdown(),
        }
        state.go_on_stopping().await;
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
        if let Some(child) = state.invocations.remove(&actor) {
            tracing::error!(session = %child.live.id, cause, "an invocation crashed; running its ending");
            metrics::counter!(observe::RESTARTS, "actor" => "invocation").increment(1);
            state.recover(child).await?;
        } else if let Some(part) = state.parts.remove(&actor).filter(|_| state.stage != Stage::DrainingJanitor) {
            tracing::error!(?part, cause, "an actor crashed; restarting it");
            metrics::counter!(observe::RESTARTS, "actor" => part.name()).increment(1);
            state.restart(part).await;
        }
        state.go_on_stopping().await;
        Ok(())
    }
}

impl State {
    /// Takes over today's spending and the unfinished sessions from the ledger.
    async fn restore(&mut self) -> Result<(), ActorProcessingErr> {
        let now = clock::unix_ms();
        for row in
            ledger::run(&self.tree, move |store| store.cost(&View::Everything, now - now % DAY_MS, Grouping::Owner))
                .await?
        {
            self.tree.spend.send_modify(|spend| spend.add(&row.key.parse().ok().into(), row.usage, now));
        }
        for token in ledger::run(&self.tree, |store| store.tokens()).await? {
            self.tree.spend.send_modify(|spend| spend.add_token(&token));
        }
        for Unfinished { session, last_seq, plan } in
            ledger::run(&self.tree, |store| store.unfinished_sessions()).await?
        {
            let mut config = crate::Config::clone(&self.tree.config);
            if let Some(plan) = &plan {
                plan.restrict(&mut config);
            }
            let live = Live::restored(&self.tree.with_config(Arc::new(config)), session, last_seq);
            self.spawn(live, plan.map(Arc::new), 0).await?;
        }
        Ok(())
    }

    async fn start(&mut self, part: Part) -> Result<(), ActorProcessingErr> {
        let actor = part.spawn(self).await.map_err(|error| match error {
            SpawnErr::StartupFailed(cause) => cause,
            other => other.into(),
        })?;
        self.parts.insert(actor, part);
        if part == Part::Admission {
            self.myself.cast(RootMsg::Announce).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    async fn link<A: Actor<Arguments = Arc<Tree>>>(
        &self,
        actor: A,
        address: &Address<A::Msg>,
    ) -> Result<ActorId, SpawnErr> {
        let (actor, _) = Actor::spawn_linked(None, actor, self.tree.clone(), self.myself.get_cell()).await?;
        address.set(actor.clone());
        Ok(actor.get_id())
    }

    /// Past the limit the part is still restarted for a while, because the sessions need it to end well.
    async fn restart(&mut self, part: Part) {
        self.restarts.retain(|at| at.elapsed() < RESTART_WINDOW);
        self.restarts.push_back(Instant::now());
        if self.restarts.len() > MAX_RESTARTS {
            self.give_up(format!("more than {MAX_RESTARTS} crashes in {} s", RESTART_WINDOW.as_secs()));
        }
        if self.restarts.len() <= 2 * MAX_RESTARTS
            && let Err(error) = self.start(part).await
        {
            self.give_up(error.to_string());
        }
    }

    fn give_up(&mut self, why: String) {
        self.outcome = Err(Failure::GaveUp(why));
        self.begin_shutdown();
    }

    /// With no plan, the invocation only runs the ending.
    async fn spawn(&mut self, live: Arc<Live>, plan: Option<Arc<Plan>>, recoveries: u32) -> Result<(), SpawnErr> {
        self.tree.board.send_modify(|board| _ = board.insert(live.id.clone(), live.clone()));
        let arguments = (self.tree.clone(), live.clone(), plan);
        let (actor, _) = Actor::spawn_linked(None, Invocation, arguments, self.myself.get_cell()).await?;
        self.invocations.insert(actor.get_id(), Child { cell: actor.get_cell(), live, recoveries });
        Ok(())
    }

    /// If even the ending keeps crashing, the ledger's record stays unfinished for the next supervisor.
    async fn recover(&mut self, child: Child) -> Result<(), SpawnErr> {
        if child.recoveries < MAX_RECOVERIES {
            return self.spawn(child.live, None, child.recoveries + 1).await;
        }
        let last = child.live.conclude(&ExitReason::Stopped.into(), None);
        self.retire(&child.live, last, None);
        Ok(())
    }

    /// The slot is free before anyone can hear of the end.
    fn retire(&self, live: &Live, last: Arc<Snapshot>, failure: Option<Error>) {
        self.tree.admission.tell(AdmissionMsg::Release(live.id.clone()));
        let before = live.snapshot();
        if let Some(limit) = last.limit.filter(|_| before.limit != last.limit) {
            observe::limit_hit(&self.tree.with_config(live.config.clone()), last.clone(), limit);
        }
        if matches!(before.status, Status::Starting | Status::Running) {
            observe::turn_ended(&self.tree.with_config(live.config.clone()), last.clone());
        }
        live.publish_end(last, failure);
    }

    fn begin_drain(&mut self) {
        self.tree.draining.send_replace(true);
        if self.stage == Stage::Running {
            self.stage = Stage::EndingSessions;
        }
    }

    fn begin_shutdown(&mut self) {
        self.tree.stopping.send_replace(true);
        for child in self.invocations.values() {
            child.live.invocation.tell(InvocationMsg::End(ExitReason::Shutdown.into()));
        }
        self.begin_drain();
    }

    /// Through a drain the queued tasks stay on the board, where they are counted, listed and can be cancelled.
    fn put_queue_away_if_drained(&self) {
        let open = || self.invocations.values().filter(|child| !child.live.snapshot().status.has_ended());
        if open().all(|child| child.live.is_waiting_for_slot()) {
            open().for_each(|child| child.live.invocation.tell(InvocationMsg::End(ExitReason::Shutdown.into())));
        }
    }

    async fn go_on_stopping(&mut self) {
        if self.stage == Stage::EndingSessions {
            self.put_queue_away_if_drained();
        }
        if self.stage == Stage::EndingSessions
            && self.invocations.values().all(|child| child.live.snapshot().status.has_ended())
        {
            self.stage = Stage::DrainingJanitor;
            self.tree.janitor.tell(JanitorMsg::Drain);
        }
        if self.stage == Stage::DrainingJanitor && !self.parts.values().any(|part| *part == Part::Janitor) {
            self.tree.notifier.tell(NotifierMsg::Drain);
            self.tree.spares.ask_once(SparesMsg::Dismiss).await;
            if let Some(notifier) = self.tree.notifier.current() {
                tokio::select! {
                    _ = notifier.wait(Some(notifier::FAREWELL)) => {}
                    () = self.tree.until_hurried() => {}
                }
            }
            // `stop` would drop the writes in its mailbox. The other parts hold nothing, and end with the root.
            if let Some(ledger) = self.tree.ledger.current() {
                let _ = ledger.drain_and_wait(None).await;
            }
            self.verdict.send_replace(self.outcome.clone()).ok();
            self.myself.stop(None);
        }
    }
}
