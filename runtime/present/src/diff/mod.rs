//! A patch as files and numbered lines, with the words that have changed.

mod pieces;
pub mod syntax;
#[cfg(test)]
mod tests;
mod words;

use std::borrow::Cow;
use std::ops::Range;

use lemon_omp_protocol::api::{SessionId, counted};
use lemon_omp_protocol::text::reveal;
pub use pieces::Piece;

use crate::format;
use crate::patch::{LineKind, LineReader, with_letters};

/// How much of a patch a screen shows. Every file is listed, whatever comes before it.
const SHOWN_LINES: usize = 50_000;
/// A generated file leaves room for the others.
const SHOWN_LINES_OF_A_FILE: usize = 25_000;
const SHOWN_BYTES_OF_A_LINE: usize = 10_000;

#[derive(Default)]
pub struct Diff {
    pub files: Vec<File>,
}

/// Every text has its hidden characters spelled out.
#[derive(Default)]
pub struct File {
    pub path: String,
    /// What git says of it besides its lines, such as `new file mode 100755`.
    pub notes: Vec<String>,
    /// None is a `Header`.
    pub lines: Vec<Line>,
    /// These count the lines that are left out too.
    pub added: u64,
    pub removed: u64,
    left_out: u64,
}

pub struct Line {
    pub kind: LineKind,
    /// Its numbers before and after the change.
    pub old: Option<u32>,
    pub new: Option<u32>,
    /// Without the sign.
    pub text: String,
    /// The bytes that differ from the line that it replaces, or is replaced by.
    pub changed: Vec<Range<usize>>,
}

impl Diff {
    pub fn parse(patch: &str) -> Self {
        let mut diff = Self::default();
        let mut reader = LineReader::default();
        let mut numbers = Numbers::default();
        let mut shown = 0;
        for line in patch.split_terminator('\n') {
            let kind = reader.kind_of(line);
            if let Some(path) = path_begun_by(line).filter(|_| kind == LineKind::Header) {
                diff.files.push(File { path, ..File::default() });
            }
            let Some(file) = diff.files.last_mut() else { continue };
            file.added += u64::from(kind == LineKind::Added);
            file.removed += u64::from(kind == LineKind::Removed);
            if kind == LineKind::Header {
                file.add_header(line);
            } else if shown < SHOWN_LINES && file.lines.len() < SHOWN_LINES_OF_A_FILE {
                file.lines.push(numbers.next_line(kind, &shortened(line)));
                shown += 1;
            } else {
                file.left_out += 1;
            }
        }
        for file in diff.files.iter_mut().filter(|file| file.left_out > 0) {
            file.notes.push(format!("{} not shown", counted(file.left_out, "line")));
        }
        words::mark(&mut diff.files);
        diff
    }

    /// `None` if it is whole.
    pub fn cut_note(&self, id: &SessionId) -> Option<String> {
        let cut = self.files.iter().filter(|file| file.left_out > 0).count() as u64;
        (cut > 0).then(|| format!("Lines are left out of {}; `lemon-omp diff {id}` has all.", counted(cut, "file")))
    }
}

impl File {
    fn add_header(&mut self, line: &str) {
        let is_dull = ["diff --git ", "index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start));
        if let Some(name) = line.strip_prefix("rename to ") {
            self.path = readable(name);
        } else if line.starts_with("Binary files ") {
            self.notes.push("binary".to_owned());
        } else if !is_dull {
            let note = line.strip_suffix(" mode 100644").filter(|start| start.ends_with("file")).unwrap_or(line);
            self.notes.push(reveal(&with_letters(note)));
        }
    }
}

fn shortened(line: &str) -> Cow<'_, str> {
    let (shown, rest) = line.split_at(line.floor_char_boundary(SHOWN_BYTES_OF_A_LINE));
    if rest.is_empty() {
        return line.into();
    }
    format!("{shown}… ({} more bytes are not shown)", format::grouped(rest.len() as u64)).into()
}

/// A file that was renamed gets its name from a later line.
fn path_begun_by(line: &str) -> Option<String> {
    if let Some(rest) = line.strip_prefix("Submodule ") {
        let before_commits = rest.rsplit_once("..").and_then(|(start, _)| start.rsplit_once(' '));
        return Some(reveal(before_commits.map_or(rest, |(name, _)| name)));
    }
    // A name may hold blanks, but here it stands twice.
    let both = line.strip_prefix("diff --git ")?;
    let second = readable(both.get(both.len() / 2 + 1..).unwrap_or(both));
    Some(second.strip_prefix("b/").unwrap_or(&second).to_owned())
}

fn readable(name: &str) -> String {
    let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    reveal(&quoted.map_or_else(|| name.to_owned(), |name| with_letters(name).replace("\\\"", "\"")))
}

/// Of the next line on each side.
#[derive(Default)]
struct Numbers {
    old: u32,
    new: u32,
}

impl Numbers {
    fn next_line(&mut self, kind: LineKind, line: &str) -> Line {
        let whole = |kind| Line { kind, old: None, new: None, text: reveal(line), changed: Vec::new() };
        if kind == LineKind::Hunk {
            *self = Self::of_hunk(line).unwrap_or_default();
            return whole(kind);
        }
        // `\ No newline at end of file`
        if line.starts_with('\\') {
            return whole(LineKind::Context);
        }
        let old = (kind != LineKind::Added).then_some(self.old);
        let new = (kind != LineKind::Removed).then_some(self.new);
        self.old = self.old.saturating_add(old.is_some().into());
        self.new = self.new.saturating_add(new.is_some().into());
        Line { kind, old, new, text: reveal(line.get(1..).unwrap_or_default()), changed: Vec::new() }
    }

    /// From `@@ -OLD,COUNT +NEW,COUNT @@`.
    fn of_hunk(line: &str) -> Option<Self> {
        let mut starts = line.split(' ').skip(1).map(|range| range.get(1..)?.split(',').next()?.parse().ok());
        Some(Self { old: starts.next()??, new: starts.next()?? })
    }
}
