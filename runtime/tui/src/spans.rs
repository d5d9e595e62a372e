//! Breaking styled text into lines of a given width.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

const TAB_STOP: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Break {
    /// For prose. A word that is longer than a line is broken too.
    AtBlanks,
    /// For code, whose blanks must all stay.
    Anywhere,
}

struct Glyph<'a> {
    symbol: &'a str,
    style: Style,
    width: usize,
}

/// There is always at least one line.
pub fn break_lines(spans: &[Span], width: usize, rule: Break) -> Vec<Line<'static>> {
    let glyphs = glyphs(spans);
    let mut rest = &glyphs[..];
    let mut lines = Vec::new();
    loop {
        let fitting = fitting_count(rest, width);
        if fitting == rest.len() {
            lines.push(joined(rest));
            return lines;
        }
        let blank = rest[..=fitting].iter().rposition(|glyph| glyph.symbol == " ");
        let (end, next) = match blank {
            Some(at) if rule == Break::AtBlanks && at > 0 => (at, at + 1),
            _ => (fitting, fitting),
        };
        lines.push(joined(&rest[..end]));
        rest = &rest[next..];
    }
}

/// One line of code or output. `margin` begins it, and a mark of the same width begins each further part.
pub fn verbatim(margin: Span<'static>, spans: &[Span], width: usize) -> Vec<Line<'static>> {
    let margin_width = margin.width();
    let continuation = Span::styled(format!("{:>margin_width$}", "↪ "), Style::new().dim());
    let mut lines = break_lines(spans, width.saturating_sub(margin_width), Break::Anywhere);
    for (number, line) in lines.iter_mut().enumerate() {
        line.spans.insert(0, if number == 0 { margin.clone() } else { continuation.clone() });
    }
    lines
}

/// A tab becomes the blanks up to the next stop.
fn glyphs<'a>(spans: &'a [Span]) -> Vec<Glyph<'a>> {
    let mut glyphs = Vec::new();
    let mut column = 0;
    for span in spans {
        for (number, part) in span.content.split('\t').enumerate() {
            let blanks = if number == 0 { 0 } else { TAB_STOP - column % TAB_STOP };
            let symbols = std::iter::repeat_n(" ", blanks).chain(part.graphemes(true));
            for symbol in symbols {
                let width = Span::raw(symbol).width();
                column += width;
                glyphs.push(Glyph { symbol, style: span.style, width });
            }
        }
    }
    glyphs
}

/// At least one if there is any, so that breaking gets on at any width.
fn fitting_count(glyphs: &[Glyph], width: usize) -> usize {
    let mut used = 0;
    for (count, glyph) in glyphs.iter().enumerate() {
        used += glyph.width;
        if used > width {
            return count.max(1);
        }
    }
    glyphs.len()
}

fn joined(glyphs: &[Glyph]) -> Line<'static> {
    let span = |run: &[Glyph]| Span::styled(run.iter().map(|glyph| glyph.symbol).collect::<String>(), run[0].style);
    glyphs.chunk_by(|one, other| one.style == other.style).map(span).collect()
}
