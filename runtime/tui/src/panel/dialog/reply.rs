//! Writing a message to a task or a session. The comments on its diff go with it.

use crossterm::event::KeyEvent;
use lemon_omp_present::comments::{self, Comment};
use lemon_omp_present::phrases;
use lemon_omp_protocol::api::params::SendToTask;
use lemon_omp_protocol::api::{BadValue, SendMode, SessionId, Status, counted};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::submit;
use crate::drafts::{Drafts, RequestKeys, Topic};
use crate::panel::Panel;
use crate::widgets::{KeyHints, TextField, boxed, submits};

pub struct ReplyEditor {
    id: SessionId,
    mode: SendMode,
    title: String,
    comments: Vec<Comment>,
    keys: RequestKeys,
    pub text: TextField,
}

impl ReplyEditor {
    pub fn new(panel: &mut Panel, id: SessionId, mode: SendMode) -> Self {
        let is_running = panel.board.get(&id).is_some_and(|session| session.status == Status::Running);
        let verb = match mode {
            SendMode::Steer if is_running => "Steer",
            SendMode::Steer => "Reply to",
            SendMode::FollowUp => "Follow-up for",
            SendMode::Redirect => "Redirect",
        };
        let title = format!("{verb} {}", panel.label(&id));
        let comments = panel.drafts.comments(&id).to_vec();
        let text = TextField::new(&panel.drafts.take(&Topic::Message(id.clone())));
        Self { id, mode, title, comments, keys: panel.drafts.keys.clone(), text }
    }

    pub fn leave(&self, drafts: &mut Drafts) {
        drafts.keep(Topic::Message(self.id.clone()), self.text.typed());
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyEvent) -> Result<(), BadValue> {
        if submits(key) {
            return self.send(panel);
        }
        self.text.press(key);
        Ok(())
    }

    fn send(&self, panel: &mut Panel) -> Result<(), BadValue> {
        let id = self.id.clone();
        let typed = self.text.typed();
        let comments = self.comments.clone();
        let message = comments::message(&typed, &comments).parse()?;
        let send = SendToTask { id: id.clone().into(), message, mode: Some(self.mode), idempotency_key: None };
        let send = SendToTask { idempotency_key: self.keys.of(&send), ..send };
        submit(panel, send, move |panel, receipt| {
            panel.drafts.forget_comments(&id, &comments);
            panel.drafts.forget_sent(&Topic::Message(id), &typed);
            panel.say(phrases::delivery(receipt.delivery));
        });
        Ok(())
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) -> KeyHints {
        let corner = match self.comments.len() {
            0 => String::new(),
            count => format!("with {} on the diff", counted(count as u64, "comment")),
        };
        let inside = boxed(frame, area, &self.title, &corner);
        self.text.draw(frame, inside);
        "Enter send, Alt-Enter new line, Esc keep as a draft"
    }
}
