//! What our extension inside omp says, and what we ask of it. It travels as JSON inside dialogs that carry our name.
//!
//! The bridge's TypeScript types are generated from these. After a change, run
//! `UPDATE_DOCS=1 cargo test -p lemon-omp-protocol --lib`, and `tsc` shows what the bridge must follow.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::{ToolEnd, ToolStart};
use super::json::{lenient, parse};
use crate::api::params::CallTool;
use crate::api::script::{Manifest, Order, Outcome, Point};
use crate::api::{ApprovalMode, ChatMessage, Conversation, FileChange, ModelSelector, ToolUpdate, Usage};
use crate::text::Untrusted;

const CHANNEL: &str = "lemon-omp";

/// Each is an object whose one key says which.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum FromBridge {
    Hello(Hello),
    Call(Box<CallReport>),
    /// The end of the directive with this number.
    Done(u64, Outcome),
    /// Of a call that we asked for, which omp does not report.
    ToolStart(Box<ToolStart>),
    ToolEnd(Box<ToolEnd>),
    /// This and the next are only for a client.
    Progress(Box<ToolUpdate>),
    Change(Box<FileChange>),
    /// From here on, each waits for an answer. This one's is a list of directives.
    Listening {},
    /// To the job with this name. A cancel waits for nothing.
    Hook(String, Order),
    Announcement(Box<Announcement>),
    /// The model has called `ask`. The answer is that tool's result.
    Questions(Vec<AskedQuestion>),
    /// An agent is about to call the model.
    Gate {
        subagent: Option<Untrusted>,
        /// It may run beside the agent's own call.
        #[serde(default)]
        compaction: bool,
        /// Background work has results that the model has not got, or a subagent will bring some.
        #[serde(default, rename = "resultsDue")]
        results_due: bool,
    },
}

/// A model call that has ended.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct CallReport {
    pub subagent: Option<Untrusted>,
    pub provider: Untrusted,
    pub model: Untrusted,
    #[serde(deserialize_with = "super::message::usage")]
    #[cfg_attr(test, schemars(with = "super::message::ReportedUsage"))]
    pub usage: Usage,
    /// The provider did not report all of that.
    pub is_estimate: bool,
    /// It was made with a log-in, and not with a key.
    pub is_subscription: bool,
}

/// What the bridge can do on this omp.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    #[serde(deserialize_with = "lenient")]
    pub abilities: Vec<Ability>,
}

impl Hello {
    /// Why approvals would not be binding on this omp. A session must not start while there is a reason.
    pub fn why_not_binding(&self, requested: Option<ApprovalMode>) -> Option<&'static str> {
        let Some(mode) = self.mode else {
            return Some(
                "this omp does not let the bridge read its approval mode, \
                 or its setting tools.approvalMode names no mode",
            );
        };
        if requested.is_some_and(|requested| mode < requested) {
            Some("this omp runs in a looser approval mode than the one asked for")
        } else if !self.filters_rules {
            Some("this omp does not let the bridge take out a workspace's own allow rules")
        } else if mode > ApprovalMode::Yolo && !self.gates_subagents {
            Some("this omp does not let the bridge make subagents ask for approval")
        } else {
            None
        }
    }
}

/// What needs omp's internals, and is refused where they are missing.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Ability {
    Transcript,
    Tools,
    Completions,
    ModelHooks,
    Settings,
}

impl Ability {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Transcript => "read or change the transcript",
            Self::Tools => "call or wrap tools",
            Self::Completions => "call a model",
            Self::ModelHooks => "wrap model calls",
            Self::Settings => "change its settings",
        }
    }

    pub fn needed_for(manifest: &Manifest) -> impl Iterator<Item = Self> + use<> {
        use Point::*;

        let mut needed = Vec::new();
        if manifest.uses(&[Tools, RunToolCall, ExecuteTool, ToolResultMessage]) {
            needed.push(Self::Tools);
        }
        if manifest.uses(&[SystemPrompt, Tools, BuildRequest, CallModel, OnChunk, StopReason]) {
            needed.push(Self::ModelHooks);
        }
        needed.into_iter()
    }
}

/// What the bridge reads as omp starts.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Setup<'a> {
    pub manifest: &'a Manifest,
    pub has_client: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Directive {
    Adopt(Arc<Manifest>),
    SetMode(ApprovalMode),
    Transcript {},
    Append(Conversation),
    Replace(Conversation),
    CallTool(CallTool),
    Complete(CompletionRequest),
    /// Ends those two.
    Abort {},
    /// Answered with [`PendingWork`].
    PendingWork {},
    /// Adds text for the model to the conversation, and begins no turn.
    Note(String),
    /// Adds text for the model to the next result of a tool.
    ToolNote(String),
    /// Runs omp's loop from where the conversation ends, with no prompt.
    GoOn {},
}

/// With the number that its `done` is to have, or with none if it has no answer.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct NumberedDirective(pub Option<u64>, pub Directive);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PendingWork {
    /// omp is at work, or has something under way that can make it go on with no prompt.
    pub pending: bool,
    /// A background command has printed something since the last time that this was asked.
    #[serde(default, rename = "hasPrinted")]
    pub has_printed: bool,
    /// Commands that still run are all that is pending.
    #[serde(default, rename = "onlyCommands")]
    pub only_commands: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CompletionRequest {
    pub messages: Vec<ChatMessage>,
    pub system: Option<String>,
    pub model: Option<ModelSelector>,
}

impl Directive {
    pub fn needs(&self) -> Vec<Ability> {
        match self {
            Self::Adopt(_) | Self::Abort {} | Self::PendingWork {} | Self::GoOn {} => vec![],
            Self::Note(_) | Self::ToolNote(_) => vec![],
            Self::SetMode(_) => vec![Ability::Settings],
            Self::Transcript {} | Self::Append(_) | Self::Replace(_) => vec![Ability::Transcript],
            Self::CallTool(CallTool { record: Some(true), .. }) => vec![Ability::Tools, Ability::Transcript],
            Self::CallTool(_) => vec![Ability::Tools],
            Self::Complete(_) => vec![Ability::Completions],
        }
    }
}

/// The call that omp's next approval dialog is about. Its text is raw.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Announcement {
    pub tool: String,
    pub id: Option<Untrusted>,
    pub cwd: String,
    pub subagent: Option<Untrusted>,
    pub reason: Option<Untrusted>,
    /// Absent where the bridge cannot be sure of them.
    pub arguments: Option<Vec<Argument>>,
    /// For a write, the file's present text.
    pub replaces: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

/// As the model wrote it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AskedQuestion {
    pub question: Untrusted,
    #[serde(default)]
    pub options: Vec<AskedOption>,
    pub multi: Option<bool>,
    /// An option's index, from 0.
    pub recommended: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AskedOption {
    pub label: Untrusted,
    pub description: Option<Untrusted>,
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
        // What waits for no answer comes as a status, and the rest as a prompt for input.
        let json = if self.status_key == CHANNEL {
            self.status_text
        } else if self.title == CHANNEL {
            self.placeholder
        } else {
            return None;
        };
        let message = parse(json.as_bytes())?;
        Some(super::Frame::Bridge(self.id, message))
    }
}

// It reads and writes a file, which nothing in `src` may do.
#[cfg(test)]
#[path = "../../tests/bridge/typescript.rs"]
mod typescript;
