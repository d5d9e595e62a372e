//! Choosing a session's model and thinking level.

use crossterm::event::KeyCode;
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::params::{Configure, Models};
use lemon_omp_protocol::api::{BadValue, Limit, Model, SessionId, Thinking};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;

use super::{Modal, submit};
use crate::movement::{moved, next_word};
use crate::panel::Panel;
use crate::widgets::{KeyHints, RowWindow, boxed, table};

pub struct ModelPicker {
    id: SessionId,
    search: String,
    /// `None` while omp is being asked.
    models: Option<Vec<Model>>,
    /// Row 0 keeps the model as it is.
    row: usize,
    thinking: Option<Thinking>,
}

impl ModelPicker {
    pub fn open(panel: &Panel, id: SessionId) -> Self {
        let mut picker = Self { id, search: String::new(), models: None, row: 0, thinking: None };
        picker.begin_search(panel);
        picker
    }

    fn row_count(&self) -> usize {
        1 + self.models.as_ref().map_or(0, Vec::len)
    }

    fn model_in(&self, row: usize) -> Option<&Model> {
        self.models.as_ref()?.get(row.checked_sub(1)?)
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyCode) -> Result<(), BadValue> {
        match key {
            KeyCode::Enter if self.models.is_some() => self.apply(panel)?,
            KeyCode::Tab => self.thinking = next_word(Thinking::WORDS, self.thinking),
            KeyCode::Char(letter) => {
                self.search.push(letter);
                self.begin_search(panel);
            }
            KeyCode::Backspace => {
                self.search.pop();
                self.begin_search(panel);
            }
            _ => self.row = moved(key, self.row, panel.page, self.row_count()),
        }
        Ok(())
    }

    fn apply(&self, panel: &mut Panel) -> Result<(), BadValue> {
        let model = self.model_in(self.row).map(|model| model.selector.parse()).transpose()?;
        let configure = Configure { id: self.id.clone().into(), model, thinking: self.thinking };
        submit(panel, configure, |panel, changed| {
            panel.say(&format!("it now uses {}", format::model(&changed.session)))
        });
        Ok(())
    }

    /// The answer is dropped if more has been typed by then.
    fn begin_search(&mut self, panel: &Panel) {
        self.models = None;
        let search = self.search.clone();
        let params = Models { query: search.trim().parse().ok(), limit: Some(Limit::MOST), ..Models::default() };
        panel.call(params, move |panel, list| {
            if let Some(Modal::Models(picker)) = &mut panel.dialog
                && picker.search == search
            {
                let has_match = !search.is_empty() && !list.models.is_empty();
                picker.row = if has_match { 1 } else { 0 };
                picker.models = Some(list.models);
            }
        });
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) -> KeyHints {
        let thinking = self.thinking.map_or("unchanged", |level| level.as_str());
        let state = format!("search: {}▏ · thinking: {thinking}", self.search);
        let inside = boxed(frame, area, &format!("Model for {}", self.id), &state);
        if self.models.is_none() {
            frame.render_widget("Asking omp…".dim(), inside);
            return "Esc back";
        }
        let columns = [("MODEL", Fill(1)), ("CONTEXT", Length(10)), ("IN / OUT PER MILLION", Length(20))];
        let mut window = RowWindow { top: 0, selected: self.row, count: self.row_count() };
        table(frame, inside, &columns, &mut window, |row| match self.model_in(row) {
            Some(model) => cells(model),
            None => vec![format::dim("(keep the model)")],
        });
        "Enter apply, a-z search, Tab thinking level, Esc back"
    }
}

fn cells(model: &Model) -> Vec<String> {
    let mark = if model.free { " [free]" } else { "" };
    vec![
        format!("{}{mark}", model.selector.line(200)),
        format::or_dash(model.context_window.map(format::grouped)),
        phrases::price(model),
    ]
}
