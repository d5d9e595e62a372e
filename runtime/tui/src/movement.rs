//! Moving through lines, rows and choices.

use std::ops::Range;
use std::str::FromStr;

use crossterm::event::KeyCode;

/// The count of a text's lines, which only drawing it tells. The position is limited then.
pub const UNKNOWN_COUNT: usize = usize::MAX;

#[derive(Clone, Copy)]
pub enum Direction {
    Forward,
    Back,
}

/// Where `key` leads from `at`, among `count` lines or rows. Any other key leads nowhere.
pub fn moved(key: KeyCode, at: usize, page: usize, count: usize) -> usize {
    let wanted = match key {
        KeyCode::Up | KeyCode::Char('k') => at.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => at.saturating_add(1),
        KeyCode::PageUp => at.saturating_sub(page),
        KeyCode::PageDown | KeyCode::Char(' ') => at.saturating_add(page),
        KeyCode::Home => 0,
        KeyCode::End => usize::MAX,
        _ => return at,
    };
    wanted.min(count.saturating_sub(1))
}

/// The place in a text that grows. It begins at the end, and stays there until it is scrolled back.
#[derive(Default)]
pub struct EndScroll {
    top: usize,
    has_left_end: bool,
}

impl EndScroll {
    pub fn at_top() -> Self {
        Self { top: 0, has_left_end: true }
    }

    pub fn press(&mut self, key: KeyCode, page: usize) {
        let top = moved(key, self.top, page, UNKNOWN_COUNT);
        self.has_left_end |= top != self.top;
        self.top = top;
    }

    /// Moves as little as it takes to show these lines, or else their start.
    pub fn show(&mut self, lines: Range<usize>, height: usize) {
        self.top = self.top.max(lines.end.saturating_sub(height)).min(lines.start);
        self.has_left_end = true;
    }

    /// Returns the first line to show of `count`.
    pub fn fit(&mut self, count: usize, height: usize) -> usize {
        let last_top = count.saturating_sub(height);
        if !self.has_left_end || self.top >= last_top {
            *self = Self { top: last_top, has_left_end: false };
        }
        self.top
    }
}

/// The item after or before `current`, round the ends.
pub fn neighbour<T: Clone + PartialEq>(items: &[T], current: Option<&T>, direction: Direction) -> Option<T> {
    if items.is_empty() {
        return None;
    }
    let at = items.iter().position(|item| Some(item) == current).unwrap_or(0);
    let step = match direction {
        Direction::Forward => 1,
        Direction::Back => items.len() - 1,
    };
    Some(items[(at + step) % items.len()].clone())
}

/// Steps through "not given" and then each word.
pub fn next_word<T: FromStr + Clone + PartialEq>(words: &[&str], current: Option<T>) -> Option<T> {
    let mut choices = vec![None];
    choices.extend(words.iter().map(|word| word.parse().ok()));
    neighbour(&choices, Some(&current), Direction::Forward).flatten()
}
