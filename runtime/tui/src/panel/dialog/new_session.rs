//! Writing the prompt of a new session.

use crossterm::event::{KeyCode, KeyEvent};
use lemon_omp_present::format;
use lemon_omp_protocol::api::params::Start;
use lemon_omp_protocol::api::{ApprovalMode, BadValue};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::task_options::APPROVAL_MODE;
use super::{select_started, submit};
use crate::drafts::{Drafts, RequestKeys, SessionOptions, Topic};
use crate::movement::next_word;
use crate::panel::Panel;
use crate::widgets::{KeyHints, TextField, boxed, submits};

pub struct NewSession {
    mode: Option<ApprovalMode>,
    isolate: bool,
    keys: RequestKeys,
    pub text: TextField,
}

impl NewSession {
    pub fn new(drafts: &mut Drafts) -> Self {
        let SessionOptions { mode, isolate } = std::mem::take(&mut drafts.session_options);
        Self { mode, isolate, keys: drafts.keys.clone(), text: TextField::new(&drafts.take(&Topic::Prompt)) }
    }

    pub fn leave(&self, drafts: &mut Drafts) {
        drafts.keep(Topic::Prompt, self.text.typed());
        drafts.session_options = SessionOptions { mode: self.mode, isolate: self.isolate };
    }

    /// The form of a task begins with what was chosen here.
    pub fn leave_for_task(&self, drafts: &mut Drafts) {
        self.leave(drafts);
        if let Some(mode) = self.mode {
            drafts.keep(Topic::Option(APPROVAL_MODE.to_owned()), mode.to_string());
        }
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyEvent) -> Result<(), BadValue> {
        match key.code {
            _ if submits(key) => self.start(panel)?,
            KeyCode::Tab => self.mode = next_word(ApprovalMode::WORDS, self.mode),
            KeyCode::BackTab => self.isolate = !self.isolate,
            _ => self.text.press(key),
        }
        Ok(())
    }

    fn start(&self, panel: &mut Panel) -> Result<(), BadValue> {
        let typed = self.text.typed();
        let plain = Start::new(panel.cwd.clone(), typed.parse()?);
        let start = Start { approval_mode: self.mode, isolate: Some(self.isolate), ..plain };
        let start = Start { idempotency_key: self.keys.of(&start), ..start };
        submit(panel, start, move |panel, started| {
            panel.drafts.forget_sent(&Topic::Prompt, &typed);
            select_started(panel, started);
        });
        Ok(())
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, cwd: &str) -> KeyHints {
        let mode = self.mode.map_or("omp default", |mode| mode.as_str());
        let isolate = if self.isolate { "on" } else { "off" };
        let options = format!("approval mode: {mode} · isolate: {isolate}");
        let inside = boxed(frame, area, &format!("New session in {}", format::path(cwd)), &options);
        self.text.draw(frame, inside);
        "Enter start, Ctrl-T as a task, Tab approval mode, Shift-Tab isolate, Esc back"
    }
}
