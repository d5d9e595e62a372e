//! Who is in the fleet. Each host announces itself every beat, and the announcement expires after five.
//!
//! Beats are plain messages, so they go on while JetStream elects a leader. A copy in the bucket tells a newcomer of
//! the hosts that are silent. Silence is measured on the listener's own clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use lemon_omp_actors::Spent;
use lemon_omp_actors::relay::Relayed;
use lemon_omp_protocol::api::{Host, HostState, Millis, Requirements, Result, Slug};
use metrics::gauge;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, MissedTickBehavior};

use super::parcel::{self, Assembler};
use super::store::{encode, host_key};
use super::{Fleet, PATIENCE, unavailable};
use lemon_omp_present::format;

const BEATS: &str = "lemon.beats";
const BEATS_BETWEEN_COPIES: u32 = 30;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Announcement {
    name: Slug,
    host: Host,
    /// Changes with each start and each new connection: events may have been lost in between.
    epoch: String,
    beat_ms: u64,
    spent: Spent,
}

struct Member {
    said: Announcement,
    heard: Instant,
    heard_ms: Millis,
    silence: Silence,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Silence {
    None,
    Lost,
    GivenUp,
}

/// Its watchers are woken only when a host is lost or back.
#[derive(Default)]
pub struct Roster(BTreeMap<Slug, Member>);

impl Member {
    fn host(&self) -> Host {
        let state = if self.silence == Silence::None { self.said.host.state } else { HostState::Unreachable };
        Host { state, ..self.said.host.clone() }
    }
}

impl Roster {
    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.0.values().map(Member::host)
    }

    pub fn is_lost(&self, name: &Slug) -> bool {
        self.0.get(name).is_some_and(|member| member.silence > Silence::None)
    }

    pub fn is_given_up(&self, name: &Slug) -> bool {
        self.0.get(name).is_some_and(|member| member.silence == Silence::GivenUp)
    }

    pub fn has_left(&self, name: &Slug) -> bool {
        self.0.get(name).is_some_and(|member| member.said.host.state == HostState::Left)
    }

    pub fn is_out(&self, name: &Slug) -> bool {
        self.is_lost(name) || self.has_left(name)
    }

    pub fn has_heard_all(&self) -> bool {
        !self.0.is_empty() && self.0.values().all(|member| member.silence == Silence::None)
    }

    /// The host with the most free slots, which counts as one fuller until it speaks again.
    pub fn choose(&mut self, needs: &Requirements, tried: &[Slug]) -> Option<Slug> {
        let fit = self
            .0
            .values_mut()
            .filter(|member| !tried.contains(&member.said.name) && needs.are_met_by(&member.said.host));
        let up = fit.filter(|member| member.silence == Silence::None && member.said.host.state == HostState::Up);
        let chosen = up.max_by_key(|member| (member.said.host.free_slots(), member.heard))?;
        chosen.said.host.open += 1;
        Some(chosen.said.name.clone())
    }

    /// From the bucket. A copy says nothing of whether its host lives.
    pub fn recall(&mut self, key: &str, copy: Option<Announcement>) {
        let Some(said) = copy else { return self.0.retain(|name, _| host_key(name) != key) };
        let silence = if said.host.state == HostState::Left { Silence::None } else { Silence::Lost };
        if self.0.get(&said.name).is_none_or(|known| known.silence > silence) {
            self.0.insert(said.name.clone(), Member { said, heard: Instant::now(), heard_ms: format::now(), silence });
        }
    }

    /// Where it is new or back, since when its events may have been missed.
    fn hear(&mut self, said: Announcement) -> Option<Millis> {
        let (epoch, now) = (said.epoch.clone(), format::now());
        let member = Member { said, heard: Instant::now(), heard_ms: now, silence: Silence::None };
        match self.0.insert(member.said.name.clone(), member) {
            Some(known) if known.silence == Silence::None && known.said.epoch == epoch => None,
            known => Some(known.map_or(now, |known| known.heard_ms)),
        }
    }

    /// A host that is itself cut off gives up on nobody.
    fn expire(&mut self, give_up: Duration, connected_for: Duration) -> Vec<Slug> {
        let mut changed = Vec::new();
        for member in self.0.values_mut().filter(|member| member.said.host.state != HostState::Left) {
            let (silent, expiry) =
                (member.heard.elapsed(), Duration::from_millis(member.said.beat_ms).saturating_mul(PATIENCE));
            let silence = match () {
                () if silent.min(connected_for) > expiry.saturating_add(give_up) => Silence::GivenUp,
                () if silent > expiry => Silence::Lost,
                () => Silence::None,
            };
            if silence > member.silence {
                tracing::warn!(host = %member.said.name, ?silent, "a host of the fleet is silent");
                member.silence = silence;
                changed.push(member.said.name.clone());
            }
        }
        changed
    }
}

impl Fleet {
    pub(super) fn others(&self) -> Vec<Slug> {
        self.roster.borrow().0.keys().filter(|name| **name != self.name).cloned().collect()
    }

    fn announcement(&self) -> Announcement {
        let elsewhere = self
            .roster
            .borrow()
            .0
            .values()
            .filter(|member| member.said.name != self.name)
            .map(|member| match member.said.host.state {
                HostState::Left => member.said.spent.without_limit(),
                _ => member.said.spent.clone(),
            })
            .collect();
        Announcement {
            name: self.name.clone(),
            host: self.operator.host(),
            epoch: format!("{} {}", self.life, self.nats.statistics().connects.load(Ordering::Relaxed)),
            beat_ms: self.beat.as_millis() as u64,
            spent: self.supervisor.share_spending(elsewhere),
        }
    }

    /// Returns whether the host is new or back.
    fn hear(&self, said: Announcement) -> bool {
        let (other, mut missed) = (Some(said.name.clone()).filter(|name| *name != self.name), None);
        self.roster.send_if_modified(|roster| {
            missed = roster.hear(said);
            missed.is_some()
        });
        // A connection can be dead for a while before anyone knows.
        let since = missed.map(|heard| heard.saturating_sub(self.patience().as_millis() as Millis));
        since.map(|since| _ = self.relayed.send(Relayed::Missed(other, since))).is_some()
    }

    fn set_gauges(&self) {
        let is_connected = self.is_connected();
        metrics::describe_gauge!("lemon_omp_fleet_connected", "1 while this host is connected to NATS.");
        metrics::describe_gauge!("lemon_omp_fleet_queue_depth", "Tasks in the fleet's queue.");
        metrics::describe_gauge!("lemon_omp_fleet_hosts", "The hosts of the fleet by state, as this one sees them.");
        gauge!("lemon_omp_fleet_connected").set(u8::from(is_connected));
        gauge!("lemon_omp_fleet_queue_depth").set(self.records.borrow().unclaimed().count() as f64);
        let states: Vec<_> = self.roster.borrow().hosts().map(|host| host.state.as_str()).collect();
        for word in HostState::WORDS {
            gauge!("lemon_omp_fleet_hosts", "state" => *word)
                .set(states.iter().filter(|state| *state == word).count() as f64);
        }
    }

    async fn store_copy(&self, mut said: Announcement) -> Result<()> {
        if encode(&said)?.len() > parcel::part_bytes(&self.nats) / 2 {
            said.spent = said.spent.without_owners();
        }
        self.store()?.put(host_key(&self.name), &said).await.map(drop)
    }
}

pub async fn announce(fleet: Arc<Fleet>) -> Result<()> {
    let subscribe = async |subject: String| fleet.nats.subscribe(subject).await.map_err(unavailable);
    let mut beats =
        stream::select(subscribe(BEATS.to_owned()).await?, subscribe(format!("{BEATS}.{}", fleet.name)).await?);
    let (mut clock, mut assembler) = (tokio::time::interval(fleet.beat), Assembler::default());
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let tell = async |subject: &str, said: &Announcement| {
        if fleet.is_connected() {
            let _ = tokio::time::timeout(fleet.beat, parcel::send(&fleet.nats, subject, None, said)).await;
        }
    };
    let (mut connected_since, mut copied) = (Instant::now(), None::<(Instant, Announcement)>);
    loop {
        tokio::select! {
            // First, so that a daemon that has stood still does not take its own silence for the others'.
            biased;
            message = beats.next() => {
                let message = message.ok_or_else(|| unavailable("the subscription has ended"))?;
                let said = assembler.take(&message).and_then(|bytes| serde_json::from_slice::<Announcement>(&bytes).ok());
                match said {
                    Some(said) if said.name == fleet.name && !said.epoch.starts_with(&*fleet.life) => {
                        tracing::error!("another daemon has this host's name; stop one of the two");
                    }
                    Some(said) if said.name != fleet.name && fleet.hear(said.clone()) => {
                        tell(&format!("{BEATS}.{}", said.name), &fleet.announcement()).await;
                    }
                    _ => {}
                }
            }
            _ = clock.tick() => {
                let said = fleet.announcement();
                fleet.hear(said.clone());
                tell(BEATS, &said).await;
                if !fleet.is_connected() {
                    connected_since = Instant::now();
                }
                fleet.roster.send_if_modified(|roster| {
                    let lost = roster.expire(fleet.give_up, connected_since.elapsed());
                    lost.iter().for_each(|host| _ = fleet.relayed.send(Relayed::Missed(Some(host.clone()), format::now())));
                    !lost.is_empty()
                });
                fleet.set_gauges();
                let is_fresh = |(at, copy): &(Instant, Announcement)| {
                    at.elapsed() < fleet.beat * BEATS_BETWEEN_COPIES && (&copy.epoch, copy.host.state) == (&said.epoch, said.host.state)
                };
                if !copied.as_ref().is_some_and(is_fresh)
                    && let Ok(Ok(())) = tokio::time::timeout(fleet.beat / 2, fleet.store_copy(said.clone())).await
                {
                    copied = Some((Instant::now(), said));
                }
            }
        }
    }
}

pub async fn leave(fleet: &Fleet) -> Result<()> {
    let mut said = fleet.announcement();
    said.host.state = HostState::Left;
    parcel::send(&fleet.nats, BEATS, None, &said).await?;
    fleet.store_copy(said).await
}
