//! A message of the conversation, as frames and session files both hold it.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::lenient;
use crate::api::{Dollars, Usage};
use crate::text::Untrusted;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub role: Untrusted,
    /// The text blocks only: no thinking, no tool arguments.
    #[serde(rename = "content", deserialize_with = "text_blocks")]
    pub text: Untrusted,
    pub stop_reason: Option<StopReason>,
    #[serde(deserialize_with = "lenient")]
    pub error_status: Option<u16>,
    pub error_message: Option<Untrusted>,
    #[serde(deserialize_with = "usage")]
    pub usage: Usage,
    pub provider: Option<Untrusted>,
    pub model: Option<Untrusted>,
    pub tool_name: Option<Untrusted>,
    pub custom_type: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub details: MessageDetails,
}

impl Message {
    pub fn is_assistant(&self) -> bool {
        &*self.role == "assistant"
    }

    /// A prompt that names a skill comes back as a custom message.
    pub fn is_prompt(&self) -> bool {
        &*self.role == "user" || self.custom_type.as_deref() == Some("skill-prompt")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    Length,
    ToolUse,
    Error,
    Aborted,
    #[serde(other)]
    Stop,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct MessageDetails {
    /// The background jobs whose results this message delivers.
    pub jobs: Vec<BackgroundJob>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackgroundJob {
    pub job_id: Untrusted,
    pub state: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TextBlock {
    r#type: String,
    text: String,
}

/// Content is a string, or a list of blocks. Any other has no text.
pub(super) fn text_blocks<'de, D: Deserializer<'de>>(content: D) -> Result<Untrusted, D::Error> {
    let json = <&RawValue>::deserialize(content)?.get();
    if let Ok(text) = serde_json::from_str(json) {
        return Ok(text);
    }
    let blocks: Vec<TextBlock> = serde_json::from_str(json).unwrap_or_default();
    let texts: Vec<_> = blocks.into_iter().filter(|block| block.r#type == "text").map(|block| block.text).collect();
    Ok(texts.join("\n").into())
}

/// The usage of one call, as omp words it.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReportedUsage {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    total_tokens: Option<f64>,
    cost: ReportedCost,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
struct ReportedCost {
    total: Option<Dollars>,
}

pub(super) fn usage<'de, D: Deserializer<'de>>(field: D) -> Result<Usage, D::Error> {
    let reported: ReportedUsage = lenient(field)?;
    let count = |tokens: Option<f64>| tokens.unwrap_or(0.0) as u64;
    Ok(Usage {
        input: count(reported.input),
        output: count(reported.output),
        cache_read: count(reported.cache_read),
        cache_write: count(reported.cache_write),
        total_tokens: count(reported.total_tokens),
        cost: reported.cost.total.unwrap_or_default(),
        ..Usage::default()
    })
}
