//! When the snapshot goes out, and the parts of it that are worked out only then.

use std::time::{Duration, Instant};

use super::{Deadline, Effect, Session};
use crate::api::{Awaited, Reason, Status, limits};
use crate::omp::frame::Stream;
use crate::text::Untrusted;

const MINOR_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Debug, Default)]
pub(super) struct Publisher {
    is_due: bool,
    last: Option<Instant>,
    last_output: Option<Instant>,
    waiting_since: Option<Instant>,
}

impl Session {
    /// Goes out with the next effects.
    pub(super) fn changed(&mut self) {
        self.publisher.is_due = true;
    }

    /// Goes out at most every [`MINOR_INTERVAL`].
    pub(super) fn changed_slightly(&mut self) {
        match self.publisher.last.map(|last| last + MINOR_INTERVAL).filter(|due| *due > self.now.instant) {
            Some(due) => _ = self.deadlines.insert(Deadline::Publish, due),
            None => self.changed(),
        }
    }

    pub(super) fn publish_if_due(&mut self) {
        if self.publisher.is_due {
            self.publish(Reason::Updated);
        }
    }

    pub(super) fn publish(&mut self, reason: Reason) {
        (self.publisher.is_due, self.publisher.last) = (false, Some(self.now.instant));
        self.judge_silence();
        self.clear(Deadline::Publish);
        // Clients keep the newer of two states, so this never falls, whatever the clock does.
        self.snapshot.updated_at = self.now.unix_ms.max(self.snapshot.updated_at);
        self.snapshot.activity = self.activity().map(|text| Untrusted::from(text).line(limits::ACTIVITY));
        self.snapshot.queued_follow_ups = self.turn.as_ref().map_or(0, |turn| turn.follow_ups.len());
        if let Some(turn) = &self.turn {
            self.snapshot.last_text = turn.text.tail(limits::LAST_TEXT).unless_blank();
        }
        self.effects.push(Effect::Publish(self.event(reason)));
    }

    pub(super) fn note_output(&mut self) {
        (self.publisher.last_output, self.snapshot.last_output_at) = (Some(self.now.instant), Some(self.now.unix_ms));
        if self.snapshot.stalled {
            self.changed();
        }
    }

    /// Silence is a stall only where nothing else explains it.
    fn judge_silence(&mut self) {
        let waiting_for = self.turn.as_ref().map(|turn| match () {
            () if self.has_open_approvals() || !self.client_requests.is_empty() => Awaited::Person,
            () if turn.is_retrying && turn.detour.is_some() => Awaited::Retry,
            () if turn.awaits_background_work() => Awaited::Background,
            () if self.snapshot.active_tools.iter().any(|tool| tool.job_id.is_none()) => Awaited::Tool,
            () if turn.is_with_a_script() => Awaited::Script,
            () => Awaited::Model,
        });
        // The time that it waited for something else is not held against the model.
        if waiting_for != self.snapshot.waiting_for {
            self.publisher.waiting_since = Some(self.now.instant);
        }
        let silent_since = self.publisher.last_output.filter(|_| waiting_for.is_some());
        let stalls_at = silent_since
            .max(self.publisher.waiting_since)
            .zip(self.opening.stall_timeout)
            .map(|(since, timeout)| since + timeout)
            .filter(|_| waiting_for == Some(Awaited::Model));
        self.snapshot.waiting_for = waiting_for;
        self.snapshot.silent_ms = silent_since.map(|since| (self.now.instant - since).as_millis() as u64);
        self.snapshot.stalled = stalls_at.is_some_and(|at| at <= self.now.instant);
        self.clear(Deadline::Stall);
        self.deadlines
            .extend(stalls_at.filter(|_| !self.snapshot.stalled && !self.closing).map(|at| (Deadline::Stall, at)));
    }

    fn activity(&self) -> Option<String> {
        let foreground = self.snapshot.active_tools.iter().rev().find(|tool| tool.job_id.is_none());
        let words = match (&self.turn, foreground) {
            _ if self.closing => "Closing",
            _ if self.snapshot.status == Status::Starting => "Starting",
            _ if self.stop.is_some() => "Stopping the turn",
            _ if let Some(pending) = self.snapshot.pending_approvals.first() => {
                return Some(format!("Waiting for approval: {}", pending.tool));
            }
            (None, _) => return None,
            _ if !self.client_requests.is_empty() => "Waiting for the client",
            (Some(turn), _) if turn.awaits_background_work() => super::turn::AWAITING_BACKGROUND,
            (_, Some(tool)) => return Some(format!("{}: {}", tool.name, tool.intent.as_deref().unwrap_or("running"))),
            (Some(turn), None) if turn.is_with_a_script() => "Running a script",
            (Some(turn), None) => turn.detour.as_deref().unwrap_or(match turn.streaming {
                Some(Stream::Text) => "Writing",
                Some(Stream::Thought) => "Thinking",
                Some(Stream::ToolArguments) => "Preparing a tool call",
                None => "Waiting for the model",
            }),
        };
        Some(words.to_owned())
    }
}
