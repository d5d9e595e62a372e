//! The keys that only an open task has.

use std::time::Instant;

use crossterm::event::KeyCode;
use lemon_omp_protocol::api::Choice;
use lemon_omp_protocol::api::params::Resolve;

use crate::movement::{Direction, UNKNOWN_COUNT, moved, neighbour};
use crate::panel::Panel;
use crate::panel::dialog::{CommentEditor, Modal};
use crate::view::conversation::Conversation;
use crate::view::diff::DiffView;
use crate::view::task::Tab;

impl Panel {
    pub(super) fn press_in_task(&mut self, key: KeyCode) {
        match key {
            KeyCode::Esc | KeyCode::Enter | KeyCode::Char('q') => self.view = None,
            KeyCode::Tab => self.show_next_tab(Direction::Forward),
            KeyCode::BackTab => self.show_next_tab(Direction::Back),
            KeyCode::Char(digit @ '1'..='4') => self.show_tab(Tab::ALL[digit as usize - '1' as usize]),
            KeyCode::Char('a') => self.decide(Choice::ApproveOnce),
            KeyCode::Char('n') => self.decide(Choice::Deny),
            KeyCode::Char('[') => self.select_approval(Direction::Back),
            KeyCode::Char(']') => self.select_approval(Direction::Forward),
            KeyCode::Char('{') => self.select_subagent(Direction::Back),
            KeyCode::Char('}') => self.select_subagent(Direction::Forward),
            KeyCode::Char('i') => self.comment(),
            _ => self.press_in_tab(key),
        }
    }

    fn press_in_tab(&mut self, key: KeyCode) {
        let Some(view) = &mut self.view else { return };
        if let Some(shown) = self.approval.as_mut().filter(|shown| shown.is_long) {
            shown.scroll = moved(key, shown.scroll, shown.page, UNKNOWN_COUNT);
            return;
        }
        match view.tab {
            Tab::Conversation => press_in_conversation(&mut view.conversation, key, self.page),
            Tab::Check => view.check_scroll.press(key, self.page),
            Tab::Details => view.details_scroll = moved(key, view.details_scroll, self.page, UNKNOWN_COUNT),
            Tab::Diff => {
                if let Some(diff) = view.shown_diff_mut() {
                    press_in_diff(diff, key, self.page);
                }
            }
        }
        self.complete_open_calls();
    }

    fn show_next_tab(&mut self, direction: Direction) {
        if let Some(tab) = neighbour(&Tab::ALL, self.tab().as_ref(), direction) {
            self.show_tab(tab);
        }
    }

    fn select_approval(&mut self, direction: Direction) {
        let current = self.approval.as_ref().map(|shown| &shown.request);
        self.show_approval(neighbour(&self.pending(), current, direction));
    }

    fn select_subagent(&mut self, direction: Direction) {
        self.subagent = neighbour(&self.subagents(), self.subagent.as_ref(), direction);
    }

    fn comment(&mut self) {
        let Some(view) = &self.view else { return };
        let diff = view.shown_diff().filter(|_| view.tab == Tab::Diff);
        match diff.and_then(|diff| diff.comment_at_cursor(self.drafts.comments(&view.id))) {
            Some(comment) => self.open(Modal::Comment(CommentEditor::new(view.id.clone(), comment))),
            None => self.complain("a comment goes on a line of the diff: move to one first"),
        }
    }

    fn decide(&mut self, choice: Choice) {
        let Some(shown) = &mut self.approval else { return self.complain("nothing waits for approval here") };
        if let Err(why_not) = shown.guard.press(choice, Instant::now()) {
            return self.complain(why_not);
        }
        let id = shown.request.approval_id.clone();
        self.call(Resolve::new(id, choice), |panel, resolved| panel.say(resolved.decision.in_words()));
        self.approval = None;
    }
}

fn press_in_conversation(conversation: &mut Conversation, key: KeyCode, page: usize) {
    match key {
        KeyCode::Left | KeyCode::Char('h') => conversation.select_call(Direction::Back),
        KeyCode::Right | KeyCode::Char('l') => conversation.select_call(Direction::Forward),
        KeyCode::Char('o') => conversation.toggle_call(),
        KeyCode::Char('O') => conversation.toggle_all_calls(),
        _ => conversation.scroll.press(key, page),
    }
}

fn press_in_diff(diff: &mut DiffView, key: KeyCode, page: usize) {
    match key {
        KeyCode::Left | KeyCode::Char('h') => diff.jump_to_file(Direction::Back),
        KeyCode::Right | KeyCode::Char('l') => diff.jump_to_file(Direction::Forward),
        KeyCode::Char('o') => diff.toggle_file(),
        KeyCode::Char('O') => diff.toggle_all_files(),
        _ => diff.move_cursor(key, page),
    }
}
