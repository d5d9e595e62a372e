//! Which words of a changed line differ from those of its counterpart.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{File, Line};
use crate::patch::LineKind;

/// Comparing takes the square of a line's words at worst.
const MAX_BYTES: usize = 500;

pub fn mark(files: &mut [File]) {
    for file in files {
        let is_same_edit = |one: &Line, next: &Line| {
            use LineKind::{Added, Removed};
            matches!((one.kind, next.kind), (Removed, Removed | Added) | (Added, Added))
        };
        for edit in file.lines.chunk_by_mut(is_same_edit) {
            let (removed, added) = edit.split_at_mut(edit.partition_point(|line| line.kind == LineKind::Removed));
            for (old, new) in removed.iter_mut().zip(added) {
                mark_pair(old, new);
            }
        }
    }
}

fn mark_pair(old: &mut Line, new: &mut Line) {
    if old.text.len().max(new.text.len()) > MAX_BYTES {
        return;
    }
    let (old_words, new_words) = (words(&old.text), words(&new.text));
    let mut edits = capture_diff_slices(Algorithm::Myers, &old_words, &new_words);
    edits.retain(|edit| edit.tag() != DiffTag::Equal);
    let removed = in_bytes(&old_words, edits.iter().map(|edit| edit.old_range()));
    let added = in_bytes(&new_words, edits.iter().map(|edit| edit.new_range()));
    // In lines that have little in common, marks would cover all and show nothing.
    let changed_bytes: usize = removed.iter().chain(&added).map(Range::len).sum();
    if changed_bytes * 3 <= (old.text.len() + new.text.len()) * 2 {
        old.changed = removed;
        new.changed = added;
    }
}

/// Each run of letters, digits and underscores, and each other character by itself.
fn words(text: &str) -> Vec<&str> {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|character| !is_in_word(character)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(end.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}

fn in_bytes(words: &[&str], ranges: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let offset = |count: usize| words[..count].iter().map(|word| word.len()).sum();
    ranges.filter(|range| !range.is_empty()).map(|range| offset(range.start)..offset(range.end)).collect()
}
