//! Choosing a stored session to resume.

use crossterm::event::KeyCode;
use lemon_omp_present::format::{self, PLAIN, WARN, paint};
use lemon_omp_present::phrases;
use lemon_omp_protocol::api::params::Resume;
use lemon_omp_protocol::api::{BadValue, StoredSession};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;

use super::{select_started, submit};
use crate::movement::moved;
use crate::panel::Panel;
use crate::widgets::{KeyHints, RowWindow, boxed, table};

pub struct StoredPicker {
    sessions: Vec<StoredSession>,
    row: usize,
}

impl StoredPicker {
    pub fn new(sessions: Vec<StoredSession>) -> Self {
        Self { sessions, row: 0 }
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyCode) -> Result<(), BadValue> {
        match (key, self.sessions.get(self.row)) {
            (KeyCode::Enter, Some(stored)) => resume(panel, stored, false)?,
            (KeyCode::Char('C'), Some(stored)) if stored.interrupted => resume(panel, stored, true)?,
            (KeyCode::Enter | KeyCode::Char('C'), _) => panel.complain("only an interrupted session can be continued"),
            _ => self.row = moved(key, self.row, panel.page, self.sessions.len()),
        }
        Ok(())
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, cwd: &str) -> KeyHints {
        let inside = boxed(frame, area, &format!("Stored sessions of {}", format::path(cwd)), "");
        if self.sessions.is_empty() {
            frame.render_widget("There are none.", inside);
            return "Esc back";
        }
        let columns = [("AGE", Length(6)), ("LAST TURN", Length(24)), ("SOURCE", Length(15)), ("TITLE", Fill(1))];
        let mut window = RowWindow { top: 0, selected: self.row, count: self.sessions.len() };
        table(frame, inside, &columns, &mut window, |row| cells(&self.sessions[row]));
        "Enter resume, C continue interrupted work, Esc back"
    }
}

fn resume(panel: &mut Panel, stored: &StoredSession, continues: bool) -> Result<(), BadValue> {
    let plain = Resume::new(panel.cwd.clone(), stored.omp_session_id.parse()?);
    submit(panel, Resume { r#continue: Some(continues), ..plain }, select_started);
    Ok(())
}

fn cells(stored: &StoredSession) -> Vec<String> {
    let style = if phrases::was_cut_off(stored) { WARN } else { PLAIN };
    let isolation = if stored.worktree.is_some() { ", isolated" } else { "" };
    vec![
        format::age(stored.updated_at),
        paint(style, phrases::stored_state(stored)),
        format!("{}{isolation}", stored.source),
        stored.title.as_ref().map(|title| title.line(200).to_string()).unwrap_or_default(),
    ]
}
