//! A tool call in a conversation: one line, or opened to its whole command and output.

use lemon_omp_protocol::api::{Entry, SessionId, counted, limits};
use lemon_omp_protocol::text::Untrusted;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::spans::{Break, break_lines, verbatim};

/// Where the log has an entry.
pub type Source = (SessionId, u64);

#[derive(Default)]
pub struct ToolCall {
    pub name: Untrusted,
    subject: Untrusted,
    outcome: Option<Outcome>,
    /// The entries that came without their middle.
    pub abridged: Vec<Source>,
    pub is_open: bool,
}

struct Outcome {
    output: Untrusted,
    is_error: bool,
    in_background: bool,
}

impl ToolCall {
    /// Its start or its end. With a `source`, the entry may be abridged.
    pub fn take(&mut self, entry: Entry, source: Option<Source>) {
        let length = match entry {
            Entry::ToolStart { name, subject } => {
                self.name = name;
                self.subject = subject.unwrap_or_default();
                self.subject.len()
            }
            Entry::ToolEnd { name, is_error, in_background, output } => {
                let length = output.len();
                self.name = name;
                self.outcome = Some(Outcome { output, is_error, in_background });
                length
            }
            _ => 0,
        };
        self.abridged.extend(source.filter(|_| length > limits::TRANSCRIPT_MESSAGE));
    }

    pub fn lines(&self, width: usize, is_selected: bool) -> Vec<Line<'static>> {
        let name = format!("{} {}", if self.is_open { '▾' } else { '▸' }, self.name.line(40)).cyan();
        let name = if is_selected { name.reversed() } else { name };
        let verdict = self.verdict();
        if !self.is_open {
            let room = width.saturating_sub(name.width() + verdict.width() + 1);
            return vec![Line::from_iter([name, " ".into(), self.gist(room).into(), verdict])];
        }
        let mut lines = vec![Line::from_iter([name, verdict])];
        for line in self.subject.trim().lines() {
            lines.extend(verbatim("  ".into(), &[Span::styled(line, Style::new().bold())], width));
        }
        for line in self.outcome.iter().flat_map(|outcome| outcome.output.trim_end().lines()) {
            lines.extend(verbatim("  │ ".dim(), &[Span::raw(line)], width));
        }
        lines
    }

    /// An end whose start is not known has no subject, and shows how its output begins.
    fn gist(&self, room: usize) -> String {
        let text = match &self.outcome {
            Some(outcome) if self.subject.is_empty() => format!("→ {}", outcome.output.line(room)),
            _ => self.subject.line(room + 1).to_string(),
        };
        let span = Span::raw(text);
        if span.width() <= room {
            return span.content.into_owned();
        }
        let lines = break_lines(&[span], room.saturating_sub(1), Break::Anywhere);
        format!("{}…", lines[0])
    }

    fn verdict(&self) -> Span<'static> {
        let Some(outcome) = &self.outcome else { return Span::default() };
        let size = if self.abridged.is_empty() {
            counted(outcome.output.trim_end().lines().count() as u64, "line")
        } else {
            "long".to_owned()
        };
        match outcome {
            Outcome { in_background: true, .. } => "  in the background".dim(),
            Outcome { is_error: true, .. } => format!("  ✗ {size}").red(),
            Outcome { .. } => format!("  ✓ {size}").dim(),
        }
    }
}
