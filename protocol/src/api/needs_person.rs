//! Whether a session needs a person, and why.
//!
//! The reason is no field of [`Snapshot`]. It is worked out each time that one is written, and ignored when one is
//! read, so it holds whoever changed the snapshot last, and also for one that an older version stored.

use schemars::Schema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::words::words;
use super::{Snapshot, Status, TurnOutcome};

words! {
    /// Why a session needs a person. Where several hold, the first is given.
    NeedsPerson {
        Unreachable = "unreachable",
        Approval = "approval",
        Question = "question",
        Stalled = "stalled",
        Limit = "limit",
        Error = "error",
    }
}

impl NeedsPerson {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Unreachable => "its host does not answer",
            Self::Approval => "it waits for an approval",
            Self::Question => "it waits for the answer to a question",
            Self::Stalled => "it is stalled",
            Self::Limit => "it has reached a limit",
            Self::Error => "its last turn ended in an error",
        }
    }
}

impl Snapshot {
    /// `None` for a session that gets on by itself, or has ended. In JSON this is `needsPerson`.
    pub fn needs_person(&self) -> Option<NeedsPerson> {
        match self.status {
            Status::Closed | Status::Failed => None,
            _ if self.unreachable => Some(NeedsPerson::Unreachable),
            _ if !self.pending_approvals.is_empty() => Some(NeedsPerson::Approval),
            _ if self.question.is_some() => Some(NeedsPerson::Question),
            _ if self.stalled => Some(NeedsPerson::Stalled),
            Status::Idle if self.limit.is_some() => Some(NeedsPerson::Limit),
            Status::Idle if self.last_turn == Some(TurnOutcome::Error) => Some(NeedsPerson::Error),
            Status::Queued | Status::Starting | Status::Running | Status::Idle => None,
        }
    }
}

/// A snapshot as it is written. `Snapshot::serialize` is the function that serde derives for its fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SnapshotJson<'a> {
    #[serde(flatten, serialize_with = "Snapshot::serialize")]
    fields: &'a Snapshot,
    needs_person: Option<NeedsPerson>,
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SnapshotJson { fields: self, needs_person: self.needs_person() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The derived function of this name, not this one.
        Snapshot::deserialize(deserializer)
    }
}

pub(super) fn add_to_schema(snapshot: &mut Schema) {
    let words: Vec<_> = NeedsPerson::WORDS.iter().map(|word| format!("`{word}`")).collect();
    let description = format!("Why it needs a person, if it does: the first that holds of {}.", words.join(", "));
    if let Some(Value::Object(properties)) = snapshot.get_mut("properties") {
        properties.insert("needsPerson".to_owned(), json!({"type": ["string", "null"], "description": description}));
    }
}

#[cfg(test)]
mod tests;
