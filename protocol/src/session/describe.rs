//! A tool call as the person who approves it must see it: whole, and with nothing hidden.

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
pub(super) fn from_title(title: &str) -> Description {
    let shown = reveal(title.split_once('\n').map_or("", |(_, rest)| rest));
    let warning = "[This is only omp's summary: it may be cut, and it leaves out arguments such as cwd and env.]";
    Description { details: format!("{warning}\n{shown}").into(), identity: None }
}

pub(super) fn from_arguments(call: &Announcement, arguments: &[Argument]) -> Description {
    let field = |argument: &Argument| match (&call.replaces, argument.text()) {
        (Some(old), new) if argument.name == "content" => match old.lines().count() {
            0 => block("content, of a new file", &diff(old, &new)),
            lines if lines + new.lines().count() <= MAX_COMPARED_LINES => block("content, as a diff", &diff(old, &new)),
            lines => block(&format!("content, in place of all {lines} lines of the file"), &new),
        },
        (_, value) => block(&argument.name, &value),
    };
    let text: String = arguments.iter().map(field).chain([block("(folder)", &call.cwd)]).collect();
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

/// A margin keeps a line of one value from passing for the name of another.
fn block(name: &str, value: &str) -> String {
    let (name, value) = (reveal(name).replace('\n', "\\n"), reveal(value));
    if value.contains('\n') {
        value.split_terminator('\n').fold(format!("{name}:\n"), |text, line| text + "│ " + line + "\n")
    } else {
        format!("{name}: {value}\n")
    }
}

fn diff(old: &str, new: &str) -> String {
    match similar::TextDiff::from_lines(old, new).unified_diff().to_string() {
        same if same.is_empty() => "(no change)".to_owned(),
        changes => changes,
    }
}
