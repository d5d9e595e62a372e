//! What subscribers hear: whole snapshots as *state*, numbered entries as *history*.

use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{ApprovalRequest, ApprovalResolved, Data, Delivery, Millis, Owner, Snapshot, TurnOutcome};
use crate::text::Untrusted;

/// The payload of the `omp.session` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionEvent {
    pub reason: Reason,
    pub session: Arc<Snapshot>,
}

/// All that a subscriber can hear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Event {
    Session(SessionEvent),
    ApprovalRequested(Arc<ApprovalRequest>),
    ApprovalResolved(Arc<ApprovalResolved>),
}

impl Event {
    const SESSION: &str = "omp.session";
    const APPROVAL_REQUESTED: &str = "exec.approval.requested";
    const APPROVAL_RESOLVED: &str = "exec.approval.resolved";
    pub const NAMES: [&str; 3] = [Self::SESSION, Self::APPROVAL_REQUESTED, Self::APPROVAL_RESOLVED];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Session(_) => Self::SESSION,
            Self::ApprovalRequested(_) => Self::APPROVAL_REQUESTED,
            Self::ApprovalResolved(_) => Self::APPROVAL_RESOLVED,
        }
    }

    /// `None` for an event that this version does not know, or cannot read.
    pub fn parse(name: &str, payload: &str) -> Option<Self> {
        match name {
            Self::SESSION => serde_json::from_str(payload).ok().map(Self::Session),
            Self::APPROVAL_REQUESTED => serde_json::from_str(payload).ok().map(Self::ApprovalRequested),
            Self::APPROVAL_RESOLVED => serde_json::from_str(payload).ok().map(Self::ApprovalResolved),
            _ => None,
        }
    }

    pub fn owner(&self) -> &Owner {
        match self {
            Self::Session(event) => &event.session.owner,
            Self::ApprovalRequested(request) => &request.owner,
            Self::ApprovalResolved(resolved) => &resolved.owner,
        }
    }
}

/// An event with its JSON, which is made once however many subscribers want it.
#[derive(Debug)]
pub struct Published {
    pub event: Event,
    json: OnceLock<Data>,
}

impl Published {
    pub fn new(event: Event) -> Arc<Self> {
        Arc::new(Self { event, json: OnceLock::new() })
    }

    pub fn json(&self) -> &Data {
        self.json.get_or_init(|| Data::of(&self.event))
    }
}

words! {
    Reason {
        Started = "started",
        Updated = "updated",
        Settled = "settled",
        Exited = "exited",
        ApprovalRequested = "approval_requested",
        ApprovalResolved = "approval_resolved",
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
    Say { text: Untrusted },
    ToolStart { name: Untrusted, subject: Option<Untrusted> },
    ToolEnd { name: Untrusted, is_error: bool, in_background: bool, output: Untrusted },
    Asked { text: Untrusted },
    Answered { text: Untrusted, by: Untrusted },
    Notice { text: Untrusted },
    TurnEnd { outcome: TurnOutcome, error: Option<Untrusted> },
}

impl Entry {
    /// Deltas are for live viewers and are not stored: an `answer` repeats their text whole.
    pub fn is_delta(&self) -> bool {
        matches!(self, Self::TextDelta { .. } | Self::ThoughtDelta { .. })
    }

    /// With a long command or output cut to its two ends.
    pub fn abridged(mut self) -> Self {
        if let Self::ToolEnd { output: text, .. } | Self::ToolStart { subject: Some(text), .. } = &mut self {
            *text = text.ends(super::limits::TRANSCRIPT_MESSAGE);
        }
        self
    }

    /// Roughly what it takes in memory.
    pub fn bytes(&self) -> usize {
        let text = match self {
            Self::Message { text, .. }
            | Self::TextDelta { text }
            | Self::ThoughtDelta { text }
            | Self::Answer { text }
            | Self::Say { text }
            | Self::Asked { text }
            | Self::Answered { text, .. }
            | Self::Notice { text }
            | Self::ToolEnd { output: text, .. } => Some(text),
            Self::ToolStart { subject: text, .. } | Self::TurnEnd { error: text, .. } => text.as_ref(),
        };
        size_of::<LogEntry>() + text.map_or(0, |text| text.len())
    }
}

#[cfg(test)]
mod tests;
