//! The lines of a diff.

use lemon_omp_protocol::text::reveal;

use crate::format::{BAD, BOLD, BUSY, GOOD, PLAIN, paint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    Header,
    Hunk,
    Added,
    Removed,
    Context,
}

/// Tells the kind of each line in turn. `--- x` names a file before a hunk, and within one it removes the line `-- x`.
#[derive(Default)]
pub struct LineReader {
    is_in_hunk: bool,
}

impl LineReader {
    pub fn kind_of(&mut self, line: &str) -> LineKind {
        let kind = match line.as_bytes() {
            [b'@', b'@', ..] => LineKind::Hunk,
            [b'+', ..] if self.is_in_hunk => LineKind::Added,
            [b'-', ..] if self.is_in_hunk => LineKind::Removed,
            [] | [b' ' | b'\\', ..] if self.is_in_hunk => LineKind::Context,
            _ => LineKind::Header,
        };
        self.is_in_hunk = kind != LineKind::Header;
        kind
    }
}

/// Each with its hidden characters spelled out.
pub fn lines(patch: &str) -> impl Iterator<Item = (LineKind, String)> {
    let mut reader = LineReader::default();
    patch.split_terminator('\n').map(move |line| match reader.kind_of(line) {
        LineKind::Header => (LineKind::Header, reveal(&with_letters(line))),
        kind => (kind, reveal(line)),
    })
}

/// Git writes each byte of a name that is not ASCII as a backslash and three octal digits.
pub fn with_letters(header: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = header.as_bytes();
    loop {
        rest = match rest {
            [b'\\', high @ b'2'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                bytes.push((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'));
                rest
            }
            [b'\\', escaped, rest @ ..] => {
                bytes.extend([b'\\', *escaped]);
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return String::from_utf8(bytes).unwrap_or_else(|_| header.to_owned()),
        };
    }
}

/// The arguments of a tool call, of which a write's is a diff. They are spelled out already.
pub fn lines_of_approval(details: &str) -> impl Iterator<Item = (LineKind, String)> {
    let is_diff = details.lines().any(|line| line.starts_with("│ @@ "));
    let mut reader = LineReader::default();
    details.lines().map(move |line| {
        let kind = match line.strip_prefix("│ ") {
            Some(quoted) if is_diff => reader.kind_of(quoted),
            _ => {
                reader = LineReader::default();
                LineKind::Context
            }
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
