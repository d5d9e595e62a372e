//! A text to scroll through: the help, a diff, or a subagent's messages.

use crossterm::event::KeyCode;
use lemon_omp_present::{format, patch, phrases, transcript};
use lemon_omp_protocol::api::SessionId;
use lemon_omp_protocol::api::params::Merge;
use lemon_omp_protocol::api::results::{Changes, SubagentTranscript};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::submit;
use crate::movement::{UNKNOWN_COUNT, moved};
use crate::panel::Panel;
use crate::text::WrappedText;
use crate::widgets::{KeyHints, boxed, scrolled};

pub struct Pager {
    title: String,
    text: WrappedText,
    scroll: usize,
    /// The merge of exactly what it shows.
    merge: Option<Merge>,
}

impl Pager {
    pub fn new(title: String, text: String) -> Self {
        Self { title, text: WrappedText::new(text), scroll: 0, merge: None }
    }

    pub fn of_diff(id: SessionId, changes: &Changes) -> Self {
        let text = changes.patch.as_deref().unwrap_or_default();
        let mut parts = vec![
            format::left_out(&changes.left_out),
            phrases::conflicts(changes).unwrap_or_default(),
            phrases::cut_patch(text, &id).unwrap_or_default(),
            patch::colour(patch::lines(text).take(patch::SHOWN_LINES)),
        ];
        parts.retain(|part| !part.is_empty());
        let title = format!("Changes of {id}: {}", format::totals(&changes.files));
        let merge = changes.state.parse().ok().map(|state| Merge { state: Some(state), ..Merge::new(id.into()) });
        Self { merge, ..Self::new(title, parts.join("\n")) }
    }

    pub fn of_subagent(read: &SubagentTranscript) -> Self {
        let name = format::path(&read.subagent_id);
        let mut parts = Vec::new();
        if read.transcript.from_byte > 0 {
            parts.push(format!("`lemon-omp subagent --full {} {name}` has the earlier messages.", read.id));
        }
        let messages = read.transcript.messages.iter().filter(|message| !message.with_calls().is_empty());
        parts.extend(messages.map(transcript::subagent_message));
        Self::new(format!("Subagent {name}"), parts.join("\n"))
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyCode) {
        match (&self.merge, key) {
            (Some(merge), KeyCode::Char('M')) => {
                submit(panel, merge.clone(), |panel, merged| panel.say(&phrases::merged_with_notes(&merged)));
            }
            _ => self.scroll = moved(key, self.scroll, panel.page, UNKNOWN_COUNT),
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) -> KeyHints {
        let inside = boxed(frame, area, &self.title, "");
        scrolled(frame, inside, self.text.at(inside.width), &mut self.scroll);
        if self.merge.is_some() { "M merge, ↑↓ scroll, Esc back" } else { "↑↓ scroll, Esc back" }
    }
}
