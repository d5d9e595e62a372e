//! What the model sees, as OpenAI's chat messages. Their text is raw.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BadValue;
use super::words::words;

words! {
    Role {
        User = "user",
        Developer = "developer",
        Assistant = "assistant",
        Tool = "tool",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChatMessage {
    pub role: Role,
    /// A list of parts where there is an image.
    // The reference page shows only the usual case. The bridge's types, which a test generates, need both.
    #[cfg_attr(not(test), schemars(with = "Option<String>"))]
    pub content: Option<Content>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// Only where `send-reasoning?` is `#true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "must be a string, or a list of text and image_url parts")]
pub enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    Text { text: String },
    ImageUrl { image_url: Image },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Image {
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "function")]
pub struct ToolCall {
    pub id: String,
    pub function: Function,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Function {
    pub name: String,
    /// A JSON object, as text.
    pub arguments: String,
}

impl Part {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            Self::ImageUrl { .. } => None,
        }
    }
}

impl ChatMessage {
    pub fn user(text: String) -> Self {
        Self {
            role: Role::User,
            content: Some(Content::Text(text)),
            tool_calls: Vec::new(),
            tool_call_id: None,
            reasoning_content: None,
        }
    }

    /// Without its images.
    pub fn text(&self) -> String {
        match &self.content {
            Some(Content::Text(text)) => text.clone(),
            Some(Content::Parts(parts)) => parts.iter().filter_map(Part::text).collect(),
            None => String::new(),
        }
    }
}

/// Messages in which each tool call is followed by its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<ChatMessage>")]
#[schemars(inline)]
pub struct Conversation(Vec<ChatMessage>);

impl From<Conversation> for Vec<ChatMessage> {
    fn from(conversation: Conversation) -> Self {
        conversation.0
    }
}

impl TryFrom<Vec<ChatMessage>> for Conversation {
    type Error = BadValue;

    fn try_from(messages: Vec<ChatMessage>) -> Result<Self, BadValue> {
        let unanswered = |call: &str| BadValue::new(&format!("must follow the tool call {call:?} with its result"));
        let mut open = Vec::<&str>::new();
        for (at, message) in messages.iter().enumerate() {
            let bad = |rule| Err(BadValue::new(&format!("must not have {rule} (message {})", at + 1)));
            if message.role == Role::Tool {
                let is_answered = |call: &&str| Some(*call) == message.tool_call_id.as_deref();
                let Some(answered) = open.iter().position(is_answered) else {
                    return bad("a tool's result without its call");
                };
                open.swap_remove(answered);
            } else if let Some(call) = open.first() {
                return Err(unanswered(call));
            } else if message.role != Role::Assistant && message.content.is_none() {
                return bad("a message with no content");
            }
            if message.role != Role::Assistant && !message.tool_calls.is_empty() {
                return bad("tool calls of anyone but the assistant");
            }
            open.extend(message.tool_calls.iter().map(|call| &*call.id));
        }
        match open.first() {
            Some(call) => Err(unanswered(call)),
            None => Ok(Self(messages)),
        }
    }
}

#[cfg(test)]
mod tests;
