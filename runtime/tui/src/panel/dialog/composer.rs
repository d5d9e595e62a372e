//! Writing the prompt of a new session, or a message to an open one.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::params::{SendToTask, Start};
use lemon_omp_protocol::api::{ApprovalMode, BadValue, SendMode, SessionId};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::{select_started, submit};
use crate::movement::next_word;
use crate::panel::Panel;
use crate::widgets::{KeyHints, TextField, boxed};

pub struct Composer {
    purpose: Composing,
    pub text: TextField,
}

enum Composing {
    Start { mode: Option<ApprovalMode>, isolate: bool },
    Send { id: SessionId, mode: SendMode },
}

impl Composer {
    pub fn for_start() -> Self {
        Self::new(Composing::Start { mode: None, isolate: false })
    }

    pub fn for_message(id: SessionId, mode: SendMode) -> Self {
        Self::new(Composing::Send { id, mode })
    }

    fn new(purpose: Composing) -> Self {
        Self { purpose, text: TextField::default() }
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyEvent) -> Result<(), BadValue> {
        match (&mut self.purpose, key.code) {
            (_, KeyCode::Enter) if !key.modifiers.contains(KeyModifiers::ALT) => self.send(panel)?,
            (Composing::Start { mode, .. }, KeyCode::Tab) => *mode = next_word(ApprovalMode::WORDS, *mode),
            (Composing::Start { isolate, .. }, KeyCode::BackTab) => *isolate = !*isolate,
            _ => self.text.press(key),
        }
        Ok(())
    }

    fn send(&self, panel: &mut Panel) -> Result<(), BadValue> {
        let message = self.text.typed().parse()?;
        match &self.purpose {
            Composing::Start { mode, isolate } => {
                let plain = Start::new(panel.cwd.clone(), message);
                submit(panel, Start { approval_mode: *mode, isolate: Some(*isolate), ..plain }, select_started);
            }
            Composing::Send { id, mode } => {
                let send = SendToTask { id: id.clone().into(), message, mode: Some(*mode), idempotency_key: None };
                submit(panel, send, |panel, receipt| panel.say(phrases::delivery(receipt.delivery)));
            }
        }
        Ok(())
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, cwd: &str) -> KeyHints {
        match &self.purpose {
            Composing::Start { mode, isolate } => {
                let mode = mode.map_or("omp default", |mode| mode.as_str());
                let isolate = if *isolate { "on" } else { "off" };
                let options = format!("approval mode: {mode} · isolate: {isolate}");
                let inside = boxed(frame, area, &format!("New session in {}", format::path(cwd)), &options);
                self.text.draw(frame, inside);
                "Enter start, Tab approval mode, Shift-Tab isolate, Esc back"
            }
            Composing::Send { id, mode } => {
                let verb = match mode {
                    SendMode::Steer => "Steer",
                    SendMode::FollowUp => "Follow-up for",
                    SendMode::Redirect => "Redirect",
                };
                let inside = boxed(frame, area, &format!("{verb} {id}"), "");
                self.text.draw(frame, inside);
                "Enter send, Alt-Enter new line, Esc back"
            }
        }
    }
}
