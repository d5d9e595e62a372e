//! The gateway actor owns the omps that hold the keys: one for each set of variables and files that workers were
//! started with. Each starts when a worker's door first needs it, and leaves when it is idle.
//!
//! A crash, of this actor or of such an omp, costs the calls under way. omp tries those again, and that starts another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::actor::{Address, Part, Tasks, answer};
use crate::api::{Code, Result};
use crate::host::omp::gateway::{Gateways, Kind, Link, Order, Pass};

/// Long enough for the next of several commands.
const IDLE_WITHOUT_WORKERS: Duration = Duration::from_secs(30);
/// The next call then waits a second for its boot.
const IDLE_WITH_WORKERS: Duration = Duration::from_secs(10 * 60);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Gateway(Address<GatewayMsg>);

enum GatewayMsg {
    /// From a worker's door. Answered at once, before the boot.
    Connect(Kind, Arc<Order>, RpcReplyPort<Result<Link>>),
    /// From its own timer, which runs only while a gateway does.
    CheckIdle,
    /// From its own task, when nothing is left of a gateway.
    Ended,
    /// From a shutdown. Answered once they are gone.
    EndAll(RpcReplyPort<()>),
}

impl Gateway {
    pub fn part(&self) -> Part {
        let gateway = self.clone();
        Part::actor::<GatewayActor>("gateway", &self.0, ()).finished_by(move || gateway.clone().end_all())
    }

    /// For one worker.
    pub fn pass(&self) -> Result<Pass> {
        Pass::new(Arc::new(self.clone()))
    }

    async fn end_all(self) {
        self.0.ask_once(GatewayMsg::EndAll).await;
    }
}

impl Gateways for Gateway {
    fn connect(&self, kind: Kind, order: Arc<Order>) -> BoxFuture<'_, Result<Link>> {
        self.0.ask(move |reply| GatewayMsg::Connect(kind.clone(), order.clone(), reply)).boxed()
    }
}

#[derive(Default)]
struct GatewayActor;

struct State {
    myself: ActorRef<GatewayMsg>,
    tasks: Tasks,
    links: HashMap<Kind, Link>,
    /// Those that are leaving count too.
    running: usize,
    is_timer_set: bool,
    is_shutting_down: bool,
    shutdown: Option<RpcReplyPort<()>>,
}

impl Actor for GatewayActor {
    type Msg = GatewayMsg;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<GatewayMsg>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State {
            tasks: Tasks::new(myself.get_cell()),
            myself,
            links: HashMap::new(),
            running: 0,
            is_timer_set: false,
            is_shutting_down: false,
            shutdown: None,
        })
    }

    async fn handle(
        &self,
        _: ActorRef<GatewayMsg>,
        message: GatewayMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.links.retain(|_, link| link.is_open());
        match message {
            GatewayMsg::Connect(kind, order, caller) => answer(caller, state.connect(kind, order)),
            GatewayMsg::CheckIdle => {
                state.is_timer_set = false;
                state.links.values().filter(|link| is_idle(link)).for_each(Link::close);
            }
            GatewayMsg::Ended => state.running -= 1,
            GatewayMsg::EndAll(caller) => {
                state.links.values().for_each(Link::close);
                state.is_shutting_down = true;
                state.shutdown = Some(caller);
            }
        }
        if state.running > 0 {
            state.set_timer();
        } else if let Some(caller) = state.shutdown.take() {
            answer(caller, ());
        }
        Ok(())
    }
}

fn is_idle(link: &Link) -> bool {
    link.idle_time() >= if link.has_workers() { IDLE_WITH_WORKERS } else { IDLE_WITHOUT_WORKERS }
}

impl State {
    fn connect(&mut self, kind: Kind, order: Arc<Order>) -> Result<Link> {
        if self.is_shutting_down {
            return Err(Code::Unavailable.error("the model gateway has left, because the supervisor is stopping"));
        }
        if let Some(link) = self.links.get(&kind) {
            return Ok(link.clone());
        }
        let (link, running) = Link::start(order);
        self.tasks.pipe(&self.myself, running.map(|()| GatewayMsg::Ended));
        self.running += 1;
        self.links.insert(kind, link.clone());
        Ok(link)
    }

    fn set_timer(&mut self) {
        if !self.is_timer_set {
            self.is_timer_set = true;
            self.tasks.pipe(&self.myself, tokio::time::sleep(CHECK_INTERVAL).map(|()| GatewayMsg::CheckIdle));
        }
    }
}
