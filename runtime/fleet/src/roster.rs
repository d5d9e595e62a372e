//! Who is in the fleet, as far as this host has heard. Silence is measured on the listener's own clock.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use lemon_omp_actors::fleet::Spent;
use lemon_omp_present::format;
use lemon_omp_protocol::api::{Host, HostState, Millis, Requirements, Slug};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::state::PATIENCE;
use crate::sync::{lock, until};

/// What a host says of itself in each beat.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Announcement {
    pub name: Slug,
    pub host: Host,
    /// Changes with each start and each new connection: events may have been lost in between.
    pub epoch: String,
    pub beat_ms: u64,
    pub spent: Spent,
}

struct Member {
    announcement: Announcement,
    heard_at: Instant,
    heard_at_ms: Millis,
    liveness: Liveness,
}

/// From better to worse.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Liveness {
    /// Also a host that has said that it leaves.
    Heard,
    Lost,
    GivenUp,
}

impl Member {
    fn new(announcement: Announcement, liveness: Liveness) -> Self {
        Self { announcement, heard_at: Instant::now(), heard_at_ms: format::now(), liveness }
    }

    fn host(&self) -> Host {
        let mut host = self.announcement.host.clone();
        if self.is_lost() {
            host.state = HostState::Unreachable;
        }
        host
    }

    fn is_lost(&self) -> bool {
        self.liveness >= Liveness::Lost
    }

    fn is_up(&self) -> bool {
        !self.is_lost() && self.announcement.host.state == HostState::Up
    }

    fn has_left(&self) -> bool {
        self.announcement.host.state == HostState::Left
    }

    /// A listener that is itself cut off gives up on nobody.
    fn liveness_now(&self, give_up: Duration, connected_for: Duration) -> Liveness {
        let silence = self.heard_at.elapsed();
        let patience = Duration::from_millis(self.announcement.beat_ms).saturating_mul(PATIENCE);
        if self.has_left() || silence <= patience {
            Liveness::Heard
        } else if silence.min(connected_for) <= patience.saturating_add(give_up) {
            Liveness::Lost
        } else {
            Liveness::GivenUp
        }
    }
}

#[derive(Default)]
pub struct Roster {
    members: Mutex<BTreeMap<Slug, Member>>,
    /// A host is new, lost or back.
    changes: Notify,
}

impl Roster {
    pub fn names(&self) -> Vec<Slug> {
        lock(&self.members).keys().cloned().collect()
    }

    pub fn hosts(&self) -> Vec<Host> {
        lock(&self.members).values().map(Member::host).collect()
    }

    pub fn host(&self, name: &Slug) -> Option<Host> {
        lock(&self.members).get(name).map(Member::host)
    }

    pub fn is_lost(&self, name: &Slug) -> bool {
        lock(&self.members).get(name).is_some_and(Member::is_lost)
    }

    pub fn is_given_up(&self, name: &Slug) -> bool {
        lock(&self.members).get(name).is_some_and(|member| member.liveness == Liveness::GivenUp)
    }

    pub fn has_left(&self, name: &Slug) -> bool {
        lock(&self.members).get(name).is_some_and(Member::has_left)
    }

    /// What every host but this one has spent.
    pub fn spent_elsewhere(&self, own_name: &Slug) -> Vec<Spent> {
        let members = lock(&self.members);
        let others = members.values().filter(|member| member.announcement.name != *own_name);
        let spent = |member: &Member| {
            let spent = &member.announcement.spent;
            if member.has_left() { spent.without_limit() } else { spent.clone() }
        };
        others.map(spent).collect()
    }

    pub async fn until_lost(&self, name: &Slug) {
        until(&self.changes, || self.is_lost(name)).await;
    }

    pub async fn until_all_are_heard(&self) {
        let are_all_heard = || {
            let members = lock(&self.members);
            !members.is_empty() && !members.values().any(Member::is_lost)
        };
        until(&self.changes, are_all_heard).await;
    }

    /// The host that fits and has the most free slots. It counts as one fuller until its next beat.
    pub fn reserve_emptiest(&self, needs: &Requirements, except: &[Slug]) -> Option<Slug> {
        let mut members = lock(&self.members);
        let candidates = members.values_mut().filter(|member| {
            member.is_up() && needs.are_met_by(&member.announcement.host) && !except.contains(&member.announcement.name)
        });
        let chosen = candidates.max_by_key(|member| (member.announcement.host.free_slots(), member.heard_at))?;
        chosen.announcement.host.open += 1;
        Some(chosen.announcement.name.clone())
    }

    /// Takes in a beat. If the host is new or back, returns since when its events may have been missed.
    pub fn hear(&self, announcement: Announcement) -> Option<Millis> {
        let epoch = announcement.epoch.clone();
        let member = Member::new(announcement, Liveness::Heard);
        let now = member.heard_at_ms;
        let before = lock(&self.members).insert(member.announcement.name.clone(), member);
        let missed_since = match before {
            Some(known) if !known.is_lost() && known.announcement.epoch == epoch => return None,
            Some(known) => known.heard_at_ms,
            None => now,
        };
        self.changes.notify_waiters();
        Some(missed_since)
    }

    /// Takes in a copy from the bucket, which says nothing of whether its host lives.
    pub fn add_stored(&self, announcement: Announcement) {
        let has_left = announcement.host.state == HostState::Left;
        let liveness = if has_left { Liveness::Heard } else { Liveness::Lost };
        let mut members = lock(&self.members);
        if members.get(&announcement.name).is_none_or(|known| known.liveness > liveness) {
            members.insert(announcement.name.clone(), Member::new(announcement, liveness));
        }
    }

    pub fn remove(&self, name: &Slug) {
        lock(&self.members).remove(name);
    }

    /// Returns the hosts that are newly lost or given up.
    pub fn expire(&self, give_up: Duration, connected_for: Duration) -> Vec<Slug> {
        let mut expired = Vec::new();
        for (name, member) in lock(&self.members).iter_mut() {
            let liveness = member.liveness_now(give_up, connected_for);
            if liveness > member.liveness {
                tracing::warn!(host = %name, silent = ?member.heard_at.elapsed(), "a host of the fleet is silent");
                member.liveness = liveness;
                expired.push(name.clone());
            }
        }
        if !expired.is_empty() {
            self.changes.notify_waiters();
        }
        expired
    }
}
