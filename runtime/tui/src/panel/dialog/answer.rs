//! Answering the model's question.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use lemon_omp_present::question;
use lemon_omp_protocol::api::params::AnswerQuestion;
use lemon_omp_protocol::api::{BadValue, Question, SessionId};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::submit;
use crate::movement::{UNKNOWN_COUNT, moved};
use crate::panel::Panel;
use crate::text::wrap;
use crate::widgets::{KeyHints, TextField, boxed, scrolled};

/// With its border.
const FIELD_HEIGHT: u16 = 5;

/// It keeps the question that it was opened for, so what is typed can answer no other.
pub struct AnswerEditor {
    session: SessionId,
    question: Question,
    scroll: usize,
    page: usize,
    pub text: TextField,
}

impl AnswerEditor {
    pub fn new(session: SessionId, question: Question) -> Self {
        Self { session, question, scroll: 0, page: 0, text: TextField::default() }
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyEvent) -> Result<(), BadValue> {
        match key.code {
            KeyCode::Enter if !key.modifiers.contains(KeyModifiers::ALT) => self.send(panel)?,
            KeyCode::PageUp | KeyCode::PageDown => self.scroll = moved(key.code, self.scroll, self.page, UNKNOWN_COUNT),
            _ => self.text.press(key),
        }
        Ok(())
    }

    fn send(&self, panel: &mut Panel) -> Result<(), BadValue> {
        let answer = Some(self.text.typed().parse()?);
        let params = AnswerQuestion { answer, ..AnswerQuestion::to(&self.session, &self.question.id) };
        submit(panel, params, |panel, answered| {
            let more = if answered.next.is_some() { "; A opens the next question" } else { "" };
            panel.say(&(question::receipt(&answered) + more));
        });
        Ok(())
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) -> KeyHints {
        let [above, below] = Layout::vertical([Constraint::Fill(1), Constraint::Length(FIELD_HEIGHT)]).areas(area);
        let inside = boxed(frame, above, &format!("{} from {}", self.question.heading(), self.session), "");
        self.page = inside.height.into();
        scrolled(frame, inside, &wrap(&self.question.describe(), inside.width, 0), &mut self.scroll);
        let inside = boxed(frame, below, &format!("Answer with {}", self.question.ways_to_answer()), "");
        self.text.draw(frame, inside);
        "Enter answer, Alt-Enter new line, PgDn scroll, Esc back"
    }
}
