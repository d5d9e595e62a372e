//! Sessions that have run and are back in the queue.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Millis;
use super::words::words;
use crate::text::Untrusted;

/// Why a session has given up its omp and its slot, to go on later from where it stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Park {
    pub cause: ParkCause,
    pub reason: Untrusted,
    /// The earliest time of the next try, where one is set.
    pub until: Option<Millis>,
}

impl Park {
    pub fn for_restart() -> Self {
        Self { cause: ParkCause::Restart, reason: Untrusted::new("the daemon restarts"), until: None }
    }

    pub fn for_untrusted_code() -> Self {
        let reason = Untrusted::new("omp restarts without the workspace's untrusted code");
        Self { cause: ParkCause::Restart, reason, until: None }
    }

    /// Whether it is for a hold on the queue, which may be lifted before the session has stopped.
    pub fn is_for_hold(&self) -> bool {
        matches!(self.cause, ParkCause::Provider | ParkCause::Pause)
    }

    /// A hold may be lifted, so it does not take the place of a reason that stays.
    pub fn replaces(&self, earlier: Option<&Self>) -> bool {
        !self.is_for_hold() || earlier.is_none_or(Self::is_for_hold)
    }
}

words! {
    /// `provider` also stands for an omp that cannot be run. After `question`, only an answer lets the session go on.
    ParkCause {
        Provider = "provider",
        Pause = "pause",
        Restart = "restart",
        Question = "question",
    }
}
