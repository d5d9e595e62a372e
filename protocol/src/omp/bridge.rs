//! What our extension inside omp says. It travels as JSON inside dialogs that carry our name.

use serde::Deserialize;

use super::json::parse;
use crate::api::{ApprovalMode, Usage};
use crate::text::Untrusted;

const CHANNEL: &str = "lemon-omp";

/// Each is an object whose one key says which.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum News {
    Hello(Hello),
    Call(Box<Call>),
    /// This and the next wait for an answer.
    Announcement(Box<Announcement>),
    /// An agent is about to call the model.
    Gate {
        subagent: Option<Untrusted>,
    },
}

/// A model call that has ended.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Call {
    pub subagent: Option<Untrusted>,
    pub provider: Untrusted,
    pub model: Untrusted,
    #[serde(deserialize_with = "super::message::usage")]
    pub usage: Usage,
}

/// What the bridge can do on this omp.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hello {
    /// The approval mode in effect.
    pub mode: Option<ApprovalMode>,
    /// A workspace's own allow rules are taken out.
    pub filters_rules: bool,
    pub gates_subagents: bool,
    /// It reports every model call.
    pub counts_calls: bool,
    /// It asks before each.
    pub gates_calls: bool,
}

/// The call that omp's next approval dialog is about. Its text is raw.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Announcement {
    pub tool: String,
    pub cwd: String,
    pub subagent: Option<Untrusted>,
    pub reason: Option<Untrusted>,
    /// Absent where the bridge cannot be sure of them.
    pub arguments: Option<Vec<Argument>>,
    /// For a write, the file's present text.
    pub replaces: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Argument {
    pub name: String,
    pub json: String,
}

impl Argument {
    /// A string as itself, and anything else as indented JSON.
    pub fn text(&self) -> String {
        match parse::<serde_json::Value>(self.json.as_bytes()) {
            Some(serde_json::Value::String(text)) => text,
            Some(other) => format!("{other:#}"),
            None => self.json.clone(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Envelope {
    id: String,
    title: String,
    placeholder: String,
    status_key: String,
    status_text: String,
}

impl Envelope {
    /// `None` for a dialog that is not the bridge's.
    pub(super) fn open(self) -> Option<super::Frame> {
        let json = [(self.status_key, self.status_text), (self.title, self.placeholder)]
            .into_iter()
            .find(|(name, _)| name == CHANNEL)?
            .1;
        Some(super::Frame::Bridge(self.id, parse(json.as_bytes())?))
    }
}
