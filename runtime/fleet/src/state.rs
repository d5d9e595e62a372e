//! What this host knows of its fleet, which the duties and the calls share.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::connection::State;
use lemon_omp_actors::fleet::{LocalHost, Relayed, end_task};
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::{ExitReason, Name, Result, Slug, Snapshot};
use tokio::sync::{Notify, broadcast, watch};

use crate::FleetConnection;
use crate::claims::Claims;
use crate::errors::{nats_failed, not_connected};
use crate::mirror::Tombstones;
use crate::records::Records;
use crate::roster::Roster;
use crate::store::Store;
use crate::sync::until_value;

/// After this many beats of silence a host, a call or a delivery is taken for lost.
pub const PATIENCE: u32 = 5;
const EVENT_BACKLOG: usize = 1024;

pub struct Fleet {
    pub name: Slug,
    /// Tells this daemon from earlier ones of the same name.
    pub instance: Name,
    pub beat: Duration,
    pub give_up: Duration,
    pub host: LocalHost,
    pub nats: async_nats::Client,

    /// Written by the mirror alone. Until this host has joined, it says why it has not.
    pub joined: watch::Sender<Result<Arc<Store>>>,
    /// Written by the mirror alone.
    pub records: watch::Sender<Records>,
    pub tombstones: Tombstones,
    pub roster: Roster,
    pub claims: Claims,

    /// To this host's subscribers, from the other hosts.
    pub relayed: broadcast::Sender<Relayed>,
    pub new_subscriber: Notify,
    pub freed_slot: Notify,
    /// Set as this host leaves. Each duty subscribes for as long as it runs.
    pub is_leaving: watch::Sender<bool>,
}

impl Fleet {
    pub fn new(connection: FleetConnection, host: LocalHost) -> Result<Self> {
        let FleetConnection { name, nats, beat, give_up } = connection;
        Ok(Self {
            name,
            instance: ids::named("life", 8)?,
            beat,
            give_up,
            host,
            nats,
            joined: watch::Sender::new(Err(nats_failed("this host has not joined its fleet yet"))),
            records: watch::Sender::default(),
            tombstones: Tombstones::default(),
            roster: Roster::default(),
            claims: Claims::default(),
            relayed: broadcast::Sender::new(EVENT_BACKLOG),
            new_subscriber: Notify::new(),
            freed_slot: Notify::new(),
            is_leaving: watch::Sender::new(false),
        })
    }

    pub fn patience(&self) -> Duration {
        self.beat * PATIENCE
    }

    pub fn is_connected(&self) -> bool {
        self.nats.connection_state() == State::Connected
    }

    /// Rises with each new connection to NATS.
    pub fn connection_number(&self) -> u64 {
        self.nats.statistics().connects.load(Ordering::Relaxed)
    }

    pub fn has_joined(&self) -> bool {
        self.joined.borrow().is_ok()
    }

    pub async fn until_joined(&self) {
        until_value(&self.joined, Result::is_ok).await;
    }

    /// Refused while cut off: the library would hold a message back, and send it long after its caller has left.
    pub fn store(&self) -> Result<Arc<Store>> {
        if !self.is_connected() {
            return Err(not_connected());
        }
        self.joined.borrow().clone()
    }

    pub fn other_hosts(&self) -> Vec<Slug> {
        let mut names = self.roster.names();
        names.retain(|name| *name != self.name);
        names
    }

    pub fn queue_depth(&self) -> usize {
        self.records.borrow().unclaimed().count()
    }

    /// What to report of a session that has no host yet, or whose host does not answer.
    pub fn last_known(&self, recorded: &Arc<Snapshot>) -> Arc<Snapshot> {
        let Some(host) = &recorded.host else { return recorded.clone() };
        let session = Snapshot { unreachable: true, ..Snapshot::clone(recorded) };
        if !self.roster.is_given_up(host) {
            return Arc::new(session);
        }
        let error = format!("its host {host} is lost, and it is not run again (outcome unknown)");
        let ended = end_task(session, ExitReason::Stopped, Some(error));
        // Not newer than the record, so that the host's own account wins if it returns.
        Arc::new(Snapshot { updated_at: recorded.updated_at, ..ended })
    }
}
