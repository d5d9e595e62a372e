//! How a line of a diff looks, and a comment below it.

use lemon_omp_present::comments::Comment;
use lemon_omp_present::diff::syntax::{self, Token};
use lemon_omp_present::diff::{self, Piece};
use lemon_omp_present::format::{WARN, paint};
use lemon_omp_present::patch::LineKind;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::spans::{Break, break_lines, verbatim};
use crate::text::wrap;

/// Of one line. More would not fit on a small screen, where it could never be scrolled into view.
const SHOWN_BYTES: usize = 1000;
const WIDE: u16 = 100;
const COMMENT_MARGIN: &str = "      ┃ ";

pub fn code(line: &diff::Line, colours: &[syntax::Span], width: u16) -> Vec<Line<'static>> {
    let (sign, style) = match line.kind {
        LineKind::Added => ('+', Style::new().green()),
        LineKind::Removed => ('-', Style::new().red()),
        LineKind::Context => (' ', Style::new()),
        LineKind::Hunk | LineKind::Header => (' ', Style::new().cyan().dim()),
    };
    // A removed line is red throughout, since no background suits both light and dark terminals.
    let colours = if line.kind == LineKind::Removed { &[] } else { colours };
    let spans = if line.text.len() > SHOWN_BYTES {
        let start = &line.text[..line.text.floor_char_boundary(SHOWN_BYTES)];
        vec![Span::styled(start, style), "… (`lemon-omp diff` has the rest of this line)".yellow().reversed()]
    } else {
        line.pieces(colours).into_iter().map(|piece| coloured(&piece, style)).collect()
    };
    let margin_style = if line.kind == LineKind::Context { style.dim() } else { style.bold() };
    verbatim(Span::styled(format!("{} {sign}", numbers(line, width)), margin_style), &spans, width.into())
}

/// With room for only one, a removed line has its old number and any other its new one.
fn numbers(line: &diff::Line, width: u16) -> String {
    let column = |number: Option<u32>| number.map_or(" ".repeat(5), |number| format!("{number:>5}"));
    if width < WIDE { column(line.new.or(line.old)) } else { format!("{} {}", column(line.old), column(line.new)) }
}

fn coloured<'a>(piece: &Piece<'a>, plain: Style) -> Span<'a> {
    let style = match piece.token {
        _ if piece.is_changed => plain.reversed(),
        None => plain,
        Some(Token::Comment) => plain.dim().italic(),
        Some(Token::Text) => plain.yellow(),
        Some(Token::Constant) => plain.cyan(),
        Some(Token::Keyword) => plain.magenta(),
        Some(Token::Name) => plain.light_blue(),
    };
    Span::styled(piece.text, style)
}

pub fn comment(text: &str, width: u16) -> Vec<Line<'static>> {
    let room = usize::from(width).saturating_sub(COMMENT_MARGIN.chars().count());
    let mut lines: Vec<_> = text.lines().flat_map(|line| break_lines(&[line.bold()], room, Break::AtBlanks)).collect();
    for line in &mut lines {
        line.spans.insert(0, COMMENT_MARGIN.yellow());
    }
    lines
}

pub fn stray(comment: &Comment, width: u16) -> Vec<Line<'static>> {
    wrap(&paint(WARN, format!("line {} of {} has changed since your comment", comment.line, comment.path)), width, 2)
}
