//! What the client of a session hears, such as an editor. Unlike events and the log, it skips nothing.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::script::ScriptCommand;
use super::words::words;
use super::{ApprovalId, ApprovalRequest, Data, Name, SessionId, Snapshot};
use crate::text::Untrusted;

const USUAL_SNAPSHOT_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionUpdate {
    pub id: SessionId,
    pub update: Update,
}

/// An object whose one key says which. A `settled` that follows a `prompted` ends that message's turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Update {
    Text(Untrusted),
    Thought(Untrusted),
    Notice(Untrusted),
    Tool(ToolUpdate),
    Diff(FileChange),
    Approval(Arc<ApprovalRequest>),
    ApprovalOver(ApprovalId),
    Request(ClientRequest),
    RequestOver(u64),
    Offer(Offer),
    Prompted(bool),
    State(Arc<Snapshot>),
    Settled(Arc<Snapshot>),
}

/// What has changed of one tool call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolUpdate {
    pub id: Untrusted,
    /// This and the next two come as it starts.
    pub name: Option<Untrusted>,
    pub subject: Option<Untrusted>,
    pub arguments: Option<Data>,
    /// All of it so far.
    pub output: Option<Untrusted>,
    /// Set as it ends.
    pub is_error: Option<bool>,
}

/// What a tool call does to one file. Its texts are raw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileChange {
    pub tool_call_id: Untrusted,
    pub path: String,
    /// Null for a new file.
    pub old_text: Option<String>,
    pub new_text: String,
}

/// It waits for `omp.client.answer`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientRequest {
    pub request_id: u64,
    pub method: Name,
    pub params: Data,
}

/// What the scripts offer this session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub commands: Vec<ScriptCommand>,
    /// `omp.scripts.render` may change what is shown.
    pub renders: bool,
}

words! {
    PermissionKind {
        AllowOnce = "allow_once",
        AllowAlways = "allow_always",
        RejectOnce = "reject_once",
        RejectAlways = "reject_always",
    }

    PermissionOutcome {
        Selected = "selected",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    pub name: String,
    pub kind: PermissionKind,
}

impl PermissionOption {
    pub fn defaults() -> Vec<Self> {
        let names = [
            (PermissionKind::AllowOnce, "Allow once"),
            (PermissionKind::AllowAlways, "Always allow"),
            (PermissionKind::RejectOnce, "Reject"),
            (PermissionKind::RejectAlways, "Always reject"),
        ];
        names.map(|(kind, name)| Self { option_id: kind.to_string(), name: name.to_owned(), kind }).into()
    }
}

impl Update {
    /// Roughly what it takes in memory.
    pub fn bytes(&self) -> usize {
        let length = |data: &Data| data.json().get().len();
        let held = match self {
            Self::Text(text) | Self::Thought(text) | Self::Notice(text) => text.len(),
            Self::Tool(tool) => {
                tool.arguments.as_ref().map_or(0, length) + tool.output.as_ref().map_or(0, |text| text.len())
            }
            Self::Diff(change) => change.new_text.len() + change.old_text.as_ref().map_or(0, String::len),
            Self::Approval(request) => request.action.details.len(),
            Self::Request(request) => length(&request.params),
            Self::State(_) | Self::Settled(_) => USUAL_SNAPSHOT_BYTES,
            Self::ApprovalOver(_) | Self::RequestOver(_) | Self::Offer(_) | Self::Prompted(_) => 0,
        };
        size_of::<SessionUpdate>() + held
    }
}
