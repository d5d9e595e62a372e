//! Answering the model's question.

use crossterm::event::{KeyCode, KeyEvent};
use lemon_omp_present::question;
use lemon_omp_protocol::api::params::AnswerQuestion;
use lemon_omp_protocol::api::{BadValue, Question, SessionId};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::submit;
use crate::drafts::{Drafts, Topic};
use crate::movement::{UNKNOWN_COUNT, moved};
use crate::panel::Panel;
use crate::text::wrap;
use crate::widgets::{KeyHints, TextField, boxed, scrolled, submits};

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
    pub fn new(session: SessionId, question: Question, drafts: &mut Drafts) -> Self {
        let text = TextField::new(&drafts.take(&Topic::Answer(session.clone(), question.id.clone())));
        Self { session, question, scroll: 0, page: 0, text }
    }

    pub fn leave(&self, drafts: &mut Drafts) {
        drafts.keep(Topic::Answer(self.session.clone(), self.question.id.clone()), self.text.typed());
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyEvent) -> Result<(), BadValue> {
        match key.code {
            _ if submits(key) => self.send(panel)?,
            KeyCode::PageUp | KeyCode::PageDown => self.scroll = moved(key.code, self.scroll, self.page, UNKNOWN_COUNT),
            _ => self.text.press(key),
        }
        Ok(())
    }

    fn send(&self, panel: &mut Panel) -> Result<(), BadValue> {
        let typed = self.text.typed();
        let topic = Topic::Answer(self.session.clone(), self.question.id.clone());
        let answer = Some(typed.parse()?);
        let params = AnswerQuestion { answer, ..AnswerQuestion::to(&self.session, &self.question.id) };
        submit(panel, params, move |panel, answered| {
            panel.drafts.forget_sent(&topic, &typed);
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
