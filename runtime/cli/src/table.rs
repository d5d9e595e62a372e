//! Columns that line up, wide characters included. On a terminal, rows are cut to its width.

use std::fmt::Display;

use anstyle::Style;
use lemon_omp_protocol::text::Untrusted;
use terminal_size::{Width, terminal_size_of};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::format::{BOLD, PLAIN, paint};

const GAP: usize = 2;
/// Prose in a cell is a preview; other commands print it whole.
const MAX_PROSE: usize = 100;

pub struct Cell {
    text: String,
    style: Style,
    is_number: bool,
}

impl Cell {
    pub fn new(text: impl Display) -> Self {
        Self { text: text.to_string(), style: PLAIN, is_number: false }
    }

    pub fn prose(text: &Untrusted) -> Self {
        Self::new(text.line(MAX_PROSE))
    }

    /// Makes its column flush right.
    pub fn number(text: impl Display) -> Self {
        Self { is_number: true, ..Self::new(text) }
    }

    pub fn style(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

pub fn width_of(stream: impl std::os::fd::AsFd) -> Option<usize> {
    terminal_size_of(stream).map(|(Width(columns), _)| columns.into())
}

/// For stdout. With no headings there is no heading row.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> String {
    let mut all = Vec::new();
    if !headings.is_empty() {
        all.push(headings.iter().map(|heading| Cell::new(heading).style(BOLD)).collect());
    }
    all.extend(rows);
    lay_out(&all, width_of(std::io::stdout())).join("\n")
}

#[derive(Clone, Default)]
struct ColumnLayout {
    width: usize,
    is_flush_right: bool,
}

pub fn lay_out(rows: &[Vec<Cell>], screen_width: Option<usize>) -> Vec<String> {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut columns = vec![ColumnLayout::default(); count];
    for row in rows {
        for (column, cell) in columns.iter_mut().zip(row) {
            column.width = column.width.max(cell.text.width());
            column.is_flush_right |= cell.is_number;
        }
    }
    rows.iter().map(|row| line(row, &columns, screen_width.unwrap_or(usize::MAX))).collect()
}

/// Blanks go only before a text, so no line ends in one.
fn line(row: &[Cell], columns: &[ColumnLayout], screen_width: usize) -> String {
    let mut line = String::new();
    let mut line_width = 0;
    let mut column_start = 0;
    for (cell, column) in row.iter().zip(columns) {
        let padding = if column.is_flush_right { column.width - cell.text.width() } else { 0 };
        let start = column_start + padding;
        let text = cut(&cell.text, screen_width.saturating_sub(start));
        if !text.is_empty() {
            line += &" ".repeat(start - line_width);
            line += &paint(cell.style, &text);
            line_width = start + text.width();
        }
        column_start += column.width + GAP;
    }
    line
}

pub fn cut(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let Some(room_before_ellipsis) = room.checked_sub(1) else { return String::new() };
    let mut kept = String::new();
    let mut width = 0;
    for character in text.chars() {
        width += character.width().unwrap_or(0);
        if width > room_before_ellipsis {
            break;
        }
        kept.push(character);
    }
    kept + "…"
}
