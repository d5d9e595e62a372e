//! A diff as rows with a cursor. Only the rows on the screen are laid out, so its length does not matter.

use std::sync::Arc;

use crossterm::event::KeyCode;
use lemon_omp_present::comments::Comment;
use lemon_omp_present::diff::syntax;
use lemon_omp_present::diff::{Diff, File};
use lemon_omp_present::patch::LineKind;
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::SessionId;
use lemon_omp_protocol::api::results::Changes;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::diff_lines;
use crate::drafts::is_on_same_line;
use crate::movement::{Direction, moved};
use crate::text::wrap;

#[derive(Clone, Copy, PartialEq)]
enum Row {
    Note(usize),
    Stray(usize),
    /// A file in the list at the top.
    Listed(usize),
    Heading(usize),
    Code {
        file: usize,
        line: usize,
    },
}

pub struct DiffView {
    pub diff: Arc<Diff>,
    /// Names what it shows, for a merge.
    pub state: String,
    /// The same for a landing, as the task had it before the diff was asked for.
    pub work: Option<String>,
    base: String,
    pub totals: String,
    /// Painted.
    notes: Vec<String>,
    /// Comments on lines that this diff no longer has.
    strays: Vec<Comment>,
    files: Vec<FileState>,
    rows: Vec<Row>,
    cursor: usize,
    top: usize,
}

struct FileState {
    added: u64,
    removed: u64,
    is_folded: bool,
    /// For as many of its lines as have been coloured so far.
    colours: Vec<Vec<syntax::Span>>,
}

impl DiffView {
    pub fn new(id: &SessionId, changes: Changes, diff: Diff, work: Option<String>, comments: &[Comment]) -> Self {
        let totals = format::totals(&changes.files);
        let warnings = [phrases::conflicts(&changes), diff.cut_note(id)].into_iter().flatten();
        let mut notes = vec![format::paint(format::BOLD, &totals), format::left_out(&changes.left_out)];
        notes.extend(warnings.map(|warning| format::paint(format::WARN, warning)));
        notes.retain(|note| !note.is_empty());
        let strays = comments.iter().filter(|comment| !has_line_of(&diff, comment)).cloned().collect();
        let state_of =
            |file: &File| FileState { added: file.added, removed: file.removed, is_folded: false, colours: Vec::new() };
        let files = diff.files.iter().map(state_of).collect();
        let diff = Arc::new(diff);
        let Changes { state, base, .. } = changes;
        let mut view =
            Self { diff, state, work, base, totals, notes, strays, files, rows: Vec::new(), cursor: 0, top: 0 };
        view.make_rows();
        view
    }

    pub fn is_of(&self, changes: &Changes) -> bool {
        self.state == changes.state && self.base == changes.base
    }

    fn make_rows(&mut self) {
        self.rows = (0..self.notes.len()).map(Row::Note).chain((0..self.strays.len()).map(Row::Stray)).collect();
        // Folded files are their own list.
        if self.files.len() > 1 && !self.is_all_folded() {
            self.rows.extend((0..self.files.len()).map(Row::Listed));
        }
        for (file, state) in self.files.iter().enumerate() {
            let count = if state.is_folded { 0 } else { self.diff.files[file].lines.len() };
            self.rows.push(Row::Heading(file));
            self.rows.extend((0..count).map(|line| Row::Code { file, line }));
        }
    }

    fn is_all_folded(&self) -> bool {
        self.files.iter().all(|file| file.is_folded)
    }

    pub fn add_colours(&mut self, file: usize, colours: Vec<Vec<syntax::Span>>) {
        self.files[file].colours.extend(colours);
    }

    fn current_file(&self) -> Option<usize> {
        match self.rows.get(self.cursor)? {
            Row::Heading(file) | Row::Code { file, .. } => Some(*file),
            Row::Note(_) | Row::Stray(_) | Row::Listed(_) => None,
        }
    }

    /// Which file the cursor is in.
    pub fn place(&self) -> Option<String> {
        let file = self.current_file()?;
        Some(format!("file {} of {}: {}", file + 1, self.files.len(), self.diff.files[file].path))
    }

    pub fn move_cursor(&mut self, key: KeyCode, page: usize) {
        self.cursor = moved(key, self.cursor, page, self.rows.len());
        if matches!(key, KeyCode::PageUp | KeyCode::PageDown | KeyCode::Char(' ')) {
            self.top = moved(key, self.top, page, self.rows.len());
        }
    }

    pub fn jump_to_file(&mut self, direction: Direction) {
        let mut headings = (0..self.rows.len()).filter(|row| matches!(self.rows[*row], Row::Heading(_)));
        self.cursor = match direction {
            Direction::Forward => headings.find(|row| *row > self.cursor).unwrap_or(self.cursor),
            Direction::Back => headings.rfind(|row| *row < self.cursor).unwrap_or(0),
        };
        self.top = self.cursor;
    }

    /// In the list at the top, it goes to the file.
    pub fn toggle_file(&mut self) {
        if let Some(&Row::Listed(file)) = self.rows.get(self.cursor) {
            self.files[file].is_folded = false;
            self.refold(Some(file));
            self.top = self.cursor;
        } else if let Some(file) = self.current_file() {
            self.files[file].is_folded = !self.files[file].is_folded;
            self.refold(Some(file));
        }
    }

    pub fn toggle_all_files(&mut self) {
        let current = self.current_file();
        let folds = !self.is_all_folded();
        for file in &mut self.files {
            file.is_folded = folds;
        }
        self.refold(current);
    }

    /// The cursor goes to that file's heading, and keeps its height on the screen.
    fn refold(&mut self, file: Option<usize>) {
        let height = self.cursor.saturating_sub(self.top);
        self.make_rows();
        self.cursor = file.and_then(|file| self.rows.iter().position(|row| *row == Row::Heading(file))).unwrap_or(0);
        self.top = self.cursor.saturating_sub(height);
    }

    /// The comment on the cursor's line, which may have no text yet. `None` where no comment can be.
    pub fn comment_at_cursor(&self, comments: &[Comment]) -> Option<Comment> {
        let blank = self.blank_comment(*self.rows.get(self.cursor)?)?;
        Some(comments.iter().find(|comment| is_on_same_line(comment, &blank)).cloned().unwrap_or(blank))
    }

    fn blank_comment(&self, row: Row) -> Option<Comment> {
        match row {
            Row::Code { file, line } => blank_comment(&self.diff.files[file], line),
            Row::Stray(number) => Some(Comment { text: String::new(), ..self.strays[number].clone() }),
            Row::Note(_) | Row::Listed(_) | Row::Heading(_) => None,
        }
    }

    /// The lines that are on a screen of this size.
    pub fn page(&mut self, width: u16, height: usize, comments: &[Comment]) -> Vec<Line<'static>> {
        let lowest_top = self.top_that_ends_with(self.rows.len().saturating_sub(1), width, height, comments);
        let highest_top = self.top_that_ends_with(self.cursor, width, height, comments);
        self.top = self.top.min(lowest_top).clamp(highest_top, self.cursor);
        (self.top..self.rows.len()).flat_map(|row| self.lines_of(row, width, comments)).take(height).collect()
    }

    fn top_that_ends_with(&self, last: usize, width: u16, height: usize, comments: &[Comment]) -> usize {
        let mut used = 0;
        for row in (0..=last).rev() {
            used += self.lines_of(row, width, comments).len();
            if used > height {
                return last.min(row + 1);
            }
        }
        0
    }

    fn lines_of(&self, number: usize, width: u16, comments: &[Comment]) -> Vec<Line<'static>> {
        let row = self.rows[number];
        let width = width.saturating_sub(1);
        let mut lines = match row {
            Row::Note(note) => wrap(&self.notes[note], width, 2),
            Row::Stray(stray) if !comments.iter().any(|it| is_on_same_line(it, &self.strays[stray])) => Vec::new(),
            Row::Stray(stray) => diff_lines::stray(&self.strays[stray], width),
            Row::Listed(file) => wrap(&format!("  {}", self.title(file, false)), width, 4),
            Row::Heading(file) => {
                let arrow = if self.files[file].is_folded { '▸' } else { '▾' };
                wrap(&format!("{arrow} {}", self.title(file, true)), width, 4)
            }
            Row::Code { file, line } => {
                let colours = self.files[file].colours.get(line).map_or(&[][..], Vec::as_slice);
                diff_lines::code(&self.diff.files[file].lines[line], colours, width)
            }
        };
        if !comments.is_empty()
            && let Some(blank) = self.blank_comment(row)
            && let Some(comment) = comments.iter().find(|comment| is_on_same_line(comment, &blank))
        {
            lines.extend(diff_lines::comment(&comment.text, width));
        }
        for (part, line) in lines.iter_mut().enumerate() {
            line.spans.insert(0, if number == self.cursor && part == 0 { "›".bold().reversed() } else { " ".into() });
        }
        lines
    }

    fn title(&self, file: usize, is_heading: bool) -> String {
        let style = if is_heading { format::BOLD.underline() } else { format::PLAIN };
        let File { path, notes, .. } = &self.diff.files[file];
        let added = format::paint(format::GOOD, format!("+{}", self.files[file].added));
        let removed = format::paint(format::BAD, format!("-{}", self.files[file].removed));
        format!("{}  {added} {removed}  {}", format::paint(style, path), format::dim(notes.join(", ")))
    }
}

fn blank_comment(file: &File, line: usize) -> Option<Comment> {
    let line = &file.lines[line];
    Some(Comment {
        line: line.new.or(line.old)?,
        path: file.path.clone(),
        is_removed: line.kind == LineKind::Removed,
        code: line.text.clone(),
        text: String::new(),
    })
}

fn has_line_of(diff: &Diff, comment: &Comment) -> bool {
    let Some(file) = diff.files.iter().find(|file| file.path == comment.path) else { return false };
    (0..file.lines.len()).filter_map(|line| blank_comment(file, line)).any(|blank| is_on_same_line(&blank, comment))
}
