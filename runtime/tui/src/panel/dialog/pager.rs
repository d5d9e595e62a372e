//! A text to scroll through: the help, or a subagent's messages.

use crossterm::event::KeyCode;
use lemon_omp_present::{format, transcript};
use lemon_omp_protocol::api::params::ReadSubagent;
use lemon_omp_protocol::api::results::SubagentTranscript;
use lemon_omp_protocol::api::{Limit, Name, SessionId};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::Modal;
use crate::movement::EndScroll;
use crate::panel::Panel;
use crate::reload::Reload;
use crate::text::WrappedText;
use crate::widgets::{KeyHints, boxed, scrolled};

pub struct Pager {
    title: String,
    text: WrappedText,
    scroll: EndScroll,
    /// The subagent that it follows, after its session.
    subagent: Option<(SessionId, Name)>,
    reload: Reload,
}

impl Pager {
    pub fn new(title: String, text: String) -> Self {
        Self { title, text: WrappedText::new(text), scroll: EndScroll::at_top(), subagent: None, reload: Reload::Done }
    }

    pub fn press(&mut self, key: KeyCode, page: usize) {
        self.scroll.press(key, page);
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) -> KeyHints {
        let inside = boxed(frame, area, &self.title, "");
        let lines = self.text.at(inside.width);
        let mut top = self.scroll.fit(lines.len(), inside.height.into());
        scrolled(frame, inside, lines, &mut top);
        "↑↓ scroll, Esc back"
    }
}

impl Panel {
    pub fn open_subagent(&mut self, id: SessionId, name: Name) {
        let empty = Pager::new(format!("Subagent {}", format::path(&name)), format::dim("Reading…"));
        self.open(Modal::Pager(Pager { subagent: Some((id.clone(), name)), ..empty }));
        self.reread_subagent_of(&id);
    }

    /// It does nothing unless a subagent of this session is shown.
    pub fn reread_subagent_of(&mut self, session: &SessionId) {
        let Some(Modal::Pager(pager)) = &mut self.dialog else { return };
        let Some((id, name)) = pager.subagent.clone().filter(|(id, _)| id == session) else { return };
        if !pager.reload.begin() {
            return;
        }
        let read = ReadSubagent { limit: Some(Limit::MOST), ..ReadSubagent::new(id.clone().into(), name.clone()) };
        let client = self.client.clone();
        self.in_background(async move { client.call(read).await }, move |panel, answer| {
            let Some(Modal::Pager(pager)) = &mut panel.dialog else { return };
            if pager.subagent != Some((id.clone(), name)) {
                return;
            }
            let text = answer.map_or_else(|error| format::paint(format::BAD, error), |read| messages(&read));
            pager.text = WrappedText::new(text);
            if pager.reload.end() {
                panel.reread_subagent_of(&id);
            }
        });
    }
}

fn messages(read: &SubagentTranscript) -> String {
    let name = format::path(&read.subagent_id);
    let mut parts = Vec::new();
    if read.transcript.from_byte > 0 {
        parts.push(format!("`lemon-omp subagent --full {} {name}` has the earlier messages.", read.id));
    }
    let messages = read.transcript.messages.iter().filter(|message| !message.with_calls().is_empty());
    parts.extend(messages.map(transcript::subagent_message));
    parts.join("\n")
}
