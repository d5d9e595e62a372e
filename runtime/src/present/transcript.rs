//! A transcript's entries as lines for a person.

use lemon_omp_protocol::api::{Delivery, Entry};

use super::format::{self, BAD, BOLD, BUSY, DIM, WARN, paint};

const OUTPUT_LINES: usize = 6;

/// Each line begins with `margin`, so that quoted text cannot pass for a line of ours.
fn quoted(margin: &str, text: &str) -> String {
    text.lines().map(|line| format!("{margin}{line}")).collect::<Vec<_>>().join("\n")
}

/// `None` for what has no line of its own.
pub fn describe(entry: &Entry) -> Option<String> {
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
            let mut lines: Vec<_> =
                output.lines().filter(|line| !line.trim().is_empty()).take(OUTPUT_LINES + 1).collect();
            if let Some(last) = lines.get_mut(OUTPUT_LINES) {
                *last = "…";
            }
            lines.first()?;
            paint(if *is_error { BAD } else { DIM }, quoted(if *is_error { "  ✗ " } else { "  │ " }, &lines.join("\n")))
        }
        Entry::Notice { text } => paint(WARN, quoted("! ", text)),
        Entry::TurnEnd { outcome, error } => {
            let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            paint(format::outcome_style(*outcome), format!("── {outcome}{cause}"))
        }
    })
}
