//! The keys that only the board has.

use crossterm::event::KeyCode;
use lemon_omp_present::card::Card;

use crate::movement::Direction;
use crate::panel::Panel;
use crate::panel::dialog::{Confirm, Modal};
use crate::view::list::Filter;
use crate::view::task::Tab;

impl Panel {
    pub(super) fn press_on_board(&mut self, key: KeyCode) {
        match key {
            KeyCode::Esc if !self.list.marked.is_empty() => self.list.marked.clear(),
            KeyCode::Esc if self.list.filter.is_set() => self.list.filter = Filter::default(),
            KeyCode::Esc | KeyCode::Char('q') => self.quit(),
            KeyCode::Enter => self.show_tab(Tab::Conversation),
            KeyCode::Tab => self.list.select_lane(Direction::Forward),
            KeyCode::BackTab => self.list.select_lane(Direction::Back),
            KeyCode::Char('/') => self.list.is_searching = true,
            KeyCode::Char('F') => self.list.filter_next_repo(&self.board),
            KeyCode::Char(' ') => self.mark_selected(),
            KeyCode::Char('*') => self.list.mark_all(&self.board),
            _ => self.list.move_selection(key, self.page),
        }
    }

    pub(super) fn press_in_search(&mut self, key: KeyCode) {
        match key {
            KeyCode::Enter => self.list.is_searching = false,
            KeyCode::Esc => {
                self.list.is_searching = false;
                self.list.filter.search.clear();
            }
            KeyCode::Char(letter) => self.list.filter.search.push(letter),
            KeyCode::Backspace => {
                self.list.filter.search.pop();
            }
            _ => self.list.move_selection(key, self.page),
        }
    }

    fn mark_selected(&mut self) {
        let card = self.list.selected.as_ref().and_then(|id| self.board.card(id));
        match card.and_then(Card::task).filter(|task| task.state.can_land()) {
            Some(task) => {
                self.list.toggle_mark(task);
                self.list.move_selection(KeyCode::Down, self.page);
            }
            None => self.complain("only a task that is ready can be marked for landing"),
        }
    }

    fn quit(&mut self) {
        if self.drafts.is_empty() {
            self.is_closed = true;
            return;
        }
        let details = "The drafts and comments that you have not sent are lost.";
        self.open(Modal::Confirm(Confirm::new("Close the panel?", details, |panel| panel.is_closed = true)));
    }
}
