//! A tool call as the person who approves it must see it: whole, and with nothing hidden.

use crate::network::Destination;
use crate::omp::bridge::{Announcement, Argument};
use crate::text::{Untrusted, reveal};

const MAX_CHARACTERS: usize = 500_000;
/// The time for a diff grows with the square of this.
const MAX_COMPARED_LINES: usize = 10_000;

pub(super) struct Description {
    pub details: Untrusted,
    /// Equal for the same tool, folder and raw arguments. `None` where they are not all known and shown.
    pub identity: Option<String>,
}

/// Without the bridge, omp's own dialog is all that there is.
fn from_title(title: &str) -> Description {
    let (_, below_first_line) = title.split_once('\n').unwrap_or_default();
    let shown = reveal(below_first_line);
    let warning = "[This is only omp's summary: it may be cut, and it leaves out arguments such as cwd and env.]";
    Description { details: format!("{warning}\n{shown}").into(), identity: None }
}

/// `title` is omp's summary, for a call whose arguments are not known.
pub(super) fn from_call(call: &Announcement, title: &str) -> Description {
    match &call.arguments {
        Some(arguments) => from_arguments(call, arguments),
        None => from_title(title),
    }
}

/// A tool's identity is a JSON list, so no grant for a tool covers a host, whatever that tool is called.
pub(super) fn from_host(host: &Destination) -> Description {
    Description { details: format!("host: {host}").into(), identity: Some(format!("host {host}")) }
}

fn from_arguments(call: &Announcement, arguments: &[Argument]) -> Description {
    let mut text: String = arguments.iter().map(|argument| describe_argument(call, argument)).collect();
    text += &block("(folder)", &call.cwd);
    let whole = Untrusted::from(text.trim_end_matches('\n').to_owned());
    let length = whole.chars().count();
    if length > MAX_CHARACTERS {
        let details =
            format!("[CUT: only {MAX_CHARACTERS} of {length} characters are shown.]\n{}", whole.head(MAX_CHARACTERS));
        return Description { details: details.into(), identity: None };
    }
    let mut sorted: Vec<_> = arguments.iter().map(|argument| (&argument.name, &argument.json)).collect();
    sorted.sort();
    Description { details: whole, identity: serde_json::to_string(&(&call.tool, &call.cwd, sorted)).ok() }
}

/// The content of a write is shown against the file that it replaces.
fn describe_argument(call: &Announcement, argument: &Argument) -> String {
    let value = argument.text();
    let old = match &call.replaces {
        Some(old) if argument.name == "content" => old,
        _ => return block(&argument.name, &value),
    };
    let old_lines = old.lines().count();
    if old_lines == 0 {
        block("content, of a new file", &diff(old, &value))
    } else if old_lines + value.lines().count() <= MAX_COMPARED_LINES {
        block("content, as a diff", &diff(old, &value))
    } else {
        block(&format!("content, in place of all {old_lines} lines of the file"), &value)
    }
}

/// A margin keeps a line of one value from passing for the name of another.
fn block(name: &str, value: &str) -> String {
    let name = reveal(name).replace('\n', "\\n");
    let value = reveal(value);
    if !value.contains('\n') {
        return format!("{name}: {value}\n");
    }
    let mut text = format!("{name}:\n");
    for line in value.split_terminator('\n') {
        text += &format!("│ {line}\n");
    }
    text
}

fn diff(old: &str, new: &str) -> String {
    let changes = similar::TextDiff::from_lines(old, new).unified_diff().to_string();
    if changes.is_empty() { "(no change)".to_owned() } else { changes }
}
