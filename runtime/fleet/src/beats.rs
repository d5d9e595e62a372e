//! The duty that announces this host every beat, and hears the others. An announcement expires after five beats.
//!
//! Beats are plain messages, so they go on while JetStream elects a leader. A copy in the bucket tells a newcomer of
//! the hosts that are silent.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lemon_omp_actors::fleet::Relayed;
use lemon_omp_present::format;
use lemon_omp_protocol::api::{HostState, Millis, Result, Slug};
use metrics::{describe_gauge, gauge};
use tokio::time::{Instant, MissedTickBehavior, timeout};

use crate::chunks::{self, Assembler};
use crate::errors::{nats_failed, subscription_ended};
use crate::roster::Announcement;
use crate::state::Fleet;

const TO_ALL: &str = "lemon.beats";
const BEATS_BETWEEN_COPIES: u32 = 30;

fn to_one(host: &Slug) -> String {
    format!("{TO_ALL}.{host}")
}

pub async fn exchange(fleet: Arc<Fleet>) -> Result<()> {
    fleet.until_joined().await;
    let for_all = fleet.nats.subscribe(TO_ALL).await.map_err(nats_failed)?;
    let for_this_host = fleet.nats.subscribe(to_one(&fleet.name)).await.map_err(nats_failed)?;
    let mut messages = stream::select(for_all, for_this_host);
    let mut assembler = Assembler::default();
    let mut clock = tokio::time::interval(fleet.beat);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut heartbeat = Heartbeat { fleet: &fleet, connected_since: Instant::now(), last_copy: None };
    loop {
        tokio::select! {
            // First, so that a daemon that has stood still does not take its own silence for the others'.
            biased;
            message = messages.next() => {
                let message = message.ok_or_else(subscription_ended)?;
                if let Some(json) = assembler.add(&message) {
                    receive(&fleet, &json).await;
                }
            }
            _ = clock.tick() => heartbeat.beat().await,
        }
    }
}

pub async fn announce_leaving(fleet: &Fleet) -> Result<()> {
    let mut announcement = own_announcement(fleet);
    announcement.host.state = HostState::Left;
    chunks::send(&fleet.nats, TO_ALL, None, &announcement).await?;
    fleet.store()?.put_announcement(announcement).await
}

struct Heartbeat<'a> {
    fleet: &'a Fleet,
    connected_since: Instant,
    last_copy: Option<StoredCopy>,
}

/// Of the announcement that is in the bucket.
struct StoredCopy {
    stored_at: Instant,
    epoch: String,
    state: HostState,
}

impl Heartbeat<'_> {
    async fn beat(&mut self) {
        let fleet = self.fleet;
        let announcement = own_announcement(fleet);
        // After a new connection, this host may have missed the events of all others.
        if let Some(since) = fleet.roster.hear(announcement.clone()) {
            report_missed(fleet, None, since);
        }
        send(fleet, TO_ALL, &announcement).await;

        if !fleet.is_connected() {
            self.connected_since = Instant::now();
        }
        for host in fleet.roster.expire(fleet.give_up, self.connected_since.elapsed()) {
            fleet.tell_subscribers(Relayed::Missed { host: Some(host), since: format::now() });
        }
        set_gauges(fleet);

        if !self.has_fresh_copy_of(&announcement)
            && let Err(error) = self.store_copy(announcement).await
        {
            tracing::debug!(%error, "the next beat will store this host's announcement");
        }
    }

    fn has_fresh_copy_of(&self, announcement: &Announcement) -> bool {
        let Some(copy) = &self.last_copy else { return false };
        copy.stored_at.elapsed() < self.fleet.beat * BEATS_BETWEEN_COPIES
            && copy.epoch == announcement.epoch
            && copy.state == announcement.host.state
    }

    async fn store_copy(&mut self, announcement: Announcement) -> Result<()> {
        let epoch = announcement.epoch.clone();
        let state = announcement.host.state;
        let store = self.fleet.store()?;
        timeout(self.fleet.beat / 2, store.put_announcement(announcement)).await.map_err(nats_failed)??;
        self.last_copy = Some(StoredCopy { stored_at: Instant::now(), epoch, state });
        Ok(())
    }
}

/// Making one also has the supervisor take in what the others have spent.
fn own_announcement(fleet: &Fleet) -> Announcement {
    let spent = fleet.host.exchange_spending(fleet.roster.spent_elsewhere(&fleet.name));
    Announcement {
        name: fleet.name.clone(),
        host: fleet.host.describe(),
        epoch: format!("{} {}", fleet.instance, fleet.connection_number()),
        beat_ms: fleet.beat.as_millis() as u64,
        spent,
    }
}

async fn receive(fleet: &Fleet, json: &[u8]) {
    let announcement: Announcement = match serde_json::from_slice(json) {
        Ok(announcement) => announcement,
        Err(error) => return tracing::debug!(%error, "a beat cannot be read"),
    };
    let name = announcement.name.clone();
    if name == fleet.name {
        if !announcement.epoch.starts_with(&*fleet.instance) {
            tracing::error!("another daemon has this host's name; stop one of the two");
        }
        return;
    }
    if let Some(since) = fleet.roster.hear(announcement) {
        report_missed(fleet, Some(name.clone()), since);
        // So that it need not wait a beat to know of this host.
        send(fleet, &to_one(&name), &own_announcement(fleet)).await;
    }
}

fn report_missed(fleet: &Fleet, host: Option<Slug>, last_heard: Millis) {
    // A connection can be dead for a while before anyone knows.
    let since = last_heard.saturating_sub(fleet.patience().as_millis() as Millis);
    fleet.tell_subscribers(Relayed::Missed { host, since });
}

/// A beat that is late is worth nothing, and the next one follows.
async fn send(fleet: &Fleet, subject: &str, announcement: &Announcement) {
    if !fleet.is_connected() {
        return;
    }
    let sent = timeout(fleet.beat, chunks::send(&fleet.nats, subject, None, announcement)).await;
    if let Err(error) = sent.map_err(nats_failed).flatten() {
        tracing::debug!(%error, "a beat was not sent");
    }
}

fn set_gauges(fleet: &Fleet) {
    describe_gauge!("lemon_omp_fleet_connected", "1 while this host is connected to NATS.");
    describe_gauge!("lemon_omp_fleet_queue_depth", "Tasks in the fleet's queue.");
    describe_gauge!("lemon_omp_fleet_hosts", "The hosts of the fleet by state, as this one sees them.");
    gauge!("lemon_omp_fleet_connected").set(u8::from(fleet.is_connected()));
    gauge!("lemon_omp_fleet_queue_depth").set(fleet.queue_depth() as f64);
    let hosts = fleet.roster.hosts();
    for state in HostState::WORDS {
        let count = hosts.iter().filter(|host| host.state.as_str() == *state).count();
        gauge!("lemon_omp_fleet_hosts", "state" => *state).set(count as f64);
    }
}
