//! omp's session files, read from a bounded head and tail. Cut and damaged lines are skipped.

use std::iter;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::json::{lenient, parse};
use super::message::{Message, StopReason};
use crate::api::results::TranscriptCall;
use crate::api::{LastStatus, Millis, TranscriptMessage, limits};
use crate::text::Untrusted;

/// omp writes this into a turn that it finds unfinished when it reopens a session.
const PROCESS_EXITED: &str = "Previous OMP process exited";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Header {
    r#type: String,
    pub id: Untrusted,
    pub cwd: String,
    /// The session that it is a copy of.
    #[serde(rename = "parentSession")]
    pub parent: Option<Untrusted>,
    #[serde(default)]
    timestamp: String,
}

impl Header {
    /// It follows the title's slot, or in older files comes first.
    pub fn find(head: &[u8]) -> Option<Self> {
        let mut candidates = lines(head).take(4).filter(|line| !line.starts_with(b"{\"type\":\"title\""));
        candidates.find_map(|line| parse::<Self>(line).filter(|header| header.r#type == "session"))
    }

    pub fn created_at(&self) -> Option<Millis> {
        millis(&self.timestamp)
    }
}

fn millis(timestamp: &str) -> Option<Millis> {
    let time = humantime::parse_rfc3339(timestamp).ok()?;
    let since_epoch = time.duration_since(std::time::UNIX_EPOCH).ok()?;
    Some(since_epoch.as_millis() as Millis)
}

/// Whether it is spelt as omp spells an id: a UUID in lower case. So it is no prefix of another, and none of our ids.
pub fn is_session_id(text: &str) -> bool {
    let is_hex = |letter| matches!(letter, '0'..='9' | 'a'..='f' | '-');
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(is_hex)
}

/// The id in a name such as omp gives a session's file: `TIME_ID.jsonl`.
pub fn session_id_in(file: &Path) -> Option<&str> {
    let (time, id) = file.file_name()?.to_str()?.strip_suffix(".jsonl")?.split_once('_')?;
    let is_time = time.chars().all(|letter| matches!(letter, '0'..='9' | '-' | 'T' | 'Z'));
    (is_time && is_session_id(id)).then_some(id)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FileEntry {
    r#type: String,
    title: Option<Untrusted>,
    #[serde(deserialize_with = "lenient")]
    model: Option<Untrusted>,
    custom_type: Option<String>,
    message: Option<Message>,
}

fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split(|&byte| byte == b'\n')
}

fn entries(bytes: &[u8]) -> impl DoubleEndedIterator<Item = FileEntry> {
    lines(bytes).filter_map(parse)
}

/// What a listing says of one file.
#[derive(Debug, PartialEq)]
pub struct Summary {
    pub title: Option<Untrusted>,
    pub model: Option<Untrusted>,
    pub last_status: LastStatus,
    /// An exit marker stands after the last word of the user or the model.
    pub exited: bool,
}

impl Summary {
    /// `is_whole` says that `tail` reaches back to the start of the file.
    pub fn read(head: &[u8], tail: &[u8], is_whole: bool) -> Self {
        let title = entries(head).find_map(|entry| match entry.message {
            Some(message) => message.is_prompt().then_some(message.text),
            None => entry.title?.unless_blank(),
        });
        let exited = entries(tail)
            .rev()
            .take_while(|entry| !entry.message.as_ref().is_some_and(speaks))
            .any(|entry| entry.custom_type.as_deref() == Some("session_exit"));
        let mut messages = entries(tail).rev().filter_map(|entry| entry.message);
        let last_status = match messages.find(|message| speaks(message) || &*message.role == "toolResult") {
            Some(message) => status_after(&message),
            None if is_whole => LastStatus::Empty,
            None if exited => LastStatus::Exited,
            None => LastStatus::Unknown,
        };
        Self {
            title: title.map(|title| title.line(limits::TITLE)),
            model: last_model(tail).or_else(|| last_model(head)).map(|model| model.line(limits::NAME)),
            last_status,
            exited,
        }
    }
}

fn speaks(message: &Message) -> bool {
    message.is_prompt() || message.is_assistant()
}

fn status_after(message: &Message) -> LastStatus {
    let was_cut_off = message.error_message.as_ref().is_some_and(|error| error.starts_with(PROCESS_EXITED));
    if was_cut_off || !message.is_assistant() {
        return LastStatus::Interrupted;
    }
    match message.stop_reason {
        Some(StopReason::ToolUse) => LastStatus::Interrupted,
        Some(StopReason::Stop | StopReason::Length) => LastStatus::Completed,
        Some(StopReason::Error) => LastStatus::Error,
        Some(StopReason::Aborted) => LastStatus::Aborted,
        None => LastStatus::Unknown,
    }
}

fn last_model(bytes: &[u8]) -> Option<Untrusted> {
    entries(bytes).rev().find_map(|entry| match entry.message {
        Some(message) => Some(format!("{}/{}", message.provider?, message.model?).into()),
        None if entry.r#type == "model_change" => entry.model,
        None => None,
    })
}

/// The user's messages, each on lines of its own.
pub fn prompts(bytes: &[u8]) -> String {
    let prompts = entries(bytes).filter_map(|entry| entry.message).filter(Message::is_prompt);
    prompts.map(|prompt| format!("{}\n", prompt.text)).collect()
}

/// The messages in `bytes`, newest first, each with the offset of its line. Each text has at most about `most`
/// characters.
pub fn messages_from_the_end(bytes: &[u8], most: usize) -> impl Iterator<Item = (usize, TranscriptMessage)> {
    let line_ends = iter::once(bytes.len()).chain(memchr::memrchr_iter(b'\n', bytes));
    lines(bytes).rev().zip(line_ends).filter_map(move |(line, end)| {
        let message = transcript_message(line, most)?;
        Some((end - line.len(), message))
    })
}

/// The last of the messages that were written before `time`, oldest first.
pub fn messages_before(bytes: &[u8], time: Millis) -> Vec<TranscriptMessage> {
    const MOST_BYTES: usize = 512 << 10;
    let is_earlier =
        |line: &&[u8]| parse::<Dated>(line).and_then(|it| millis(&it.timestamp)).is_some_and(|at| at < time);
    let mut messages = Vec::new();
    let mut size = 0;
    for message in
        lines(bytes).rev().filter(is_earlier).filter_map(|line| transcript_message(line, limits::TOOL_OUTPUT))
    {
        if size > MOST_BYTES {
            break;
        }
        size += message.with_calls().len();
        messages.push(message);
    }
    messages.reverse();
    messages
}

#[derive(Deserialize)]
struct Dated {
    timestamp: String,
}

fn transcript_message(line: &[u8], most: usize) -> Option<TranscriptMessage> {
    let message = parse::<FileEntry>(line)?.message?;
    let calls = if message.is_assistant() { calls_in(line, most) } else { Vec::new() };
    let text = message.text.unless_blank().or(message.error_message).unwrap_or_default();
    Some(TranscriptMessage {
        role: message.role.line(limits::TOOL_NAME),
        tool_name: message.tool_name.map(|name| name.line(limits::TOOL_NAME)),
        text: text.ends(most),
        calls,
    })
}

/// A [`FileEntry`] again, with the blocks that a [`Message`] leaves out.
#[derive(Deserialize)]
struct EntryWithCalls {
    message: MessageWithCalls,
}

#[derive(Deserialize)]
struct MessageWithCalls {
    content: Vec<CallBlock>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallBlock {
    r#type: String,
    name: Untrusted,
    arguments: serde_json::Map<String, Value>,
}

fn calls_in(line: &[u8], most: usize) -> Vec<TranscriptCall> {
    let Some(EntryWithCalls { message }) = parse(line) else { return Vec::new() };
    let calls = message.content.into_iter().filter(|block| block.r#type == "toolCall");
    calls.map(|call| transcript_call(call, most)).collect()
}

fn transcript_call(call: CallBlock, most: usize) -> TranscriptCall {
    let CallBlock { name, mut arguments, .. } = call;
    // The model's own remark on the call.
    arguments.remove("i");
    let main_argument = if &*name == "yield" { "data" } else { "command" };
    let subject = match arguments.remove(main_argument) {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => Value::Object(arguments).to_string(),
    };
    TranscriptCall { name: name.line(limits::TOOL_NAME), subject: Untrusted::from(subject).ends(most) }
}
