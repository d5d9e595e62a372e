//! The lines of a diff.

use lemon_omp_protocol::text::reveal;

use super::format::{BAD, BOLD, BUSY, GOOD, PLAIN, paint};

/// How much of a diff a screen shows.
pub const SHOWN_LINES: usize = 20_000;

#[derive(Clone, Copy)]
pub enum Kind {
    Header,
    Hunk,
    Added,
    Removed,
    Context,
}

impl Kind {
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
pub fn lines(patch: &str) -> impl Iterator<Item = (Kind, String)> {
    patch.split_terminator('\n').map(|line| (Kind::of(line), reveal(line)))
}

/// The arguments of a tool call, of which a write's is a diff. They are spelled out already.
pub fn lines_of_approval(details: &str) -> impl Iterator<Item = (Kind, String)> {
    let is_diff = details.lines().any(|line| line.starts_with("│ @@ "));
    details.lines().map(move |line| {
        (if is_diff { Kind::of(line.strip_prefix("│ ").unwrap_or_default()) } else { Kind::Context }, line.to_owned())
    })
}

pub fn colour(lines: impl Iterator<Item = (Kind, String)>) -> String {
    let style = |kind| match kind {
        Kind::Header => BOLD,
        Kind::Hunk => BUSY,
        Kind::Added => GOOD,
        Kind::Removed => BAD,
        Kind::Context => PLAIN,
    };
    lines.map(|(kind, line)| paint(style(kind), line)).collect::<Vec<_>>().join("\n")
}
