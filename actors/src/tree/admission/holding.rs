//! Carries out what the queue's holds decide: it tells waiting tasks why they wait, and has running ones parked.

use std::collections::BTreeSet;
use std::sync::Arc;

use lemon_omp_protocol::queue::{Consequence, Fault, Holds, Runner};

use crate::api::{Hold, HoldCause, Millis, SessionId};
use crate::host::clock;
use crate::tree::invocation::LiveSession;
use crate::tree::notifier::{Notification, Notifier};

pub struct Holding {
    holds: Holds,
    notifier: Notifier,
    /// The sessions that have been told to wait or to park, and are to hear when that is over.
    told: BTreeSet<SessionId>,
}

impl Holding {
    pub fn new(notifier: Notifier) -> Self {
        Self { holds: Holds::default(), notifier, told: BTreeSet::new() }
    }

    pub fn is_quiet(&self) -> bool {
        self.holds.is_empty() && self.told.is_empty()
    }

    pub fn list(&self) -> Vec<Hold> {
        self.holds.list()
    }

    pub fn pause(&mut self, provider: Option<String>, since: Millis) {
        self.holds.pause(provider, since);
    }

    pub fn unpause(&mut self, provider: Option<&str>) {
        self.holds.unpause(provider);
    }

    pub fn keeps_waiting(&self, session: &LiveSession) -> bool {
        self.runner(session).is_some_and(|runner| self.holds.on_start_of(&runner, clock::unix_ms()).is_some())
    }

    /// The lowest goes first.
    pub fn rank(&self, session: &LiveSession) -> u32 {
        self.runner(session).map_or(0, |runner| self.holds.faults_of(&runner))
    }

    pub fn started(&mut self, session: &LiveSession) {
        self.told.remove(&session.id);
        if let Some(runner) = self.runner(session) {
            self.holds.started(&runner);
        }
    }

    pub fn answered(&mut self, session: &LiveSession) {
        if let Some(runner) = self.runner(session) {
            self.holds.answered(&runner);
        }
    }

    pub fn failed(&mut self, session: &LiveSession, fault: Fault) {
        let Some(runner) = session.as_runner() else { return };
        let error = fault.error.clone();
        match self.holds.failed(&runner, fault, clock::unix_ms()) {
            Consequence::Opened(hold) => {
                tracing::warn!(session = %session.id, cause = %hold.cause, "the queue holds");
                let hold = Hold { host: session.config.host_name.clone(), ..hold };
                self.notifier.notify(&session.config, Notification::QueueHeld { session: session.snapshot(), hold });
            }
            Consequence::Waits => {}
            Consequence::GivenUp => session.give_up(format!("it keeps failing while other tasks work: {error}").into()),
        }
    }

    /// For a session that an earlier admission knew. People have been told of its fault already.
    pub fn remember(&mut self, session: &LiveSession) {
        let now = clock::unix_ms();
        let fault = session.stored_fault().filter(|fault| fault.retry_at > Some(now));
        if let Some((runner, fault)) = session.as_runner().zip(fault) {
            self.holds.failed(&runner, fault, now);
        }
    }

    pub fn apply<'a>(
        &mut self,
        running: impl Iterator<Item = &'a Arc<LiveSession>>,
        waiting: impl Iterator<Item = &'a Arc<LiveSession>>,
    ) {
        if self.is_quiet() {
            return;
        }
        let now = clock::unix_ms();
        let with_runner = |session: &'a Arc<LiveSession>| Some((session, session.as_runner()?));
        let (running, runners): (Vec<_>, Vec<_>) = running.filter_map(with_runner).unzip();
        let (waiting, waiters): (Vec<_>, Vec<_>) =
            waiting.filter(|session| !session.awaits_answer()).filter_map(with_runner).unzip();
        self.holds.tidy(&runners, &waiters, now);

        let was_told = std::mem::take(&mut self.told);
        for (session, runner) in running.into_iter().zip(runners) {
            let hold = self.holds.on_run_of(&runner);
            match &hold {
                Some(hold) => session.park(hold.park()),
                None if was_told.contains(&session.id) => session.keep_running(),
                None => {}
            }
            self.told.extend(hold.map(|_| runner.id));
        }
        for (session, runner) in waiting.into_iter().zip(waiters) {
            let hold = self.holds.on_start_of(&runner, now);
            if hold.is_some() || was_told.contains(&session.id) {
                session.show_hold(hold.clone());
            }
            self.told.extend(hold.map(|_| runner.id));
        }
    }

    /// Whether time alone can change anything.
    pub fn has_faults(&self) -> bool {
        self.holds.list().iter().any(|hold| hold.cause != HoldCause::Pause)
    }

    /// `None` also where there is nothing that could concern it.
    fn runner(&self, session: &LiveSession) -> Option<Runner> {
        if self.holds.is_empty() { None } else { session.as_runner() }
    }
}
