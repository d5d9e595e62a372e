//! What it means when omp says nothing.
//!
//! A model or a tool may rightly be silent for hours, but omp itself always answers `get_state`. So an omp that is
//! waited for and silent is asked, and one that does not answer is ended. A silent model is only shown as stalled.

use std::time::{Duration, Instant};

use super::phase::Phase;
use super::requests::Purpose;
use super::{Deadline, Session};
use crate::api::{Awaited, ExitReason};
use crate::omp::bridge::{FromBridge, PendingWork};
use crate::omp::{Frame, Request};

const PROBE_AFTER: Duration = Duration::from_secs(60);
/// Long enough for a host that is swapping.
const PROBE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub(super) struct Silence {
    /// Of the last frame that was no mere answer to a question of ours.
    last_output: Option<Instant>,
    /// Since when the turn has waited for what it now waits for.
    waiting_since: Option<Instant>,
    /// The background work has printed nothing for the stall timeout.
    is_background_quiet: bool,
}

impl Session {
    pub(super) fn note_frame(&mut self, frame: &Frame) {
        self.clear_deadline(Deadline::Probe);
        self.clear_deadline(Deadline::Unresponsive);
        if !matches!(frame, Frame::Response(_) | Frame::Bridge(_, FromBridge::Done(..) | FromBridge::Listening {})) {
            self.note_output();
        }
    }

    fn note_output(&mut self) {
        self.silence.last_output = Some(self.now.instant);
        self.silence.is_background_quiet = false;
        self.snapshot.last_output_at = Some(self.now.unix_ms);
        if self.snapshot.stalled {
            self.changed();
        }
    }

    /// After each input. An idle session that nothing is asked of has no timer but its idle timeout.
    pub(super) fn update_probe_deadline(&mut self) {
        let is_waited_for = match self.phase {
            Phase::Turn(_) => true,
            Phase::Idle => self.requests.has_unanswered() || self.has_open_directives() || self.has_jobs(),
            Phase::Booting { .. } | Phase::Stopping(..) | Phase::Closing(_) => false,
        };
        if !is_waited_for {
            self.clear_deadline(Deadline::Probe);
            self.clear_deadline(Deadline::Unresponsive);
        } else if !self.deadlines.contains_key(&Deadline::Unresponsive) {
            self.deadlines.entry(Deadline::Probe).or_insert(self.now.instant + PROBE_AFTER);
        }
    }

    pub(super) fn probe(&mut self) {
        self.request(Request::GetState, Purpose::Probe(self.epoch));
        self.set_deadline(Deadline::Unresponsive, PROBE_PATIENCE);
    }

    pub(super) fn give_up_on_omp(&mut self) {
        let silence = (PROBE_AFTER + PROBE_PATIENCE).as_secs();
        let error = format!("omp answered nothing for {silence} s, so it was ended; the work is kept");
        self.end(ExitReason::ConnectionClosed, Some(error.into()));
    }

    /// Silence is a stall only where nothing else explains it.
    pub(super) fn update_silence(&mut self) {
        let waiting_for = self.awaited();
        // The time that it waited for something else is not held against the model.
        if waiting_for != self.snapshot.waiting_for {
            self.silence.waiting_since = Some(self.now.instant);
            self.silence.is_background_quiet = false;
        }
        self.snapshot.waiting_for = waiting_for;
        self.snapshot.silent_ms = match (waiting_for, self.silence.last_output) {
            (Some(_), Some(last_output)) => Some((self.now.instant - last_output).as_millis() as u64),
            _ => None,
        };
        self.snapshot.stalled = match waiting_for {
            Some(Awaited::Model) => self.has_been_silent_too_long(),
            _ => self.silence.is_background_quiet,
        };
        self.update_stall_deadline();
    }

    fn update_stall_deadline(&mut self) {
        let can_stall = match self.snapshot.waiting_for {
            Some(Awaited::Model) => true,
            Some(Awaited::Background) => !self.is_asking_for_pending_work(),
            _ => false,
        };
        self.clear_deadline(Deadline::Stall);
        if can_stall
            && !self.snapshot.stalled
            && !self.phase.is_closing()
            && let Some(at) = self.stalls_at()
        {
            self.deadlines.insert(Deadline::Stall, at);
        }
    }

    fn awaited(&self) -> Option<Awaited> {
        let turn = self.phase.turn()?;
        let awaited = if self.has_open_approvals() || self.has_client_requests() || self.snapshot.question.is_some() {
            Awaited::Person
        } else if turn.is_retrying() {
            Awaited::Retry
        } else if turn.awaits_background_work() {
            Awaited::Background
        } else if self.foreground_tool().is_some() {
            Awaited::Tool
        } else if turn.is_with_a_script() {
            Awaited::Script
        } else {
            Awaited::Model
        };
        Some(awaited)
    }

    fn stalls_at(&self) -> Option<Instant> {
        let silent_since = self.silence.last_output.max(self.silence.waiting_since)?;
        silent_since.checked_add(self.options.stall_timeout?)
    }

    fn has_been_silent_too_long(&self) -> bool {
        self.stalls_at().is_some_and(|at| at <= self.now.instant)
    }

    /// A background command's output makes no frame, so the bridge is asked whether there has been any.
    pub(super) fn on_stall(&mut self) {
        if self.awaited() == Some(Awaited::Background) && self.has_been_silent_too_long() {
            self.ask_for_pending_work();
        }
        self.changed();
    }

    /// `None` where the bridge cannot tell.
    pub(super) fn on_pending_work(&mut self, epoch: u64, work: Option<PendingWork>) {
        self.changed();
        if work.is_some_and(|work| work.has_printed) {
            self.note_output();
        }
        if epoch != self.epoch || self.awaited() != Some(Awaited::Background) {
            return;
        }
        if work.is_some_and(|work| !work.pending) {
            self.stop_awaiting_background();
        } else if self.has_been_silent_too_long() && !self.silence.is_background_quiet {
            self.on_quiet_background();
        }
        if work.is_some_and(|work| work.only_commands) {
            self.park_during_background_commands();
        }
    }

    fn on_quiet_background(&mut self) {
        let quiet = humantime::format_duration(self.options.stall_timeout.unwrap_or_default());
        if self.options.closes_after_turn {
            self.notice(&format!(
                "Ended the background work, which had been quiet for {quiet} since the model answered"
            ));
            self.stop_awaiting_background();
        } else {
            self.silence.is_background_quiet = true;
            self.notice(&format!(
                "The model has answered, and its background work has been quiet for {quiet}; \
                 a cancel or a close ends it"
            ));
        }
    }
}
