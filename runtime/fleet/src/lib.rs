//! Many daemons as one, on NATS.
//!
//! Nothing here holds a rule about sessions: `router` carries an operation to a host, and that host's one dispatcher
//! runs it. The work in the background is a set of `duties`, which the supervisor's root keeps running.

mod aggregate;
mod answers;
mod beats;
mod chunks;
mod claims;
mod connect;
mod duties;
mod errors;
mod events;
mod locate;
mod mirror;
mod placement;
mod pull;
mod queue;
mod recorder;
mod records;
mod requests;
mod roster;
mod router;
mod sessions;
mod state;
mod store;
mod sync;
mod task_placement;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use lemon_omp_actors::fleet::LocalHost;
use lemon_omp_actors::{Handle, Supervisor};
use lemon_omp_protocol::api::{Result, Slug, failure};
use lemon_omp_settings as settings;
use state::Fleet;
use sync::wait_at_most;

/// A connection to NATS. It is opened before the supervisor starts, so that a bad setting starts no queued task.
pub struct FleetConnection {
    name: Slug,
    nats: async_nats::Client,
    beat: Duration,
    give_up: Duration,
}

impl FleetConnection {
    /// `None` if the settings name no server.
    pub async fn open(settings: &settings::FleetSettings, name: Option<Slug>) -> Result<Option<Self>> {
        let Some(fleet) = Self::connect(settings, name).await? else { return Ok(None) };
        if fleet.nats.connection_state() == State::Connected {
            requests::check_name_is_free(&fleet.nats, &fleet.name, fleet.beat).await?;
        }
        Ok(Some(fleet))
    }

    /// For a daemon that is about to restart, and so still holds its own name.
    pub async fn try_settings(settings: &settings::FleetSettings, name: Option<Slug>) -> Result<()> {
        Self::connect(settings, name).await.map(drop)
    }

    async fn connect(settings: &settings::FleetSettings, name: Option<Slug>) -> Result<Option<Self>> {
        let Some(servers) = &settings.servers else { return Ok(None) };
        let name = name.ok_or_else(|| failure("a host of a fleet needs a name").hint("give it --host-name NAME"))?;
        let nats = connect::connect(servers, settings, &name).await?;
        Ok(Some(Self { name, nats, beat: settings.beat, give_up: settings.give_up }))
    }

    /// Returns the operator of the whole fleet. The host leaves the fleet as a step of the supervisor's shutdown.
    ///
    /// With NATS out of reach the daemon serves its own host, and joins later.
    pub async fn join(self, supervisor: &Supervisor) -> Result<Handle> {
        let fleet = Arc::new(Fleet::new(self, LocalHost::of(supervisor))?);
        duties::start(&fleet);
        // So that the first call already knows the fleet.
        if fleet.is_connected() {
            wait_at_most(fleet.patience(), "the fleet's records", fleet.until_joined()).await;
            wait_at_most(fleet.beat, "a beat of every host", fleet.roster.until_all_are_heard()).await;
        }
        Ok(fleet.host.with_relay(fleet.clone()))
    }
}
