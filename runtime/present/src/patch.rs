//! The lines of a diff.

use lemon_omp_protocol::text::reveal;

use crate::format::{BAD, BOLD, BUSY, GOOD, PLAIN, paint};

/// How much of a diff a screen shows.
pub const SHOWN_LINES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    Header,
    Hunk,
    Added,
    Removed,
    Context,
}

impl LineKind {
    fn of(line: &str) -> Self {
        match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'a'..=b'z', ..] => Self::Header,
            [b'+', ..] => Self::Added,
            [b'-', ..] => Self::Removed,
            [b'@', ..] => Self::Hunk,
            _ => Self::Context,
        }
    }
}

/// Each with its hidden characters spelled out.
pub fn lines(patch: &str) -> impl Iterator<Item = (LineKind, String)> {
    patch.split_terminator('\n').map(|line| (LineKind::of(line), reveal(line)))
}

/// The arguments of a tool call, of which a write's is a diff. They are spelled out already.
pub fn lines_of_approval(details: &str) -> impl Iterator<Item = (LineKind, String)> {
    let is_diff = details.lines().any(|line| line.starts_with("│ @@ "));
    details.lines().map(move |line| {
        let kind = match line.strip_prefix("│ ") {
            Some(quoted) if is_diff => LineKind::of(quoted),
            _ => LineKind::Context,
        };
        (kind, line.to_owned())
    })
}

pub fn colour(lines: impl Iterator<Item = (LineKind, String)>) -> String {
    let style = |kind| match kind {
        LineKind::Header => BOLD,
        LineKind::Hunk => BUSY,
        LineKind::Added => GOOD,
        LineKind::Removed => BAD,
        LineKind::Context => PLAIN,
    };
    lines.map(|(kind, line)| paint(style(kind), line)).collect::<Vec<_>>().join("\n")
}
