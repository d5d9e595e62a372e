//! The frames on omp's stdout that matter to us, with only the fields that we read.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::bridge::FromBridge;
use super::json::lenient;
use super::message::{BackgroundJob, Message, text_blocks};
use crate::api::{Data, Dollars, TurnOutcome};
use crate::text::Untrusted;

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    Ready(Ready),
    Response(Box<Response>),
    AgentStart,
    AgentEnd(AgentEnd),
    /// One model call begins; a user's turn has many.
    TurnStart,
    Delta(Stream, Untrusted),
    MessageEnd(Box<Message>),
    ToolStart(Box<ToolStart>),
    ToolEnd(Box<ToolEnd>),
    RetryStart(Retry),
    RetryEnd,
    Compacting(bool),
    Dialog(Dialog),
    /// With the id of the dialog that carries it.
    Bridge(String, FromBridge),
    ModelChanged,
    ThinkingChanged(ThinkingChanged),
    CommandOutput(CommandOutput),
    SubagentLifecycle(Box<Lifecycle>),
    SubagentProgress(Box<ProgressReport>),
    PromptResult(PromptResult),
    SessionSettled,
}

impl Frame {
    /// Whether a model call may be about to begin. A waiting completion follows the end of the one before.
    pub fn precedes_call(&self) -> bool {
        matches!(self, Self::TurnStart | Self::Bridge(_, FromBridge::Gate { .. } | FromBridge::Done(..)))
    }
}

/// What the model is writing. The text of tool arguments is not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Text,
    Thought,
    ToolArguments,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ready {
    pub supported_protocol_versions: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Response {
    /// Absent where omp did not understand the command.
    pub id: Option<String>,
    pub command: String,
    pub success: bool,
    pub error: Option<Untrusted>,
    #[serde(deserialize_with = "lenient")]
    pub data: ResponseData,
}

/// The fields of all the replies that we read; most belong to `get_state`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResponseData {
    pub session_id: Option<Untrusted>,
    pub session_file: Option<PathBuf>,
    pub session_name: Option<Untrusted>,
    #[serde(deserialize_with = "lenient")]
    pub model: Option<ModelName>,
    pub thinking_level: Option<Untrusted>,
    pub is_streaming: bool,
    pub is_compacting: bool,
    pub message_count: u64,
    #[serde(deserialize_with = "lenient")]
    pub todo_phases: Option<Vec<TodoPhase>>,
    #[serde(deserialize_with = "lenient")]
    pub context_usage: Option<ContextUsage>,
    /// Present from omp 18.11, which then also sends `prompt_result` and `session_settled`.
    pub is_settled: Option<bool>,
    pub has_pending_async_work: bool,
    pub agent_invoked: Option<bool>,
    /// An extension vetoed a change of session.
    pub cancelled: bool,
}

impl ResponseData {
    pub fn is_at_rest(&self) -> bool {
        !self.is_streaming && !self.is_compacting
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ModelName {
    pub provider: Untrusted,
    pub id: Untrusted,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContextUsage {
    pub percent: f64,
    pub context_window: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TodoPhase {
    pub name: Untrusted,
    pub tasks: Vec<TodoTask>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TodoTask {
    pub content: Untrusted,
    pub status: Untrusted,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentEnd {
    pub is_terminal: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ToolStart {
    pub tool_call_id: Untrusted,
    pub tool_name: Untrusted,
    pub intent: Option<Untrusted>,
    pub args: Data,
}

/// The arguments that tell a person what a call is about.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ToolArguments {
    pub command: Option<Untrusted>,
    pub pattern: Option<Untrusted>,
    pub query: Option<Untrusted>,
    pub path: Option<Untrusted>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ToolEnd {
    pub tool_call_id: Untrusted,
    pub tool_name: Untrusted,
    pub is_error: bool,
    #[serde(deserialize_with = "lenient")]
    #[cfg_attr(test, schemars(with = "Data"))]
    pub result: ToolOutput,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ToolOutput {
    #[serde(deserialize_with = "text_blocks")]
    pub content: Untrusted,
    #[serde(deserialize_with = "lenient")]
    pub details: ToolDetails,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ToolDetails {
    /// Set where the call goes on in the background.
    #[serde(rename = "async")]
    pub job: Option<BackgroundJob>,
    pub phases: Option<Vec<TodoPhase>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    pub attempt: u32,
    pub max_attempts: u32,
    pub error_message: Untrusted,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dialog {
    pub id: String,
    pub method: String,
    /// Raw, because an approver may have to see it.
    pub title: String,
    pub target_id: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub options: Vec<String>,
}

impl Dialog {
    /// The id of the dialog that omp takes back with this one.
    pub fn withdraws(&self) -> Option<&String> {
        if self.method == "cancel" { self.target_id.as_ref() } else { None }
    }

    pub fn blocks(&self) -> bool {
        matches!(&*self.method, "select" | "confirm" | "input" | "editor")
    }

    /// The tool's name, if this dialog is omp's approval gate.
    pub fn tool_to_approve(&self) -> Option<&str> {
        let name = self.title.lines().next()?.strip_prefix("Allow tool: ")?;
        (self.method == "select" && self.options == ["Approve", "Deny"]).then_some(name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ThinkingChanged {
    pub thinking_level: Option<Untrusted>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CommandOutput {
    pub text: Untrusted,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub id: Untrusted,
    pub status: Untrusted,
    pub index: Option<u64>,
    pub agent: Option<Untrusted>,
    pub description: Option<Untrusted>,
    pub parent_tool_call_id: Option<Untrusted>,
    pub session_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProgressReport {
    pub index: Option<u64>,
    pub agent: Option<Untrusted>,
    pub parent_tool_call_id: Option<Untrusted>,
    pub session_file: Option<PathBuf>,
    pub progress: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub id: Untrusted,
    pub description: Option<Untrusted>,
    pub assignment: Option<Untrusted>,
    pub last_intent: Option<Untrusted>,
    pub current_tool: Option<Untrusted>,
    /// Newest first.
    #[serde(deserialize_with = "lenient")]
    pub recent_tools: Vec<ChildTool>,
    /// Lines, newest first.
    #[serde(deserialize_with = "lenient")]
    pub recent_output: Vec<String>,
    pub tool_count: u64,
    pub tokens: Option<u64>,
    pub cost: Option<Dollars>,
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub duration_ms: Option<f64>,
    pub resolved_model: Option<Untrusted>,
    pub resolved_model_identity: Option<Untrusted>,
    #[serde(deserialize_with = "lenient")]
    pub retry_state: Option<Retry>,
    #[serde(deserialize_with = "lenient")]
    pub retry_failure: Option<Retry>,
    #[serde(rename = "extractedToolData", deserialize_with = "yielded")]
    pub summary: Option<Untrusted>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChildTool {
    pub tool: Untrusted,
    pub end_ms: Option<u64>,
}

/// What a subagent handed back: a string as it is, anything else as its JSON.
fn yielded<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Untrusted>, D::Error> {
    #[derive(Default, Deserialize)]
    struct ExtractedToolData {
        r#yield: Vec<Yield>,
    }
    #[derive(Deserialize)]
    struct Yield {
        data: Option<Box<RawValue>>,
    }
    let mut extracted: ExtractedToolData = lenient(field)?;
    let Some(Yield { data: Some(data) }) = extracted.r#yield.pop() else { return Ok(None) };
    let text = serde_json::from_str(data.get()).unwrap_or_else(|_| Untrusted::new(data.get()));
    Ok(Some(text))
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PromptResult {
    pub id: Option<String>,
    pub agent_invoked: Option<bool>,
    #[serde(deserialize_with = "lenient")]
    pub status: Option<TurnOutcome>,
    #[serde(deserialize_with = "error_text")]
    pub error: Option<Untrusted>,
    pub session_settled: bool,
}

fn error_text<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Untrusted>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum ReportedError {
        Text(Untrusted),
        Object { message: Untrusted },
    }
    match lenient(field)? {
        Some(ReportedError::Text(message) | ReportedError::Object { message }) => Ok(Some(message)),
        None => Ok(None),
    }
}
