//! Keeps a provider's fault from using up the limits of a task that nobody attends.
//!
//! A call that fails for such a fault is not counted. If the task is then parked, neither is the time since that call.

use std::time::Instant;

use super::Session;
use crate::queue::Fault;

#[derive(Debug, Default)]
pub(super) struct Outage {
    last_call_began: Option<Instant>,
    /// With the first call that failed since the last answer.
    began: Option<Instant>,
}

impl Outage {
    pub fn began(&self) -> Option<Instant> {
        self.began
    }

    pub fn note_call(&mut self, now: Instant) {
        self.last_call_began = Some(now);
    }

    pub fn end(&mut self) {
        self.began = None;
    }
}

impl Session {
    /// A call of the main agent has failed as any task's would have.
    pub(super) fn note_fault(&mut self) {
        if !self.options.closes_after_turn {
            return;
        }
        self.meter.take_back_call();
        // A run that gets no answer at all has also started omp in vain.
        let call_began = self.outage.last_call_began.filter(|_| self.parking.has_had_answer());
        self.outage.began.get_or_insert(call_began.unwrap_or(self.spawned_at));
    }

    /// Where the time runs out while omp is still trying again.
    pub(super) fn fault_that_took_the_time(&self) -> Option<Fault> {
        let turn = self.phase.turn()?;
        let is_failing = self.outage.began.is_some() && turn.streaming.is_none();
        turn.fault.clone().filter(|_| is_failing && self.can_move_turn())
    }
}
