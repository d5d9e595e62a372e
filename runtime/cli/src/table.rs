//! Columns that line up, wide characters included. On a terminal, rows are cut to its width.

use std::fmt::Display;

use anstyle::Style;
use lemon_omp_protocol::text::Untrusted;
use terminal_size::{Width, terminal_size_of};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::format::{BOLD, PLAIN, paint};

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
    let headings =
        (!headings.is_empty()).then(|| headings.iter().map(|heading| Cell::new(heading).style(BOLD)).collect());
    lay_out(&headings.into_iter().chain(rows).collect::<Vec<_>>(), width_of(std::io::stdout())).join("\n")
}

pub fn lay_out(rows: &[Vec<Cell>], screen_width: Option<usize>) -> Vec<String> {
    let mut columns = vec![(0, false); rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (at, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        let (width, is_number) = columns[at];
        columns[at] = (cell.text.width().max(width), cell.is_number || is_number);
    }
    rows.iter().map(|row| line(row, &columns, screen_width.unwrap_or(usize::MAX))).collect()
}

fn line(row: &[Cell], columns: &[(usize, bool)], screen_width: usize) -> String {
    let (mut line, mut used, mut column_start) = (String::new(), 0, 0);
    for (cell, (width, is_number)) in row.iter().zip(columns) {
        let start = column_start + if *is_number { width - cell.text.width() } else { 0 };
        column_start += width + GAP;
        let text = cut(&cell.text, screen_width.saturating_sub(start));
        if !text.is_empty() {
            line += &(" ".repeat(start - used) + &paint(cell.style, &text));
            used = start + text.width();
        }
    }
    line
}

fn cut(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= room
    };
    text.chars().take_while(fits).chain((room > 0).then_some('…')).collect()
}
