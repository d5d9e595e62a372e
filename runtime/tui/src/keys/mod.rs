//! Where a key goes: to a dialog, to the search, or else to the board or the open task.

mod board;
mod deeds;
mod help;
mod task;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use lemon_omp_protocol::api::params::Discover;
use lemon_omp_protocol::api::{Limit, SendMode, SessionId};
use lemon_omp_protocol::text::Untrusted;

use crate::panel::Panel;
use crate::panel::dialog::{AnswerEditor, Modal, ModelPicker, NewSession, Pager, ReplyEditor, StoredPicker, TaskForm};
use crate::view::task::Tab;

const PASTED_SEARCH_CHARACTERS: usize = 200;

impl Panel {
    pub fn input(&mut self, event: Event) {
        match (event, &mut self.dialog) {
            (Event::Key(key), _) if key.kind == KeyEventKind::Press => self.press(key),
            (Event::Paste(text), Some(dialog)) if self.sending.is_none() => dialog.paste(&text),
            (Event::Paste(text), None) if self.list.is_searching => {
                self.list.filter.search += &Untrusted::new(&text).line(PASTED_SEARCH_CHARACTERS);
            }
            _ => {}
        }
    }

    fn press(&mut self, key: KeyEvent) {
        if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL {
            self.is_closed = true;
            return;
        }
        self.presses += 1;
        self.message.clear();
        if self.list.totals.landing.is_empty() {
            self.sent_to_land.clear();
        }
        let is_plain = (key.modifiers - KeyModifiers::SHIFT).is_empty();
        if let Some(dialog) = self.dialog.take() {
            self.dialog = dialog.press(self, key);
        } else if is_plain && self.list.is_searching {
            self.press_in_search(key.code);
        } else if is_plain {
            self.press_outside_dialog(key.code);
        }
    }

    fn press_outside_dialog(&mut self, key: KeyCode) {
        match (key, self.subject().cloned()) {
            (KeyCode::Char('?'), _) => self.open(Modal::Pager(Pager::new("Keys".to_owned(), help::text()))),
            (KeyCode::Char('N'), _) => self.dialog = Some(Modal::NewSession(NewSession::new(&mut self.drafts))),
            (KeyCode::Char('+'), _) => self.dialog = Some(Modal::NewTask(TaskForm::new(&mut self.drafts))),
            (KeyCode::Char('r'), _) => self.refresh_all(),
            (KeyCode::Char('d'), _) => self.find_stored(),
            (KeyCode::Char('g'), id) => self.open_next_to_review(id.as_ref()),
            (KeyCode::Char('s'), Some(id)) => self.write_to(id, SendMode::Steer),
            (KeyCode::Char('f'), Some(id)) => self.write_to(id, SendMode::FollowUp),
            (KeyCode::Char('R'), Some(id)) => self.write_to(id, SendMode::Redirect),
            (KeyCode::Char('m'), Some(id)) => self.open(Modal::Models(ModelPicker::open(self, id))),
            (KeyCode::Char('A'), Some(id)) => self.open_question(id),
            (KeyCode::Char('v'), Some(id)) => self.show_subagent(id),
            (KeyCode::Char('D'), _) => self.show_tab(Tab::Diff),
            (KeyCode::Char('L'), _) => self.ask_to_land(),
            (KeyCode::Char('M'), Some(id)) => self.ask_to_merge(id),
            (KeyCode::Char('P'), Some(id)) => self.ask_to_publish(id),
            (KeyCode::Char('T'), Some(id)) => self.ask_to_retry(id),
            (KeyCode::Char('C'), Some(id)) => self.ask_to_recheck(id),
            (KeyCode::Char('c'), Some(id)) => self.ask_to_cancel(id),
            (KeyCode::Char('x'), Some(id)) => self.ask_to_close(id),
            (KeyCode::Char('X'), Some(id)) => self.ask_to_discard(id),
            // These act only on what is on the screen.
            (KeyCode::Char('a' | 'n' | '[' | ']' | '{' | '}'), _) if self.tab() != Some(Tab::Conversation) => {
                self.show_tab(Tab::Conversation);
            }
            _ if self.view.is_some() => self.press_in_task(key),
            _ => self.press_on_board(key),
        }
    }

    fn refresh_all(&mut self) {
        self.refresh("refreshed");
        if self.tab() == Some(Tab::Diff) {
            self.load_diff();
        }
    }

    /// From the board it begins with the selected one, which has not been read yet.
    fn open_next_to_review(&mut self, current: Option<&SessionId>) {
        let unread = self.card().filter(|card| self.view.is_none() && card.lane().needs_person());
        match unread.or_else(|| self.board.next_to_review(current)) {
            Some(card) => self.open_view(card.id().clone()),
            None => self.say("nothing else needs you"),
        }
    }

    fn write_to(&mut self, id: SessionId, mode: SendMode) {
        let editor = ReplyEditor::new(self, id, mode);
        self.open(Modal::Reply(editor));
    }

    fn open_question(&mut self, id: SessionId) {
        match self.session().and_then(|session| session.question.clone()) {
            Some(question) => self.dialog = Some(Modal::Answer(AnswerEditor::new(id, question, &mut self.drafts))),
            None => self.complain("this session has no open question"),
        }
    }

    fn find_stored(&self) {
        let discover = Discover { cwd: self.cwd.clone(), limit: Some(Limit::MOST), offset: None };
        self.call_to_open(discover, |panel, found| panel.open(Modal::Stored(StoredPicker::new(found.sessions))));
    }

    fn show_subagent(&mut self, id: SessionId) {
        match self.subagent.as_ref().and_then(|name| name.parse().ok()) {
            Some(name) => self.open_subagent(id, name),
            None => self.complain("this session has no subagent"),
        }
    }
}
