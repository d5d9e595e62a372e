//! When the snapshot goes out, and the parts of it that are worked out only then.

use std::time::{Duration, Instant};

use super::{Deadline, Effect, Session};
use crate::api::{Reason, Status, limits};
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
        self.snapshot.status = self.status();
        self.judge_silence();
        // Clients keep the newer of two states, so this never falls, whatever the clock does.
        self.snapshot.updated_at = self.now.unix_ms.max(self.snapshot.updated_at);
        self.snapshot.activity = self.activity().map(|text| Untrusted::from(text).line(limits::ACTIVITY));
        let turn = self.phase.turn();
        self.snapshot.queued_follow_ups = turn.map_or(0, |turn| turn.outbox.follow_ups());
        self.snapshot.waiting_messages = turn.map(|turn| turn.outbox.shown()).unwrap_or_default();
        if let Some(turn) = turn {
            self.snapshot.last_text = turn.last_text();
        }
        self.effects.push(Effect::Publish(self.event(reason)));
    }

    fn status(&self) -> Status {
        match self.phase.turn() {
            _ if !self.has_started => Status::Starting,
            Some(_) => Status::Running,
            None => Status::Idle,
        }
    }

    fn activity(&self) -> Option<String> {
        let foreground = self.snapshot.active_tools.iter().rev().find(|tool| tool.job_id.is_none());
        let words = match (self.phase.turn(), foreground) {
            _ if self.phase.is_closing() => "Closing",
            _ if self.snapshot.status == Status::Starting => "Starting",
            _ if self.phase.is_stopping() => "Stopping the turn",
            _ if let Some(pending) = self.snapshot.pending_approvals.first() => {
                return Some(format!("Waiting for approval: {}", pending.tool));
            }
            (None, _) => return None,
            _ if self.has_client_requests() => "Waiting for the client",
            (Some(turn), _) if turn.awaits_background_work() => super::turn::AWAITING_BACKGROUND,
            (_, Some(tool)) => return Some(format!("{}: {}", tool.name, tool.intent.as_deref().unwrap_or("running"))),
            (Some(turn), None) if turn.is_with_a_script() => "Running a script",
            (Some(turn), None) => turn.activity(),
        };
        Some(words.to_owned())
    }
}
