//! Text that came from outside, made safe to show.

use std::ops::Deref;
use std::{fmt, iter};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text with no escape sequence, bidi mark or control character other than newline and tab.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(inline)]
pub struct Untrusted(String);

impl Untrusted {
    pub fn new(raw: &str) -> Self {
        Sanitizer::default().clean(raw)
    }

    /// At most `limit` characters from the start; a cut ends in `…`.
    pub fn head(&self, limit: usize) -> Self {
        if self.chars().nth(limit).is_none() {
            return self.clone();
        }
        Self(self.chars().take(limit.saturating_sub(1)).chain(['…']).collect())
    }

    /// At most `limit` characters from the end; a cut begins with `…`.
    pub fn tail(&self, limit: usize) -> Self {
        let mut starts_from_the_end = self.char_indices().rev().map(|(at, _)| at);
        let first_kept = starts_from_the_end.nth(limit.saturating_sub(2));
        // The `…` takes the place of one character, so there must be two more for a cut to help.
        let is_too_long = starts_from_the_end.nth(1).is_some();
        match first_kept {
            Some(at) if is_too_long => Self(format!("…{}", &self.0[at..])),
            _ => self.clone(),
        }
    }

    /// About `limit` characters, half from each end, with a line between them that counts the rest.
    pub fn ends(&self, limit: usize) -> Self {
        let length = self.chars().count();
        if length <= limit {
            return self.clone();
        }
        let half = limit / 2;
        let offset = |characters| self.char_indices().nth(characters).map_or(self.len(), |(at, _)| at);
        let head = &self.0[..offset(half)];
        let tail = &self.0[offset(length - half)..];
        Self(format!("{head}\n[… {} characters left out …]\n{tail}", length - 2 * half))
    }

    /// Like [`head`](Self::head), with each run of white space as one blank.
    pub fn line(&self, limit: usize) -> Self {
        let spaced = self.split_whitespace().flat_map(|word| iter::once(' ').chain(word.chars())).skip(1);
        // One more than fits, so that `head` sees the cut.
        let start = Self(spaced.take(limit.saturating_add(1)).collect());
        start.head(limit)
    }

    pub fn push(&mut self, more: &Self) {
        self.0.push_str(more);
    }

    pub fn unless_blank(self) -> Option<Self> {
        (!self.trim().is_empty()).then_some(self)
    }
}

impl From<String> for Untrusted {
    fn from(raw: String) -> Self {
        if raw.chars().all(is_harmless) { Self(raw) } else { Self::new(&raw) }
    }
}

impl Deref for Untrusted {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Untrusted {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Spells out as `\u{…}` each character that a screen would hide, for text that a person must see whole.
pub fn reveal(raw: &str) -> String {
    let mut shown = String::with_capacity(raw.len());
    for character in raw.chars() {
        if is_harmless(character) && is_visible(character) {
            shown.push(character);
        } else {
            shown.extend(character.escape_default());
        }
    }
    shown
}

/// Whether each word of a search is a part of one of the texts, in any case.
pub fn has_words(texts: &[&str], search: &str) -> bool {
    let all = texts.join(" ").to_lowercase();
    search.to_lowercase().split_whitespace().all(|word| all.contains(word))
}

fn is_visible(character: char) -> bool {
    const DRAWN_AS_BLANKS: [char; 5] = ['\u{115f}', '\u{1160}', '\u{2800}', '\u{3164}', '\u{ffa0}'];
    if character.is_ascii() {
        return true;
    }
    // The standard library knows which characters are format, space, unassigned or combining.
    let is_printable = character.escape_debug().len() == 1 || character.is_alphabetic();
    is_printable && !DRAWN_AS_BLANKS.contains(&character)
}

fn is_harmless(character: char) -> bool {
    match character {
        '\n' | '\t' => true,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => false,
        _ => !character.is_control(),
    }
}

/// Cleans a stream in pieces, so an escape sequence may straddle two of them.
///
/// Unlike in a terminal's parser, a newline ends every sequence: one stray escape must not hide the rest of an answer.
#[derive(Clone, Copy, Debug, Default)]
pub enum Sanitizer {
    #[default]
    Text,
    Escape,
    ControlSequence,
    ControlString,
}

impl Sanitizer {
    pub fn clean(&mut self, raw: &str) -> Untrusted {
        let mut clean = String::with_capacity(raw.len());
        for character in raw.chars() {
            *self = match (*self, character) {
                (_, '\n' | '\u{2028}' | '\u{2029}') => {
                    clean.push('\n');
                    Self::Text
                }
                (_, '\u{1b}') => Self::Escape,
                (Self::ControlString, '\u{7}' | '\u{9c}') => Self::Text,
                (Self::ControlString, _) | (Self::Escape, ']' | 'P' | 'X' | '^' | '_') | (_, '\u{9d}') => {
                    Self::ControlString
                }
                (Self::Escape, '[') | (Self::ControlSequence, ' '..='?') | (_, '\u{9b}') => Self::ControlSequence,
                (Self::Escape, ' '..='/') => Self::Escape,
                (Self::Escape | Self::ControlSequence, '0'..='~') => Self::Text,
                _ => {
                    if is_harmless(character) {
                        clean.push(character);
                    }
                    Self::Text
                }
            };
        }
        Untrusted(clean)
    }
}
