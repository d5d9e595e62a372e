//! What a keeper does on each event in each stage.
//!
//! ```text
//! Running ──lifeline closed──▶ Closing ──1.5 s──▶ Terminating ──1 s──▶ Killing
//!    └── the child exits, or a signal comes ──────────▲
//! ```

use std::time::{Duration, Instant};

pub const CLOSE_GRACE: Duration = Duration::from_millis(1500);
pub const TERM_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Running,
    Closing {
        until: Instant,
    },
    Terminating {
        until: Instant,
    },
    /// The rounds slow down with time, for a process that cannot be killed.
    Killing {
        since: Instant,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The lifeline closed, or carried [`STOP`](super::STOP).
    Stop,
    /// The lifeline carried [`HURRY`](super::HURRY).
    Hurry,
    ChildExited,
    /// SIGTERM, SIGINT or SIGHUP; the inner half also gets one when the outer dies.
    Signalled,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Wait,
    TerminateDescendants,
    KillChildren,
}

/// `grace` is how long the program may go on once the lifeline has closed.
pub fn step(stage: Stage, event: Event, now: Instant, grace: Duration) -> (Stage, Action) {
    use {Action::*, Event::*, Stage::*};
    match (stage, event) {
        (Killing { .. }, _) => (stage, KillChildren),
        (_, Hurry) | (Terminating { .. }, Timeout) => (Killing { since: now }, KillChildren),
        (Running, Stop) => (Closing { until: now + grace }, Wait),
        (Running | Closing { .. }, ChildExited | Signalled) | (Closing { .. }, Timeout) => {
            (Terminating { until: now + TERM_GRACE }, TerminateDescendants)
        }
        (Running, Timeout) | (Closing { .. }, Stop) | (Terminating { .. }, Stop | ChildExited | Signalled) => {
            (stage, Wait)
        }
    }
}
