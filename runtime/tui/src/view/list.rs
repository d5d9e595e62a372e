//! The board as rows, after its filter. The selection and the marks are ids, so nothing slides under a key.

use std::collections::BTreeMap;

use crossterm::event::KeyCode;
use lemon_omp_present::board::Board;
use lemon_omp_present::card::Card;
use lemon_omp_protocol::api::{Lane, SessionId, Task, TaskState, Usage};

use crate::movement::{Direction, moved, neighbour};

pub enum Row {
    /// With the number of its cards.
    Lane(Lane, usize),
    Card(SessionId),
}

#[derive(Clone, Default, PartialEq)]
pub struct Filter {
    pub search: String,
    pub repo: Option<String>,
}

/// What would take a walk through all the cards at every frame.
#[derive(Default)]
pub struct Totals {
    pub shown: usize,
    pub all: usize,
    /// Of those shown.
    pub usage: Usage,
    pub badge: String,
    pub needs_you: bool,
    pub landing: Vec<SessionId>,
    /// The widths of the longest of each.
    pub state_width: usize,
    pub check_width: usize,
    pub diff_width: usize,
}

#[derive(Default)]
pub struct CardList {
    pub rows: Vec<Row>,
    pub totals: Totals,
    pub selected: Option<SessionId>,
    /// The first row that is on the screen.
    pub top: usize,
    pub filter: Filter,
    /// Keys go to the search.
    pub is_searching: bool,
    /// Each with the work that it had when it was marked.
    pub marked: BTreeMap<SessionId, Option<String>>,
    /// The board has changed since the rows were made.
    pub is_outdated: bool,
    applied_filter: Filter,
}

impl Filter {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    fn passes(&self, card: Card) -> bool {
        self.repo.as_ref().is_none_or(|repo| card.repo() == repo) && card.matches(&self.search)
    }
}

impl CardList {
    pub fn update(&mut self, board: &Board) {
        let has_new_filter = self.filter != self.applied_filter;
        if !self.is_outdated && !has_new_filter {
            return;
        }
        if !self.filter.search.is_empty() && self.filter.search != self.applied_filter.search {
            self.selected = None;
        }
        self.is_outdated = false;
        self.applied_filter = self.filter.clone();
        self.marked.retain(|id, _| board.card(id).and_then(Card::task).is_some_and(|task| task.state.can_land()));

        let all = board.cards();
        // The selected card stays when it stops to match by itself, or the next key would hit another.
        let stays = |card: Card| !has_new_filter && Some(card.id()) == self.selected.as_ref();
        let shown: Vec<_> = all.iter().copied().filter(|card| stays(*card) || self.filter.passes(*card)).collect();
        self.totals = totals(board, &all, &shown);
        self.rows.clear();
        for lane in shown.chunk_by(|one, other| one.lane() == other.lane()) {
            self.rows.push(Row::Lane(lane[0].lane(), lane.len()));
            self.rows.extend(lane.iter().map(|card| Row::Card(card.id().clone())));
        }
        if self.selected_row().is_none() {
            self.selected = shown.first().map(|card| card.id().clone());
        }
    }

    pub fn select(&mut self, id: SessionId) {
        self.selected = Some(id);
        self.is_outdated = true;
    }

    pub fn selected_row(&self) -> Option<usize> {
        self.rows.iter().position(|row| matches!(row, Row::Card(id) if Some(id) == self.selected.as_ref()))
    }

    pub fn ids(&self) -> impl Iterator<Item = &SessionId> {
        self.rows.iter().filter_map(|row| if let Row::Card(id) = row { Some(id) } else { None })
    }

    /// Among the cards that are shown, from 0.
    pub fn position(&self) -> usize {
        self.ids().position(|id| Some(id) == self.selected.as_ref()).unwrap_or(0)
    }

    pub fn move_selection(&mut self, key: KeyCode, page: usize) {
        let wanted = self.ids().nth(moved(key, self.position(), page, self.totals.shown)).cloned();
        self.selected = wanted;
    }

    pub fn select_lane(&mut self, direction: Direction) {
        let starts: Vec<_> = (0..self.rows.len()).filter(|row| matches!(self.rows[*row], Row::Lane(..))).collect();
        let selected = self.selected_row().unwrap_or(0);
        let current = starts.iter().rfind(|start| **start < selected);
        if let Some(start) = neighbour(&starts, current, direction)
            && let Some(Row::Card(id)) = self.rows.get(start + 1)
        {
            self.selected = Some(id.clone());
        }
    }

    /// Steps through each repository, and then all of them.
    pub fn filter_next_repo(&mut self, board: &Board) {
        let mut choices = vec![None];
        choices.extend(board.repos().into_iter().map(|repo| Some(repo.to_owned())));
        self.filter.repo = neighbour(&choices, Some(&self.filter.repo), Direction::Forward).flatten();
    }

    pub fn toggle_mark(&mut self, task: &Task) {
        if self.marked.remove(&task.id).is_none() {
            self.marked.insert(task.id.clone(), task.work.clone());
        }
    }

    /// Those that are shown and can land.
    pub fn mark_all(&mut self, board: &Board) {
        let tasks: Vec<_> = self.ids().filter_map(|id| board.card(id)?.task()).collect();
        for task in tasks.into_iter().filter(|task| task.state.can_land()) {
            self.marked.entry(task.id.clone()).or_insert_with(|| task.work.clone());
        }
    }
}

/// Empty where there is no verdict, and nobody misses one.
pub fn check_word(card: Card) -> &'static str {
    card.check().and(card.task()).map_or("", |task| task.check.as_str())
}

pub fn diff_size(card: Card) -> String {
    let size = card.task().and_then(|task| task.diff);
    size.map(|size| format!("+{} -{}", size.added, size.removed)).unwrap_or_default()
}

fn totals(board: &Board, all: &[Card], shown: &[Card]) -> Totals {
    let longest = |length: fn(Card) -> usize| shown.iter().copied().map(length).max().unwrap_or(0);
    let landing = all.iter().filter_map(|card| card.task()).filter(|task| task.state == TaskState::Landing);
    Totals {
        shown: shown.len(),
        all: all.len(),
        usage: shown.iter().map(|card| card.usage()).sum(),
        badge: board.badge(),
        needs_you: all.iter().any(|card| card.lane() == Lane::You),
        landing: landing.map(|task| task.id.clone()).collect(),
        state_width: longest(|card| card.state().1.len()),
        check_width: longest(|card| check_word(card).len()),
        diff_width: longest(|card| diff_size(card).len()),
    }
}
