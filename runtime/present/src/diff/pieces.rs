//! A line cut wherever its colour or its mark changes.

use super::Line;
use super::syntax::{Span, Token};

#[derive(Debug, PartialEq)]
pub struct Piece<'a> {
    pub text: &'a str,
    pub token: Option<Token>,
    pub is_changed: bool,
}

impl Line {
    /// `spans` are its syntax colours, or empty.
    pub fn pieces(&self, spans: &[Span]) -> Vec<Piece<'_>> {
        let ranges = self.changed.iter().chain(spans.iter().map(|span| &span.bytes));
        let mut cuts: Vec<_> = ranges.flat_map(|range| [range.start, range.end]).chain([0, self.text.len()]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let piece = |bounds: &[usize]| {
            let token = spans.iter().find(|span| span.bytes.contains(&bounds[0])).map(|span| span.token);
            let is_changed = self.changed.iter().any(|range| range.contains(&bounds[0]));
            Some(Piece { text: self.text.get(bounds[0]..bounds[1])?, token, is_changed })
        };
        cuts.windows(2).filter_map(piece).collect()
    }
}
