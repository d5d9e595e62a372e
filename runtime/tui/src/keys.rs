//! The keys of the list and of the detail view.

use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use lemon_omp_protocol::api::params::{Cancel, Close, Diff, Discover, ReadSubagent, Resolve};
use lemon_omp_protocol::api::{Choice, Limit, SendMode, SessionId};

use crate::movement::{Direction, UNKNOWN_COUNT, moved, neighbour};
use crate::panel::Panel;
use crate::panel::dialog::{AnswerEditor, Composer, Modal, ModelPicker, Pager, StoredPicker};

const HELP: &str = "\
↑ ↓ j k    select a session, or scroll; also PgUp, PgDn, Home and End
Enter      open the detail view, or go back
N          start a session
s  f  R    steer, queue a follow-up, or redirect
m          choose a model and a thinking level
[ ]        select a pending approval
a  n       approve it once, or deny it
A          answer the model's question
{ }        select a subagent
v          read the end of its transcript
D          show the worker's diff; there, M merges it
c          cancel the turn
x          close the session
d          find stored sessions; there, Enter resumes and C continues
r          refresh
Esc  q     go back, or close the panel; the workers go on";

impl Panel {
    pub fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Press => self.press(key),
            // Outside an editor it is dropped, or its letters would act as keys.
            Event::Paste(text) if !self.is_sending => match &mut self.dialog {
                Some(Modal::Composer(composer)) => composer.text.paste(&text),
                Some(Modal::Answer(editor)) => editor.text.paste(&text),
                _ => {}
            },
            _ => {}
        }
    }

    fn press(&mut self, key: KeyEvent) {
        if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL {
            self.is_closed = true;
            return;
        }
        self.message.clear();
        if let Some(dialog) = self.dialog.take() {
            self.dialog = dialog.press(self, key);
        } else if (key.modifiers - KeyModifiers::SHIFT).is_empty() {
            self.press_outside_dialog(key.code);
        }
    }

    fn press_outside_dialog(&mut self, key: KeyCode) {
        match key {
            KeyCode::Esc | KeyCode::Char('q') if self.shows_detail => self.shows_detail = false,
            KeyCode::Esc | KeyCode::Char('q') => self.is_closed = true,
            KeyCode::Enter => self.toggle_detail(),
            KeyCode::Char('?') => self.open(Modal::Pager(Pager::new("Keys".to_owned(), HELP.to_owned()))),
            KeyCode::Char('N') => self.open(Modal::Composer(Composer::for_start())),
            KeyCode::Char('r') => self.refresh(),
            KeyCode::Char('d') => self.find_stored(),
            KeyCode::Char(letter) if !matches!(letter, 'j' | 'k' | ' ') => {
                if let Some(id) = self.selected.clone() {
                    self.act_on_session(letter, id);
                }
            }
            _ if self.shows_detail => self.scroll = moved(key, self.scroll, self.page, UNKNOWN_COUNT),
            _ => self.move_selection(key),
        }
    }

    fn act_on_session(&mut self, letter: char, id: SessionId) {
        match letter {
            's' => self.open(Modal::Composer(Composer::for_message(id, SendMode::Steer))),
            'f' => self.open(Modal::Composer(Composer::for_message(id, SendMode::FollowUp))),
            'R' => self.open(Modal::Composer(Composer::for_message(id, SendMode::Redirect))),
            'm' => self.open(Modal::Models(ModelPicker::open(self, id))),
            'A' => self.open_question(id),
            'c' => self.cancel_turn(id),
            'x' => self.close_session(id),
            'D' => self.show_diff(id),
            'v' => self.show_subagent(id),
            // These act only on what is on the screen.
            'a' | 'n' | '[' | ']' | '{' | '}' if !self.shows_detail => self.toggle_detail(),
            'a' => self.decide(Choice::ApproveOnce),
            'n' => self.decide(Choice::Deny),
            '[' => self.select_approval(Direction::Back),
            ']' => self.select_approval(Direction::Forward),
            '{' => self.select_subagent(Direction::Back),
            '}' => self.select_subagent(Direction::Forward),
            _ => {}
        }
    }

    /// One that comes with a late answer does not replace what the person has opened meanwhile.
    fn open(&mut self, dialog: Modal) {
        if self.dialog.is_none() {
            self.dialog = Some(dialog);
        }
    }

    fn open_question(&mut self, id: SessionId) {
        match self.session().and_then(|session| session.question.clone()) {
            Some(question) => self.open(Modal::Answer(AnswerEditor::new(id, question))),
            None => self.complain("this session has no open question"),
        }
    }

    fn toggle_detail(&mut self) {
        self.shows_detail = !self.shows_detail;
        self.scroll = 0;
    }

    fn move_selection(&mut self, key: KeyCode) {
        let sessions = self.board.ordered();
        let at = sessions.iter().position(|session| Some(&session.id) == self.selected.as_ref()).unwrap_or(0);
        if let Some(session) = sessions.get(moved(key, at, self.page, sessions.len())) {
            self.selected = Some(session.id.clone());
        }
    }

    fn select_approval(&mut self, direction: Direction) {
        let current = self.approval.as_ref().map(|shown| &shown.request);
        self.show_approval(neighbour(&self.pending(), current, direction));
    }

    fn select_subagent(&mut self, direction: Direction) {
        self.subagent = neighbour(&self.subagents(), self.subagent.as_ref(), direction);
    }

    fn find_stored(&self) {
        let discover = Discover { cwd: self.cwd.clone(), limit: Some(Limit::MOST), offset: None };
        self.call(discover, |panel, found| panel.open(Modal::Stored(StoredPicker::new(found.sessions))));
    }

    fn cancel_turn(&self, id: SessionId) {
        let receipt = format!("cancelled the turn of {id}");
        self.call(Cancel { id: id.into() }, move |panel, _| panel.say(&receipt));
    }

    fn close_session(&self, id: SessionId) {
        let receipt = format!("closed {id}");
        self.call(Close { id: id.into() }, move |panel, _| panel.say(&receipt));
    }

    fn show_diff(&self, id: SessionId) {
        let diff = Diff { id: id.clone().into(), stat: None };
        self.call(diff, move |panel, changes| panel.open(Modal::Pager(Pager::of_diff(id, &changes))));
    }

    fn show_subagent(&mut self, id: SessionId) {
        let Some(subagent_id) = self.subagent.as_ref().and_then(|name| name.parse().ok()) else {
            return self.complain("this session has no subagent");
        };
        let read = ReadSubagent { limit: Some(Limit::MOST), ..ReadSubagent::new(id.into(), subagent_id) };
        self.call(read, |panel, transcript| panel.open(Modal::Pager(Pager::of_subagent(&transcript))));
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
