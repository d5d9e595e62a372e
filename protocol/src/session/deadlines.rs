//! The session's timers. Its driver sees only the earliest.

use std::time::{Duration, Instant};

use super::Session;
use super::phase::Phase;
use super::table::PhaseEvent;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deadline {
    /// omp has not answered its first `get_state`.
    Startup,
    /// The turn looks over, and omp has not said so.
    Settle,
    /// omp is waited for, and has said nothing for a while.
    Probe,
    /// It has not answered the probe either.
    Unresponsive,
    /// It has not finished stopping the turn.
    Stop,
    /// omp has had the time to kill the background jobs that ignore SIGTERM.
    JobsDead,
    /// The first pending approval expires.
    Approval,
    /// The model's question has waited long enough for a person.
    Question,
    /// The dialog that the bridge announced has not come.
    Dialog,
    /// The session's time limit.
    TimeUp,
    /// The calls that were under way at a limit have not ended.
    WindDown,
    /// The model or the background work has been silent for the stall timeout.
    Stall,
    /// A minor change has waited long enough.
    Publish,
    /// Nothing has happened for the idle timeout.
    Idle,
}

impl Session {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.values().copied().chain(self.callers.next_deadline()).min()
    }

    pub(super) fn on_wake(&mut self) {
        let now = self.now.instant;
        self.give_up_on_callers(Some(now));
        while let Some((&deadline, _)) = self.deadlines.iter().find(|(_, at)| **at <= now) {
            self.clear_deadline(deadline);
            self.on_event(PhaseEvent::Due(deadline));
        }
    }

    /// A session that is closing starts no timer: the keeper has the last deadline.
    pub(super) fn set_deadline(&mut self, deadline: Deadline, after: Duration) {
        if !self.phase.is_closing() {
            self.deadlines.insert(deadline, self.now.instant + after);
        }
    }

    pub(super) fn clear_deadline(&mut self, deadline: Deadline) {
        self.deadlines.remove(&deadline);
    }

    pub(super) fn is_at_leisure(&self) -> bool {
        matches!(self.phase, Phase::Idle) && self.callers.is_empty() && !self.has_jobs() && !self.has_open_approvals()
    }

    /// The clock runs only while there is no turn and no caller, and starts again after each.
    pub(super) fn update_idle_deadline(&mut self) {
        if !self.is_at_leisure() {
            self.clear_deadline(Deadline::Idle);
        } else if let Some(timeout) = self.options.idle_timeout
            && let Some(at) = self.now.instant.checked_add(timeout)
        {
            self.deadlines.entry(Deadline::Idle).or_insert(at);
        }
    }
}
