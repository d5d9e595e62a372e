//! Turns omp's stdout into frames.
//!
//! omp repeats the whole answer twice in every delta, so nearly all bytes are of no use. A line that begins as
//! expected is read only as far as its delta and is never copied; any other line is parsed in full.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bridge::Envelope;
use super::frame::{Frame, Stream};
use super::json::repair_surrogates;
use super::message::Message;
use crate::text::Sanitizer;

const MAX_LINE_BYTES: usize = 4 << 20;
const MAX_JOINED_BYTES: usize = 64 << 20;

/// Large, frequent, and repeated by other frames.
const USELESS: [&[u8]; 3] = [b"message_start\"", b"turn_end\"", b"tool_execution_update\""];

#[derive(Debug, Default)]
pub struct Decoder {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// The current line is dealt with, or too long.
    skips_line: bool,
    /// A frame that comes in chunks, and whose last has not come.
    partial_frame: Option<PartialFrame>,
    text: Sanitizer,
    thought: Sanitizer,
}

#[derive(Debug)]
struct PartialFrame {
    id: String,
    next_index: usize,
    bytes: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrameChunk {
    chunk_id: String,
    index: usize,
    count: usize,
    data: String,
}

#[derive(Deserialize)]
struct StreamEvent {
    r#type: String,
    #[serde(default)]
    delta: String,
}

/// What the start of a line says of all of it.
enum Skimmed {
    Useless,
    Update(StreamEvent),
}

impl Decoder {
    /// Takes the next bytes, cut anywhere. Lines that are not frames, or not known ones, are skipped.
    pub fn feed(&mut self, mut bytes: &[u8], frames: &mut Vec<Frame>) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.take_piece(&bytes[..end], true, frames);
            self.skips_line = false;
            bytes = &bytes[end + 1..];
        }
        self.take_piece(bytes, false, frames);
    }

    fn take_piece(&mut self, piece: &[u8], ends_line: bool, frames: &mut Vec<Frame>) {
        let mut held = std::mem::take(&mut self.line);
        if self.skips_line || held.len() + piece.len() > MAX_LINE_BYTES {
            self.skips_line = true;
            return;
        }
        let line = if held.is_empty() {
            piece
        } else {
            held.extend_from_slice(piece);
            &held
        };
        if let Some(skimmed) = skim(line) {
            self.skips_line = true;
            frames.extend(self.frame_of(skimmed));
        } else if ends_line {
            frames.extend(self.parse(line));
        } else {
            self.line = if held.is_empty() { piece.to_vec() } else { held };
        }
    }

    fn frame_of(&mut self, skimmed: Skimmed) -> Option<Frame> {
        match skimmed {
            Skimmed::Update(update) => self.delta(&update),
            Skimmed::Useless => None,
        }
    }

    fn delta(&mut self, update: &StreamEvent) -> Option<Frame> {
        Some(match &*update.r#type {
            "text_delta" => Frame::Delta(Stream::Text, self.text.clean(&update.delta)),
            "thinking_delta" => Frame::Delta(Stream::Thought, self.thought.clean(&update.delta)),
            "toolcall_start" | "toolcall_delta" => Frame::Delta(Stream::ToolArguments, Default::default()),
            _ => return None,
        })
    }

    fn parse(&mut self, line: &[u8]) -> Option<Frame> {
        #[derive(Deserialize)]
        struct Tag {
            r#type: String,
        }
        #[derive(Deserialize)]
        struct Wrapped<T> {
            #[serde(alias = "message")]
            payload: T,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct MessageUpdate {
            assistant_message_event: StreamEvent,
        }
        fn read<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
            serde_json::from_slice(json).ok()
        }

        let json = &*repair_surrogates(line);
        Some(match &*read::<Tag>(json)?.r#type {
            "rpc_chunk" => return self.join(read(json)?),
            "message_update" => return self.delta(&read::<MessageUpdate>(json)?.assistant_message_event),
            "message_end" => {
                let message: Box<Message> = read::<Wrapped<_>>(json)?.payload;
                if message.is_assistant() {
                    self.text = Sanitizer::default();
                    self.thought = Sanitizer::default();
                }
                Frame::MessageEnd(message)
            }
            "ready" => Frame::Ready(read(json)?),
            "response" => Frame::Response(read(json)?),
            "agent_start" => Frame::AgentStart,
            "agent_end" => Frame::AgentEnd(read(json)?),
            "turn_start" => Frame::TurnStart,
            "tool_execution_start" => Frame::ToolStart(read(json)?),
            "tool_execution_end" => Frame::ToolEnd(read(json)?),
            "auto_retry_start" => Frame::RetryStart(read(json)?),
            "auto_retry_end" => Frame::RetryEnd,
            "auto_compaction_start" => Frame::Compacting(true),
            "auto_compaction_end" => Frame::Compacting(false),
            "extension_ui_request" => match read(json).and_then(Envelope::open) {
                Some(from_bridge) => from_bridge,
                None => Frame::Dialog(read(json)?),
            },
            "model_changed" | "retry_fallback_applied" => Frame::ModelChanged,
            "thinking_level_changed" => Frame::ThinkingChanged(read(json)?),
            "command_output" => Frame::CommandOutput(read(json)?),
            "subagent_lifecycle" => Frame::SubagentLifecycle(read::<Wrapped<_>>(json)?.payload),
            "subagent_progress" => Frame::SubagentProgress(read::<Wrapped<_>>(json)?.payload),
            "prompt_result" => Frame::PromptResult(read(json)?),
            "session_settled" => Frame::SessionSettled,
            _ => return None,
        })
    }

    /// A piece that is out of order, or one too many, drops the frame that it belongs to.
    fn join(&mut self, chunk: FrameChunk) -> Option<Frame> {
        let begun = self.partial_frame.take();
        let mut partial_frame = if chunk.index == 0 {
            PartialFrame { id: chunk.chunk_id, next_index: 0, bytes: Vec::new() }
        } else {
            begun.filter(|begun| begun.id == chunk.chunk_id && begun.next_index == chunk.index)?
        };
        BASE64_STANDARD.decode_vec(chunk.data, &mut partial_frame.bytes).ok()?;
        partial_frame.next_index += 1;
        if partial_frame.bytes.len() > MAX_JOINED_BYTES {
            return None;
        }
        if partial_frame.next_index < chunk.count {
            self.partial_frame = Some(partial_frame);
            return None;
        }
        match skim(&partial_frame.bytes) {
            Some(skimmed) => self.frame_of(skimmed),
            None => self.parse(&partial_frame.bytes),
        }
    }
}

/// `None` where this start of a line does not settle what the line means.
fn skim(line: &[u8]) -> Option<Skimmed> {
    let rest = line.strip_prefix(b"{\"type\":\"")?;
    let Some(rest) = rest.strip_prefix(b"message_update\",\"assistantMessageEvent\":{\"type\":") else {
        return USELESS.iter().any(|name| rest.starts_with(name)).then_some(Skimmed::Useless);
    };
    let (kind, rest) = leading_string(rest)?;
    if kind != "text_delta" && kind != "thinking_delta" {
        return Some(Skimmed::Update(StreamEvent { r#type: kind, delta: String::new() }));
    }
    let rest = rest.strip_prefix(b",\"contentIndex\":")?;
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (delta, _) = leading_string(rest[digits..].strip_prefix(b",\"delta\":")?)?;
    Some(Skimmed::Update(StreamEvent { r#type: kind, delta }))
}

fn leading_string(json: &[u8]) -> Option<(String, &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    let string = values.next()?.ok()?;
    Some((string, &json[values.byte_offset()..]))
}
