//! The one phase that a session is in.
//!
//! ```text
//! Booting ──▶ Idle ◀──▶ Turn ──▶ Stopping ──▶ Idle, or the Turn of a redirect
//!    └─────────┴─────────┴──────────┴──▶ Closing ──▶ `conclude`: closed or failed
//! ```
//!
//! | phase | waits for omp to | until |
//! |---|---|---|
//! | Booting | answer its first `get_state` | `Deadline::Startup` |
//! | Idle, Turn | say anything, while anything is asked of it | `Deadline::Probe`, then `Deadline::Unresponsive` |
//! | Stopping | answer the abort and the purge | `Deadline::Stop` |
//! | Closing | exit | the keeper kills it |

use super::stop::Stop;
use super::turn::Turn;

#[derive(Debug)]
pub(super) enum Phase {
    Booting {
        is_ready: bool,
        /// The scripts changed meanwhile.
        missed_manifest: bool,
    },
    Idle,
    Turn(Turn),
    Stopping(Turn, Stop),
    /// Nothing more is written to omp. What it still says counts, and may complete the turn of the phase before.
    Closing(Box<Phase>),
}

impl Phase {
    pub fn turn(&self) -> Option<&Turn> {
        match self {
            Self::Turn(turn) | Self::Stopping(turn, _) => Some(turn),
            Self::Closing(before) => before.turn(),
            Self::Booting { .. } | Self::Idle => None,
        }
    }

    pub fn turn_mut(&mut self) -> Option<&mut Turn> {
        match self {
            Self::Turn(turn) | Self::Stopping(turn, _) => Some(turn),
            Self::Closing(before) => before.turn_mut(),
            Self::Booting { .. } | Self::Idle => None,
        }
    }

    /// The turn, unless it is being stopped: then only the stop decides when it is over.
    pub fn turn_unless_stopping(&mut self) -> Option<&mut Turn> {
        match self {
            Self::Turn(turn) => Some(turn),
            Self::Closing(before) => before.turn_unless_stopping(),
            Self::Booting { .. } | Self::Idle | Self::Stopping(..) => None,
        }
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self, Self::Stopping(..))
    }

    pub fn is_closing(&self) -> bool {
        matches!(self, Self::Closing(_))
    }

    /// It changes no other phase than `Turn`.
    pub fn begin_stop(&mut self) {
        if let Self::Turn(turn) = self {
            *self = Self::Stopping(std::mem::take(turn), Stop::default());
        }
    }

    pub fn take_turn(&mut self) -> Option<Turn> {
        if let Self::Closing(before) = self {
            return before.take_turn();
        }
        let turn = std::mem::take(self.turn_mut()?);
        *self = Self::Idle;
        Some(turn)
    }

    pub fn close(&mut self) {
        if !self.is_closing() {
            let before = std::mem::replace(self, Self::Idle);
            *self = Self::Closing(Box::new(before));
        }
    }
}
