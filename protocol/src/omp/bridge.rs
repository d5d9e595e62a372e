//! What our extension inside omp says. It travels as JSON inside dialogs that carry our name.

use serde::Deserialize;

use super::json::parse;
use crate::api::ApprovalMode;
use crate::text::Untrusted;

const CHANNEL: &str = "lemon-omp";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum News {
    Hello(Hello),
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
        if self.status_key == CHANNEL {
            return parse(self.status_text.as_bytes()).map(super::Frame::Bridge);
        }
        let announcement = (self.title == CHANNEL).then(|| parse(self.placeholder.as_bytes()))??;
        Some(super::Frame::Announcement(self.id, announcement))
    }
}
