//! What subscribers hear: whole snapshots as *state*, numbered entries as *history*.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::words;
use super::{Delivery, Millis, Snapshot, TurnOutcome};
use crate::text::Untrusted;

/// The payload of the `omp.session` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionEvent {
    pub reason: Reason,
    pub session: Arc<Snapshot>,
}

impl SessionEvent {
    pub const NAME: &str = "omp.session";
}

words! {
    Reason {
        Started = "started",
        Updated = "updated",
        Settled = "settled",
        Exited = "exited",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    /// Counts from 1 in each session.
    pub seq: u64,
    pub at: Millis,
    pub entry: Entry,
}

/// One step of a transcript, told apart by `kind`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Entry {
    Message { delivery: Delivery, text: Untrusted },
    TextDelta { text: Untrusted },
    ThoughtDelta { text: Untrusted },
    Answer { text: Untrusted },
    ToolStart { name: Untrusted, subject: Option<Untrusted> },
    ToolEnd { name: Untrusted, is_error: bool, in_background: bool, output: Untrusted },
    Notice { text: Untrusted },
    TurnEnd { outcome: TurnOutcome, error: Option<Untrusted> },
}

impl Entry {
    /// Deltas are for live viewers and are not stored: an `answer` repeats their text whole.
    pub fn is_delta(&self) -> bool {
        matches!(self, Self::TextDelta { .. } | Self::ThoughtDelta { .. })
    }

    /// Roughly what it takes in memory.
    pub fn bytes(&self) -> usize {
        let text = match self {
            Self::Message { text, .. }
            | Self::TextDelta { text }
            | Self::ThoughtDelta { text }
            | Self::Answer { text }
            | Self::Notice { text }
            | Self::ToolEnd { output: text, .. } => Some(text),
            Self::ToolStart { subject: text, .. } | Self::TurnEnd { error: text, .. } => text.as_ref(),
        };
        size_of::<LogEntry>() + text.map_or(0, |text| text.len())
    }
}
