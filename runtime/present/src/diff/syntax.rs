//! Syntax colours for the lines of a diff. They take far longer than the rest, so a screen adds them afterwards.

use std::ops::Range;
use std::path::Path;

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::{File, Line};
use crate::patch::LineKind;

/// A longer line is generated, and could keep a grammar's patterns busy for seconds.
const MAX_LINE_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Comment,
    Text,
    Constant,
    Keyword,
    Name,
}

/// TextMate's names for them. The first that fits counts.
const SCOPES: [(&str, Token); 10] = [
    ("comment", Token::Comment),
    ("string", Token::Text),
    ("constant", Token::Constant),
    ("keyword", Token::Keyword),
    ("storage", Token::Keyword),
    ("entity", Token::Name),
    ("support.function", Token::Name),
    ("support.type", Token::Name),
    ("variable.function", Token::Name),
    ("markup.heading", Token::Name),
];

pub struct Span {
    pub bytes: Range<usize>,
    pub token: Token,
}

/// It grows by megabytes for each language that it has coloured, so keep it for one diff only.
pub struct Grammars {
    all: SyntaxSet,
    tokens: Vec<(Scope, Token)>,
}

impl Grammars {
    pub fn load() -> Self {
        let tokens = SCOPES.iter().filter_map(|(name, token)| Some((Scope::new(name).ok()?, *token))).collect();
        Self { all: two_face::syntax::extra_newlines(), tokens }
    }

    /// The spans of each line in turn. It has no items for a file whose language is not known.
    pub fn colours<'a>(&'a self, file: &'a File) -> impl Iterator<Item = Vec<Span>> {
        self.language_of(Path::new(&file.path)).into_iter().flat_map(move |language| {
            let mut old = Side::new(language);
            let mut new = Side::new(language);
            file.lines.iter().map(move |line| match line.kind {
                LineKind::Hunk | LineKind::Header => {
                    old = Side::new(language);
                    new = Side::new(language);
                    Vec::new()
                }
                LineKind::Removed => self.spans(&mut old, line),
                LineKind::Added => self.spans(&mut new, line),
                LineKind::Context if line.new.is_none() => Vec::new(),
                LineKind::Context => {
                    let spans = self.spans(&mut new, line);
                    old.clone_from(&new);
                    spans
                }
            })
        })
    }

    fn language_of(&self, path: &Path) -> Option<&SyntaxReference> {
        let mut names = [path.file_name(), path.extension()].into_iter().flatten();
        names.find_map(|name| self.all.find_syntax_by_extension(name.to_str()?))
    }

    /// A line that its grammar fails on has none.
    fn spans(&self, side: &mut Side, line: &Line) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        if line.text.len() > MAX_LINE_BYTES {
            return spans;
        }
        let Ok(steps) = side.state.parse_line(&format!("{}\n", line.text), &self.all) else { return spans };
        for (bytes, step) in ScopeRangeIterator::new(&steps, &line.text) {
            if side.scopes.apply(step).is_err() {
                break;
            }
            let bytes = bytes.start..bytes.end.min(line.text.len());
            let Some(token) = self.token_of(&side.scopes).filter(|_| !bytes.is_empty()) else { continue };
            match spans.last_mut() {
                Some(last) if last.token == token && last.bytes.end == bytes.start => last.bytes.end = bytes.end,
                _ => spans.push(Span { bytes, token }),
            }
        }
        spans
    }

    fn token_of(&self, scopes: &ScopeStack) -> Option<Token> {
        let applies = |known: &Scope| scopes.as_slice().iter().any(|scope| known.is_prefix_of(*scope));
        self.tokens.iter().find(|(known, _)| applies(known)).map(|(_, token)| *token)
    }
}

/// Where the grammar stands in the file before the change, or after it.
#[derive(Clone)]
struct Side {
    state: ParseState,
    scopes: ScopeStack,
}

impl Side {
    fn new(language: &SyntaxReference) -> Self {
        Self { state: ParseState::new(language), scopes: ScopeStack::new() }
    }
}
