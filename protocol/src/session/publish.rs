//! When the snapshot goes out, and the parts of it that are worked out only then.

use std::time::{Duration, Instant};

use super::{Deadline, Effect, Session};
use crate::api::{Reason, Status, limits};
use crate::omp::frame::Stream;
use crate::text::Untrusted;

const MINOR_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Debug, Default)]
pub(super) struct Publisher {
    is_due: bool,
    last: Option<Instant>,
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
        self.publisher = Publisher { is_due: false, last: Some(self.now.instant) };
        self.clear(Deadline::Publish);
        self.snapshot.updated_at = self.now.unix_ms;
        self.snapshot.activity = self.activity().map(|text| Untrusted::from(text).line(limits::ACTIVITY));
        self.snapshot.queued_follow_ups = self.turn.as_ref().map_or(0, |turn| turn.follow_ups.len());
        if let Some(turn) = &self.turn {
            self.snapshot.last_text = turn.text.tail(limits::LAST_TEXT).unless_blank();
        }
        self.effects.push(Effect::Publish(self.event(reason)));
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
            (Some(turn), _) if turn.awaits_background_work() => super::turn::AWAITING_BACKGROUND,
            (_, Some(tool)) => return Some(format!("{}: {}", tool.name, tool.intent.as_deref().unwrap_or("running"))),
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
