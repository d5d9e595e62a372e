//! A caller's floor binds all that it makes a session do, whoever started that session.
//!
//! [`Caller::find_open`] gives an operation its session only as a [`Held`], so the check needs no thought there.

use std::ops::Deref;
use std::sync::Arc;

use super::Caller;
use crate::api::{ApprovalMode, Class, Owner, Result};
use crate::tree::invocation::LiveSession;

/// A session whose mode is at least the caller's floor. It stays so while this lives, and to the end of a turn that
/// is running as this is dropped.
pub struct Held {
    live: Arc<LiveSession>,
    floor: Option<ApprovalMode>,
    binds_next_turn: bool,
}

impl Held {
    /// For messages that wait in the transcript until someone begins a turn.
    pub fn bind_next_turn(&mut self) {
        self.binds_next_turn = true;
    }
}

impl Deref for Held {
    type Target = LiveSession;

    fn deref(&self) -> &LiveSession {
        &self.live
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Some(floor) = self.floor else { return };
        let turns = u8::from(self.live.snapshot().status.is_busy()) + u8::from(self.binds_next_turn);
        self.live.floors.release(floor, turns);
    }
}

impl Caller {
    pub(super) fn hold(&self, live: Arc<LiveSession>) -> Result<Held> {
        let floor = self.binding_floor();
        if let Some(floor) = floor {
            live.floors.take(&live.snapshot(), floor, &self.name)?;
        }
        Ok(Held { live, floor, binds_next_turn: false })
    }

    /// For what no session's mode can bind. A floor that the whole host has does not count: it binds the operator too.
    pub(super) fn require_no_floor(&self, deed: &str) -> Result<()> {
        let hosts_floor = self.config.floor(&Owner::Operator).unwrap_or(ApprovalMode::Yolo);
        match self.floor().filter(|floor| *floor > hosts_floor) {
            None => Ok(()),
            Some(floor) => Err(Class::Forbidden
                .error(format!("{deed} could get round your floor on the approval mode, {floor}"))
                .hint("do it as the operator, or with a token that has no floor")),
        }
    }
}
