//! The callers that wait for an answer, and what each is told if none comes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Effect, Reply, Session, Ticket};
use crate::api::{Error, Result};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub(super) struct Callers {
    waiting: BTreeMap<Ticket, Caller>,
    answers: Vec<Effect>,
}

#[derive(Debug)]
struct Caller {
    deadline: Option<Instant>,
    /// What it is told if the deadline passes, or omp ends.
    timeout_error: Error,
}

impl Callers {
    pub fn admit(&mut self, ticket: Ticket, now: Instant, timeout_error: Error) {
        self.waiting.insert(ticket, Caller { deadline: Some(now + COMMAND_TIMEOUT), timeout_error });
    }

    /// Call it whenever something is written for the caller: from then on, silence means something else.
    pub fn set_timeout_error(&mut self, ticket: Ticket, error: Error) {
        if let Some(caller) = self.waiting.get_mut(&ticket) {
            caller.timeout_error = error;
        }
    }

    /// For what may rightly take hours, such as a tool or a person.
    pub fn wait_without_deadline(&mut self, ticket: Ticket) {
        if let Some(caller) = self.waiting.get_mut(&ticket) {
            caller.deadline = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn is_waiting(&self, ticket: Ticket) -> bool {
        self.waiting.contains_key(&ticket)
    }

    /// Does nothing for a caller that has had its answer.
    pub fn answer(&mut self, ticket: Ticket, result: Result<Reply>) {
        if self.is_waiting(ticket) {
            self.forget(ticket);
            self.answers.push(Effect::Answer(ticket, result));
        }
    }

    pub fn take_answers(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.answers)
    }

    pub fn forget(&mut self, ticket: Ticket) {
        self.waiting.remove(&ticket);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.waiting.values().filter_map(|caller| caller.deadline).min()
    }
}

impl Session {
    /// Those whose deadline has come by `now`, or with `None` all of them.
    pub(super) fn give_up_on_callers(&mut self, now: Option<Instant>) {
        let is_due = |caller: &Caller| match now {
            Some(now) => caller.deadline.is_some_and(|deadline| deadline <= now),
            None => true,
        };
        let overdue: Vec<_> = self.callers.waiting.extract_if(.., |_, caller| is_due(caller)).collect();
        for (ticket, caller) in overdue {
            self.callers.answers.push(Effect::Answer(ticket, Err(caller.timeout_error)));
            if ticket == Ticket::START {
                self.mark_started();
            }
        }
    }
}
