//! From the command line's painted text to lines of a given width.

use ansi_to_tui::IntoText;
use ratatui::text::{Line, Text};

/// The only escape sequences in `painted` are ours: all else was cleaned where it was decoded.
pub fn styled(painted: &str) -> Text<'static> {
    painted.into_text().unwrap_or_default()
}

/// The rest of a long line is indented by `hang`, so that it cannot pass for a line of its own.
pub fn wrap(painted: &str, width: u16, hang: usize) -> Vec<Line<'static>> {
    if painted.is_empty() {
        return Vec::new();
    }
    let indent = " ".repeat(hang.min(usize::from(width / 2)));
    let options = textwrap::Options::new(width.into()).subsequent_indent(&indent);
    let lines: Vec<_> = painted.lines().map(|line| textwrap::fill(&line.replace('\t', "    "), &options)).collect();
    styled(&lines.join("\n")).lines
}

/// A long text, wrapped again only when the width changes.
pub struct WrappedText {
    painted: String,
    width: u16,
    lines: Vec<Line<'static>>,
}

impl WrappedText {
    pub fn new(painted: String) -> Self {
        Self { painted, width: 0, lines: Vec::new() }
    }

    pub fn at(&mut self, width: u16) -> &[Line<'static>] {
        if self.width != width {
            self.width = width;
            self.lines = wrap(&self.painted, width, 2);
        }
        &self.lines
    }
}
