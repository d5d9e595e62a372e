//! The commands that we write to omp's stdin.

use std::path::PathBuf;

use serde::Serialize;

use crate::api::Thinking;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Request {
    NegotiateProtocol {
        protocol_version: u32,
    },
    SetSubagentSubscription {
        level: &'static str,
    },
    SetEventFilter {
        events: (),
        message_updates: &'static str,
    },
    SetSessionName {
        name: String,
    },
    GetState,
    Prompt {
        message: String,
        streaming_behavior: Queueing,
    },
    Abort,
    AbortAndRestoreQueue,
    NewSession,
    SwitchSession {
        session_path: PathBuf,
    },
    SetModel {
        provider: String,
        model_id: String,
    },
    SetThinkingLevel {
        level: Thinking,
    },
    ExtensionUiResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cancelled: Option<bool>,
    },
}

/// Where omp puts a prompt that finds it busy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Queueing {
    Steer,
    FollowUp,
}

impl Request {
    /// The `command` that omp's reply names.
    pub fn name(&self) -> String {
        let fields = serde_json::to_value(self).unwrap_or_default();
        fields["type"].as_str().unwrap_or_default().to_owned()
    }

    /// One line of input, newline included.
    pub fn encode(&self, id: &str) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct RequestLine<'a> {
            id: &'a str,
            #[serde(flatten)]
            request: &'a Request,
        }
        let mut line = serde_json::to_vec(&RequestLine { id, request: self })?;
        line.push(b'\n');
        Ok(line)
    }
}
