//! The approval on the screen, and what keeps a key from answering it by accident.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lemon_omp_protocol::api::{ApprovalRequest, Choice};
use ratatui::text::Line;

/// How long a request must have been on the screen before a key can be meant for it.
pub const KEY_DELAY: Duration = Duration::from_millis(700);

pub struct ShownApproval {
    pub request: Arc<ApprovalRequest>,
    /// The request, laid out for a width.
    pub lines: Option<(u16, Vec<Line<'static>>)>,
    pub guard: KeyGuard,
    pub scroll: usize,
    /// The lines that its box has room for.
    pub page: usize,
    /// It has more lines than its box, so the keys that scroll are its own.
    pub is_long: bool,
}

#[derive(Default)]
pub struct KeyGuard {
    shown_at: Option<Instant>,
    /// Its last line has been on the screen.
    is_read: bool,
}

impl KeyGuard {
    pub fn record_draw(&mut self, shows_last_line: bool, now: Instant) {
        self.is_read |= shows_last_line;
        if self.shown_at.is_none() {
            self.shown_at = Some(now);
        }
    }

    pub fn is_read(&self) -> bool {
        self.is_read
    }

    /// `None` until the request has been drawn.
    pub fn delay_left(&self, now: Instant) -> Option<Duration> {
        Some(KEY_DELAY.saturating_sub(now - self.shown_at?))
    }

    pub fn takes_keys(&self, now: Instant) -> bool {
        self.delay_left(now) == Some(Duration::ZERO)
    }

    /// Whether a key that was pressed `now` may make this choice, or why not.
    pub fn press(&mut self, choice: Choice, now: Instant) -> Result<(), &'static str> {
        if !self.takes_keys(now) {
            // Begun again, so that a key that is held down never gets through.
            self.shown_at = Some(now);
            return Err("this request has only just appeared: read it, and press the key again");
        }
        if choice != Choice::Deny && !self.is_read {
            return Err("there is more of this request: scroll to its end first");
        }
        Ok(())
    }
}
