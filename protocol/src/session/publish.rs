//! When the snapshot goes out, and the parts of it that are worked out only then.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::turn::AWAITING_BACKGROUND;
use super::{Deadline, Effect, Session};
use crate::api::{Reason, SessionEvent, Status, limits};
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
        if let Some(last) = self.publisher.last
            && last + MINOR_INTERVAL > self.now.instant
        {
            self.deadlines.insert(Deadline::Publish, last + MINOR_INTERVAL);
        } else {
            self.changed();
        }
    }

    pub(super) fn publish_if_due(&mut self) {
        if self.publisher.is_due {
            self.publish(Reason::Updated);
        }
    }

    pub(super) fn publish(&mut self, reason: Reason) {
        self.publisher = Publisher { is_due: false, last: Some(self.now.instant) };
        self.clear_deadline(Deadline::Publish);
        self.snapshot.status = self.status();
        self.update_silence();
        // Clients keep the newer of two states, so this never falls, whatever the clock does.
        self.snapshot.updated_at = self.now.unix_ms.max(self.snapshot.updated_at);
        self.snapshot.activity = self.activity().map(|text| Untrusted::from(text).line(limits::ACTIVITY));
        let turn = self.phase.turn();
        self.snapshot.queued_follow_ups = turn.map_or(0, |turn| turn.outbox.follow_ups());
        self.snapshot.waiting_messages = turn.map(|turn| turn.outbox.shown()).unwrap_or_default();
        if let Some(turn) = turn {
            self.snapshot.last_text = turn.last_text();
        }
        let session = Arc::new(self.snapshot.clone());
        self.effects.push(Effect::Publish(SessionEvent { reason, session }));
    }

    fn status(&self) -> Status {
        if !self.has_started {
            Status::Starting
        } else if self.phase.turn().is_some() {
            Status::Running
        } else {
            Status::Idle
        }
    }

    fn activity(&self) -> Option<String> {
        if self.parking.is_leaving() {
            return Some("Parking".to_owned());
        }
        if self.phase.is_closing() {
            return Some("Closing".to_owned());
        }
        if !self.has_started {
            return Some("Starting".to_owned());
        }
        if self.phase.is_stopping() {
            return Some("Stopping the turn".to_owned());
        }
        if let Some(pending) = self.snapshot.pending_approvals.first() {
            return Some(format!("Waiting for approval: {}", pending.tool));
        }
        if self.snapshot.question.is_some() {
            return Some("Waiting for an answer".to_owned());
        }
        let turn = self.phase.turn()?;
        let activity = if self.has_client_requests() {
            "Waiting for the client".to_owned()
        } else if turn.awaits_background_work() {
            AWAITING_BACKGROUND.to_owned()
        } else if let Some(tool) = self.foreground_tool() {
            format!("{}: {}", tool.name, tool.intent.as_deref().unwrap_or("running"))
        } else if turn.is_with_a_script() {
            "Running a script".to_owned()
        } else {
            turn.activity().to_owned()
        };
        Some(activity)
    }
}
