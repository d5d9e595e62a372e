//! A table whose columns line up. Where it is too wide, its widest columns break their text.

use pulldown_cmark::Alignment;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use crate::spans::{Break, break_lines};

const SEPARATOR: &str = " │ ";
const SEPARATOR_WIDTH: usize = 3;
const NARROWEST_COLUMN: usize = 3;

type Cell = Vec<Span<'static>>;

pub struct Table {
    alignments: Vec<Alignment>,
    /// Row after row. The parser gives every row as many as there are columns.
    cells: Vec<Cell>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn add_cell(&mut self, cell: Cell) {
        self.cells.push(cell);
    }

    fn rows(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunks(self.alignments.len().max(1))
    }

    pub fn lines(&self, room: usize) -> Vec<Line<'static>> {
        let Some(widths) = self.widths(room) else { return self.as_records(room) };
        let mut lines = Vec::new();
        for (number, row) in self.rows().enumerate() {
            lines.extend(self.row_lines(row, &widths));
            if number == 0 {
                let rules: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
                lines.push(rules.join("─┼─").dim().into());
            }
        }
        lines
    }

    /// `None` if there are too many columns for the room.
    fn widths(&self, room: usize) -> Option<Vec<usize>> {
        let mut wanted = vec![1; self.alignments.len()];
        for row in self.rows() {
            for (width, cell) in wanted.iter_mut().zip(row) {
                *width = cell.iter().map(Span::width).sum::<usize>().max(*width);
            }
        }
        let for_text = room.checked_sub(SEPARATOR_WIDTH * wanted.len().saturating_sub(1))?;
        let limited = |limit: usize| wanted.iter().map(|width| limit.min(*width)).collect::<Vec<_>>();
        (NARROWEST_COLUMN..=for_text).rev().map(limited).find(|widths| widths.iter().sum::<usize>() <= for_text)
    }

    fn row_lines(&self, row: &[Cell], widths: &[usize]) -> Vec<Line<'static>> {
        let broken = |(cell, width): (&Cell, &usize)| break_lines(cell, *width, Break::AtBlanks);
        let cells: Vec<_> = row.iter().zip(widths).map(broken).collect();
        let mut lines = vec![Line::default(); cells.iter().map(Vec::len).max().unwrap_or(0)];
        for (column, cell) in cells.iter().enumerate() {
            for (number, line) in lines.iter_mut().enumerate() {
                if column > 0 {
                    line.push_span(SEPARATOR.dim());
                }
                let text = cell.get(number).cloned().unwrap_or_default();
                line.spans.extend(padded(text, widths[column], self.alignments[column]));
            }
        }
        lines
    }

    /// Each cell on a line of its own, after its heading.
    fn as_records(&self, room: usize) -> Vec<Line<'static>> {
        let mut rows = self.rows();
        let headings = rows.next().unwrap_or_default();
        let mut lines = Vec::new();
        for row in rows {
            for (heading, cell) in headings.iter().zip(row) {
                let spans = [&heading[..], &[Span::raw(": ")], cell].concat();
                lines.extend(break_lines(&spans, room, Break::AtBlanks));
            }
            lines.push("─".repeat(room).dim().into());
        }
        lines
    }
}

fn padded(text: Line<'static>, width: usize, alignment: Alignment) -> Cell {
    let spare = width.saturating_sub(text.width());
    let before = match alignment {
        Alignment::None | Alignment::Left => 0,
        Alignment::Center => spare / 2,
        Alignment::Right => spare,
    };
    [vec![Span::raw(" ".repeat(before))], text.spans, vec![Span::raw(" ".repeat(spare - before))]].concat()
}
