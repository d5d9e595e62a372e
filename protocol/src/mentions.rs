//! The `@path` mentions in a message, as omp finds them. It attaches each that names a file or a folder.

use std::ops::Range;

const OPENERS: [char; 7] = ['(', '[', '{', '<', '"', '\'', '`'];
const CLOSERS: [char; 13] = [')', ']', '}', '>', '.', ',', ';', ':', '!', '?', '"', '\'', '`'];

#[derive(Debug, PartialEq)]
pub struct Mention<'a> {
    /// From the `@` to the end of the path or of its quotes.
    pub span: Range<usize>,
    pub path: &'a str,
}

pub fn mentions(text: &str) -> Vec<Mention<'_>> {
    let mut found = Vec::new();
    let mut read = 0;
    while let Some(at) = text[read..].find('@').map(|offset| read + offset) {
        let (path, length) = path_after(&text[at + 1..]);
        read = at + 1 + length;
        if begins_word(text, at) && !path.is_empty() {
            found.push(Mention { span: at..read, path });
        }
    }
    found
}

/// The same text with no mention in it: each `@` that begins a word gets a backslash.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, letter) in text.char_indices() {
        if letter == '@' && begins_word(text, at) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

fn begins_word(text: &str, at: usize) -> bool {
    // JavaScript counts the byte-order mark as a blank.
    text[..at]
        .chars()
        .next_back()
        .is_none_or(|last| last.is_whitespace() || last == '\u{feff}' || OPENERS.contains(&last))
}

/// The path at the start of `text`, and how many bytes it takes there.
fn path_after(text: &str) -> (&str, usize) {
    for quote in ['"', '\''] {
        let quoted = text.strip_prefix(quote).and_then(|rest| rest.split_once(quote));
        if let Some((path, _)) = quoted.filter(|(path, _)| !path.is_empty()) {
            return (path.trim(), path.len() + 2);
        }
    }
    let word = text.split(|letter: char| letter.is_whitespace() || letter == '@').next().unwrap_or_default();
    let word = word.trim_end_matches(CLOSERS);
    (word.trim_start_matches(OPENERS), word.len())
}
