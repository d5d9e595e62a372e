//! Writing a comment on a line of a diff. It waits among the drafts for the next message.

use crossterm::event::KeyEvent;
use lemon_omp_present::comments::Comment;
use lemon_omp_protocol::api::SessionId;
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::drafts::Drafts;
use crate::panel::Panel;
use crate::widgets::{KeyHints, TextField, boxed, submits};

pub struct CommentEditor {
    id: SessionId,
    comment: Comment,
    pub text: TextField,
}

impl CommentEditor {
    pub fn new(id: SessionId, comment: Comment) -> Self {
        Self { id, text: TextField::new(&comment.text), comment }
    }

    pub fn leave(self, drafts: &mut Drafts) {
        drafts.set_comment(&self.id, Comment { text: self.text.typed(), ..self.comment });
    }

    /// Returns the editor unless the key has closed it.
    pub fn press(mut self, panel: &mut Panel, key: KeyEvent) -> Option<Self> {
        if submits(key) {
            self.leave(&mut panel.drafts);
            return None;
        }
        self.text.press(key);
        Some(self)
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) -> KeyHints {
        let Comment { path, line, is_removed, .. } = &self.comment;
        let kind = if *is_removed { "removed line" } else { "line" };
        let inside = boxed(frame, area, &format!("Comment on {kind} {line} of {path}"), "an empty one is removed");
        self.text.draw(frame, inside);
        "Enter keep, Alt-Enter new line"
    }
}
