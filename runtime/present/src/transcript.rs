//! A transcript's entries as lines for a person.

use lemon_omp_protocol::api::{Delivery, Entry, TranscriptMessage};

use crate::format::{self, BAD, BOLD, BUSY, DIM, WARN, paint};

/// Of a command's output. Its verdict is at the end.
const FIRST_LINES: usize = 3;
const LAST_LINES: usize = 6;

/// Each line begins with `margin`, so that quoted text cannot pass for a line of ours.
fn quoted(margin: &str, text: &str) -> String {
    text.lines().map(|line| format!("{margin}{line}")).collect::<Vec<_>>().join("\n")
}

/// `None` for what has no line of its own.
pub fn describe(entry: &Entry) -> Option<String> {
    describe_with(entry, first_and_last_lines)
}

pub fn describe_whole(entry: &Entry) -> Option<String> {
    describe_with(entry, |output| output.trim_end().to_owned())
}

/// A message of a stored conversation, as a log would have it.
pub fn entries_of(message: &TranscriptMessage) -> Vec<Entry> {
    let text = message.text.clone().unless_blank();
    let said = match (&*message.role, &message.tool_name) {
        (_, Some(name)) => {
            let output = text.unwrap_or_default();
            Some(Entry::ToolEnd { name: name.clone(), is_error: false, in_background: false, output })
        }
        ("user", None) => text.map(|text| Entry::Message { delivery: Delivery::Prompt, text }),
        ("assistant", None) => text.map(|text| Entry::Answer { text }),
        (_, None) => text.map(|text| Entry::Notice { text }),
    };
    let calls = message.calls.iter();
    let calls = calls.map(|call| Entry::ToolStart { name: call.name.clone(), subject: Some(call.subject.clone()) });
    said.into_iter().chain(calls).collect()
}

pub fn subagent_message(message: &TranscriptMessage) -> String {
    let heading = match &message.tool_name {
        Some(tool) => format!("{} ({tool})", message.role),
        None => message.role.to_string(),
    };
    format::block(paint(BOLD, heading), "  ", &message.with_calls())
}

fn first_and_last_lines(output: &str) -> String {
    let mut lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.len() > FIRST_LINES + LAST_LINES + 1 {
        lines.splice(FIRST_LINES..lines.len() - LAST_LINES, ["… (`lemon-omp log --full` has the rest)"]);
    }
    lines.join("\n")
}

fn describe_with(entry: &Entry, shown: fn(&str) -> String) -> Option<String> {
    Some(match entry {
        Entry::TextDelta { .. } | Entry::ThoughtDelta { .. } => return None,
        Entry::Message { delivery, text } => {
            let label = match delivery {
                Delivery::Prompt => "",
                Delivery::Steer => "(steer) ",
                Delivery::FollowUp => "(follow-up) ",
                Delivery::Redirect => "(redirect) ",
            };
            paint(BOLD, quoted("> ", &format!("{label}{text}")))
        }
        Entry::Answer { text } | Entry::Say { text } => text.trim_end().to_owned(),
        Entry::ToolStart { name, subject } => {
            let subject = subject.as_ref().map(|subject| format!(" {}", subject.trim().replace('\n', "\n    ")));
            format!("{}{}", paint(BUSY, format!("● {name}")), subject.unwrap_or_default())
        }
        Entry::ToolEnd { name, in_background: true, .. } => {
            format::dim(format!("  │ {name} goes on in the background"))
        }
        Entry::ToolEnd { is_error, output, .. } => {
            let output = shown(output);
            if output.is_empty() {
                return None;
            }
            if *is_error { paint(BAD, quoted("  ✗ ", &output)) } else { paint(DIM, quoted("  │ ", &output)) }
        }
        Entry::Asked { text } => paint(WARN, quoted("? ", text)),
        Entry::Answered { text, by } => paint(BOLD, quoted("> ", &format!("(answer by {by}) {text}"))),
        Entry::Notice { text } => paint(WARN, quoted("! ", text)),
        Entry::TurnEnd { outcome, error } => {
            let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            paint(format::outcome_style(*outcome), format!("── {outcome}{cause}"))
        }
    })
}
