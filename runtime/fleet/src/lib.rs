//! Many daemons as one, on NATS. Each duty below is a loop that is started again when it fails, and none holds a
//! rule about sessions: an operation is carried to a host, and run there by the one dispatcher.

mod calls;
mod connect;
mod events;
mod front;
mod locate;
mod parcel;
mod place;
mod queue;
mod records;
mod roster;
mod span;
mod store;

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use calls::Ask;
use futures_util::FutureExt;
use lemon_omp_actors::relay::Relayed;
use lemon_omp_actors::{Handle, Supervisor, ids};
use lemon_omp_protocol::api::{Code, Error, Name, Result, SessionId, Slug};
use records::Records;
use roster::Roster;
use store::Store;
use tokio::sync::{Notify, broadcast, watch};
use tokio::task::JoinSet;

use lemon_omp_protocol::api::failure;
use lemon_omp_settings as settings;

/// After this many beats of silence a host, a call or a delivery is taken for lost.
const PATIENCE: u32 = 5;
const EVENT_BACKLOG: usize = 1024;

pub struct Fleet {
    name: Slug,
    /// Tells this daemon from earlier ones of the same name.
    life: Name,
    beat: Duration,
    give_up: Duration,
    supervisor: Arc<Supervisor>,
    /// For this host alone.
    operator: Handle,
    nats: async_nats::Client,
    /// Until it has joined, why it has not.
    store: watch::Sender<Result<Arc<Store>>>,
    roster: watch::Sender<Roster>,
    records: watch::Sender<Records>,
    /// Tasks that may be this host's, and are not in its ledger yet.
    claiming: watch::Sender<BTreeSet<SessionId>>,
    relayed: broadcast::Sender<Relayed>,
    new_listener: Notify,
    freed_slot: Notify,
}

/// A connection that has been checked before the supervisor starts, so that a bad setting starts no queued task.
pub struct Applicant {
    name: Slug,
    nats: async_nats::Client,
    beat: Duration,
    give_up: Duration,
}

pub struct Membership {
    fleet: Arc<Fleet>,
    duties: JoinSet<()>,
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Code::HostUnreachable.error(format!("NATS failed: {cause}")).hint("`lemon-omp hosts` shows the fleet")
}

impl Applicant {
    pub async fn connect(settings: &settings::Fleet, name: Option<Slug>) -> Result<Option<Self>> {
        let Some(servers) = &settings.servers else { return Ok(None) };
        let name = name.ok_or_else(|| failure("a host of a fleet needs a name").hint("give it --host-name NAME"))?;
        let nats = connect::connect(servers, settings, &name).await?;
        if nats.connection_state() == State::Connected {
            calls::check_name_is_free(&nats, &name, settings.beat).await?;
        }
        Ok(Some(Self { name, nats, beat: settings.beat, give_up: settings.give_up }))
    }

    /// With NATS out of reach the daemon serves its own host, and joins later.
    pub async fn join(self, supervisor: Arc<Supervisor>) -> Result<Membership> {
        let fleet = Arc::new(Fleet {
            name: self.name,
            life: ids::named("life", 8)?,
            beat: self.beat,
            give_up: self.give_up,
            operator: supervisor.operator(),
            supervisor,
            nats: self.nats,
            store: watch::Sender::new(Err(unavailable("this host has not joined its fleet yet"))),
            roster: watch::Sender::default(),
            records: watch::Sender::default(),
            claiming: watch::Sender::default(),
            relayed: broadcast::Sender::new(EVENT_BACKLOG),
            new_listener: Notify::new(),
            freed_slot: Notify::new(),
        });
        let mut duties = JoinSet::new();
        duties.spawn(fleet.clone().keep("joining", records::mirror));
        duties.spawn(fleet.clone().keep_once_joined("answering", calls::serve));
        duties.spawn(fleet.clone().keep_once_joined("announcing", roster::announce));
        duties.spawn(fleet.clone().keep_once_joined("recording", records::write));
        duties.spawn(fleet.clone().keep_once_joined("publishing", events::publish));
        duties.spawn(fleet.clone().keep_once_joined("listening", events::listen));
        duties.spawn(fleet.clone().keep_once_joined("pulling", queue::pull));
        if fleet.is_connected() {
            let _ = tokio::time::timeout(fleet.patience(), fleet.store.subscribe().wait_for(Result::is_ok)).await;
            let _ = tokio::time::timeout(fleet.beat, fleet.roster.subscribe().wait_for(Roster::has_heard_all)).await;
        }
        Ok(Membership { fleet, duties })
    }
}

impl Membership {
    pub fn operator(&self) -> Handle {
        self.fleet.operator.through(self.fleet.clone())
    }

    /// Once the supervisor has stopped. What is not said in time, the others learn from the silence.
    pub async fn leave(mut self) {
        let fleet = &self.fleet;
        let mut records = fleet.records.subscribe();
        let recorded = records.wait_for(|records| records.of(&fleet.name).next().is_none());
        if fleet.store().is_ok() {
            let _ = tokio::time::timeout(fleet.beat, recorded).await;
            self.duties.shutdown().await;
            let _ = tokio::time::timeout(fleet.beat, roster::leave(fleet)).await;
        }
    }
}

impl Fleet {
    fn patience(&self) -> Duration {
        self.beat * PATIENCE
    }

    fn is_connected(&self) -> bool {
        self.nats.connection_state() == State::Connected
    }

    /// Refused while cut off: the library would hold a message back, and send it long after its caller has left.
    fn store(&self) -> Result<Arc<Store>> {
        if self.is_connected() {
            self.store.borrow().clone()
        } else {
            Err(unavailable("this host is not connected to it"))
        }
    }

    async fn keep<F: Future<Output = Result<()>>>(self: Arc<Self>, doing: &'static str, duty: fn(Arc<Self>) -> F) {
        let mut last = None;
        loop {
            let ended = AssertUnwindSafe(duty(self.clone())).catch_unwind().await;
            let Err(error) = ended.unwrap_or_else(|_| Err(failure("it crashed"))) else { continue };
            if last.replace(error.clone()).as_ref() != Some(&error) {
                tracing::warn!(doing, %error, "the fleet is not served for now");
            }
            self.store.send_if_modified(|store| store.as_mut().err().map(|why| *why = error).is_some());
            tokio::time::sleep(self.beat / 2).await;
        }
    }

    async fn keep_once_joined<F: Future<Output = Result<()>>>(
        self: Arc<Self>,
        doing: &'static str,
        duty: fn(Arc<Self>) -> F,
    ) {
        let _ = self.store.subscribe().wait_for(Result::is_ok).await;
        self.keep(doing, duty).await;
    }
}
