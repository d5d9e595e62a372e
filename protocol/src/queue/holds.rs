//! Which queued tasks may run, while a provider or omp is failing or the queue is paused.
//!
//! A task's fault opens a hold. When that is due, one task tries, and its first answer lifts the hold. A task that
//! then fails again is a suspect: it waits alone, and is given up after a few more tries.

use std::collections::{BTreeMap, BTreeSet};

use super::Fault;
use crate::api::{Hold, HoldCause, Millis, SessionId};
use crate::text::Untrusted;

const FIRST_WAIT_MS: Millis = 5000;
const LONGEST_WAIT_MS: Millis = 15 * 60 * 1000;
/// How often a task may fail alone.
const LONE_FAULTS: u32 = 3;

/// What the holds know of a session that nobody attends.
#[derive(Clone, Debug)]
pub struct Runner {
    pub id: SessionId,
    /// Its owner's. Owners may have keys of their own, so each namespace is held by its own faults.
    pub namespace: String,
    /// Unknown until omp has started, unless its model was given in full.
    pub provider: Option<String>,
    /// Its model as it was given, if it was.
    pub selector: Option<String>,
    /// That of a fallback model that it has not moved to.
    pub fallback_provider: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Consequence {
    /// People are to be told.
    Opened(Hold),
    Waits,
    /// The fault is its own, so it fails.
    GivenUp,
}

#[derive(Debug, Default)]
pub struct Holds {
    /// By provider, with the time that each began. `None` is for all.
    pauses: BTreeMap<Option<String>, Millis>,
    shared: BTreeMap<Lane, SharedHold>,
    /// The tasks that have had no answer since their last fault.
    failing: BTreeMap<SessionId, Failing>,
}

/// The tasks that one fault stops.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    All,
    Provider { namespace: String, name: String },
}

#[derive(Debug)]
struct SharedHold {
    fault: Fault,
    since: Millis,
    until: Millis,
    failed_tries: u32,
    /// The one task that is trying.
    scout: Option<SessionId>,
    /// Selectors that have turned out to mean this provider. `None` is omp's default model.
    selectors: BTreeSet<Option<String>>,
}

#[derive(Debug)]
struct Failing {
    lane: Lane,
    faults: u32,
    /// Another task of the lane has been answered since its first fault.
    is_suspect: bool,
    lone_faults: u32,
    /// It holds this task alone.
    own_hold: Option<Hold>,
}

impl Lane {
    fn of(runner: &Runner, fault: &Fault) -> Self {
        match &runner.provider {
            Some(name) if fault.cause != HoldCause::Omp => Self::provider(runner, name),
            _ => Self::All,
        }
    }

    fn provider(runner: &Runner, name: &str) -> Self {
        Self::Provider { namespace: runner.namespace.clone(), name: name.to_owned() }
    }

    /// Whether an answer to this task shows that the lane works.
    fn is_proved_by(&self, runner: &Runner) -> bool {
        match self {
            Self::All => true,
            Self::Provider { namespace, name } => {
                *namespace == runner.namespace && runner.provider.as_ref() == Some(name)
            }
        }
    }

    fn hold(&self, fault: &Fault, since: Millis, until: Option<Millis>) -> Hold {
        let (owner, provider) = match self {
            Self::All => (None, None),
            Self::Provider { namespace, name } => (Some(namespace.clone()), Some(Untrusted::new(name))),
        };
        Hold { cause: fault.cause, provider, owner, error: Some(fault.error.clone()), since, until, host: None }
    }
}

impl SharedHold {
    fn shown(&self, lane: &Lane) -> Hold {
        lane.hold(&self.fault, self.since, self.scout.is_none().then_some(self.until))
    }

    fn is_due(&self, now: Millis) -> bool {
        self.scout.is_none() && self.until <= now
    }
}

/// Reading.
impl Holds {
    pub fn is_empty(&self) -> bool {
        self.pauses.is_empty() && self.shared.is_empty() && self.failing.is_empty()
    }

    /// Without those that hold a single task.
    pub fn list(&self) -> Vec<Hold> {
        let pauses = self.pauses.iter().map(|(provider, since)| pause(provider.as_deref(), *since));
        pauses.chain(self.shared.iter().map(|(lane, hold)| hold.shown(lane))).collect()
    }

    /// Why this task may not start now.
    pub fn on_start_of(&self, runner: &Runner, now: Millis) -> Option<Hold> {
        let shared = || self.covering(runner).find(|(_, hold)| !hold.is_due(now)).map(|(lane, hold)| hold.shown(lane));
        let own = || self.failing.get(&runner.id)?.own_hold.clone().filter(|hold| hold.until > Some(now));
        self.pause_of(runner).or_else(shared).or_else(own)
    }

    /// Why this task, which has a slot, is to be parked.
    pub fn on_run_of(&self, runner: &Runner) -> Option<Hold> {
        let mut shared = self.covering(runner).filter(|(_, hold)| hold.scout.as_ref() != Some(&runner.id));
        self.pause_of(runner).or_else(|| shared.next().map(|(lane, hold)| hold.shown(lane)))
    }

    /// While a hold lasts, the task with the fewest goes first. So one that fails by itself is not the only one to try.
    pub fn faults_of(&self, runner: &Runner) -> u32 {
        let is_held = self.covering(runner).next().is_some();
        self.failing.get(&runner.id).filter(|_| is_held).map_or(0, |failing| failing.faults)
    }

    /// A task whose provider is not known yet might use the one that is paused.
    fn pause_of(&self, runner: &Runner) -> Option<Hold> {
        let applies =
            |paused: &Option<String>| paused.is_none() || runner.provider.is_none() || *paused == runner.provider;
        let (provider, since) = self.pauses.iter().find(|(provider, _)| applies(provider))?;
        Some(pause(provider.as_deref(), *since))
    }

    fn covering(&self, runner: &Runner) -> impl Iterator<Item = (&Lane, &SharedHold)> {
        self.shared.iter().filter(move |(lane, hold)| self.covers(lane, hold, runner))
    }

    fn covers(&self, lane: &Lane, hold: &SharedHold, runner: &Runner) -> bool {
        let Lane::Provider { namespace, name } = lane else { return true };
        let uses_provider = match &runner.provider {
            Some(provider) => provider == name,
            None => hold.selectors.contains(&runner.selector),
        };
        let is_open = |provider: &String| !self.shared.contains_key(&Lane::provider(runner, provider));
        // A task that has failed here had its chance to fall back, and could not.
        let has_failed_here = self.failing.get(&runner.id).is_some_and(|failing| failing.lane == *lane);
        let can_fall_back = !has_failed_here && runner.fallback_provider.as_ref().is_some_and(is_open);
        *namespace == runner.namespace && uses_provider && !can_fall_back
    }
}

/// Changing.
impl Holds {
    pub fn pause(&mut self, provider: Option<String>, since: Millis) {
        self.pauses.entry(provider).or_insert(since);
    }

    /// Lifts the pauses and the holds of one provider, or all.
    pub fn unpause(&mut self, provider: Option<&str>) {
        let stays = |lane: &Lane| match lane {
            Lane::All => provider.is_some(),
            Lane::Provider { name, .. } => provider.is_some_and(|provider| provider != name),
        };
        self.pauses.retain(|paused, _| provider.is_some() && paused.as_deref() != provider);
        self.shared.retain(|lane, _| stays(lane));
        for failing in self.failing.values_mut().filter(|failing| !stays(&failing.lane)) {
            failing.own_hold = None;
        }
    }

    /// It has been given a slot, so it is the one to try for each hold that covers it.
    pub fn started(&mut self, runner: &Runner) {
        let lanes: Vec<_> = self.covering(runner).map(|(lane, _)| lane.clone()).collect();
        for (_, hold) in self.shared.iter_mut().filter(|(lane, _)| lanes.contains(lane)) {
            hold.scout = Some(runner.id.clone());
        }
    }

    /// The model has answered it.
    pub fn answered(&mut self, runner: &Runner) {
        self.failing.remove(&runner.id);
        // The answer to any other task may have been asked for before the fault.
        self.shared.retain(|lane, hold| hold.scout.as_ref() != Some(&runner.id) || !lane.is_proved_by(runner));
        for hold in self.shared.values_mut().filter(|hold| hold.scout.as_ref() == Some(&runner.id)) {
            hold.scout = None;
            hold.selectors.remove(&runner.selector);
        }
        for failing in self.failing.values_mut() {
            failing.is_suspect |= failing.lane.is_proved_by(runner) && !self.shared.contains_key(&failing.lane);
        }
    }

    pub fn failed(&mut self, runner: &Runner, fault: Fault, now: Millis) -> Consequence {
        let lane = Lane::of(runner, &fault);
        let fresh = Failing { lane: lane.clone(), faults: 0, is_suspect: false, lone_faults: 0, own_hold: None };
        let failing = self.failing.entry(runner.id.clone()).or_insert(fresh);
        if failing.lane != lane {
            failing.lane = lane.clone();
            failing.is_suspect = false;
        }
        failing.faults += 1;
        if !failing.is_suspect || self.shared.contains_key(&lane) {
            return self.hold_lane(lane, runner, fault, now);
        }
        // A limit may be one model's, and it passes.
        if failing.lone_faults + 1 >= LONE_FAULTS && fault.cause != HoldCause::Limit {
            return Consequence::GivenUp;
        }
        failing.own_hold = Some(lane.hold(&fault, now, Some(next_try(&fault, failing.lone_faults, now))));
        failing.lone_faults += 1;
        Consequence::Waits
    }

    fn hold_lane(&mut self, lane: Lane, runner: &Runner, fault: Fault, now: Millis) -> Consequence {
        let Some(hold) = self.shared.get_mut(&lane) else {
            let until = next_try(&fault, 0, now);
            let selectors = BTreeSet::from([runner.selector.clone()]);
            let hold = SharedHold { fault, since: now, until, failed_tries: 0, scout: None, selectors };
            let shown = hold.shown(&lane);
            self.shared.insert(lane, hold);
            return Consequence::Opened(shown);
        };
        hold.selectors.insert(runner.selector.clone());
        if hold.scout.as_ref() == Some(&runner.id) {
            hold.scout = None;
            hold.failed_tries += 1;
            hold.until = next_try(&fault, hold.failed_tries, now);
        } else {
            hold.until = hold.until.max(fault.retry_at.unwrap_or_default());
        }
        hold.fault = fault;
        Consequence::Waits
    }

    /// Forgets what only concerned tasks that are in neither list, and lets another try where the one that did has
    /// given up its slot.
    pub fn tidy(&mut self, running: &[Runner], waiting: &[Runner], now: Millis) {
        let all = || running.iter().chain(waiting);
        let ids: BTreeSet<_> = all().map(|runner| &runner.id).collect();
        self.failing.retain(|id, _| ids.contains(id));
        for hold in self.shared.values_mut() {
            hold.scout.take_if(|scout| !running.iter().any(|runner| runner.id == *scout));
        }
        let needed: BTreeSet<_> =
            all().flat_map(|runner| self.covering(runner)).map(|(lane, _)| lane.clone()).collect();
        self.shared.retain(|lane, hold| needed.contains(lane) || !hold.is_due(now));
    }
}

fn pause(provider: Option<&str>, since: Millis) -> Hold {
    let provider = provider.map(Untrusted::new);
    Hold { cause: HoldCause::Pause, provider, owner: None, error: None, since, until: None, host: None }
}

/// The wait doubles with each try, and is never shorter than the provider has asked.
fn next_try(fault: &Fault, failed_tries: u32, now: Millis) -> Millis {
    let wait = FIRST_WAIT_MS.saturating_mul(2u64.saturating_pow(failed_tries)).min(LONGEST_WAIT_MS);
    (now + wait).max(fault.retry_at.unwrap_or_default())
}

#[cfg(test)]
mod tests;
