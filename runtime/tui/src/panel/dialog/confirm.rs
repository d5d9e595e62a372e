//! Asking before something that cannot be taken back. The deed is bound to its subject when the question is put.

use crossterm::event::{KeyCode, KeyEvent};
use lemon_omp_present::board::Board;
use lemon_omp_present::format::{WARN, paint};
use lemon_omp_protocol::api::{SessionId, Status, TaskState};
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::movement::{UNKNOWN_COUNT, moved};
use crate::panel::{Link, Panel};
use crate::text::WrappedText;
use crate::widgets::{KeyHints, boxed, scrolled};

pub struct Confirm {
    text: WrappedText,
    scroll: usize,
    /// As they stood when the question was put.
    subjects: Vec<(SessionId, Option<Standing>)>,
    deed: Box<dyn FnOnce(&mut Panel)>,
}

/// What decides the effect of a deed. A cancel stops the turn of a task that works, but drops one that is queued.
#[derive(PartialEq)]
enum Standing {
    Task(TaskState, Option<String>),
    Session(Status),
}

impl Confirm {
    /// `details` are painted.
    pub fn new(question: &str, details: &str, deed: impl FnOnce(&mut Panel) + 'static) -> Self {
        let text = WrappedText::new(format!("{}\n{details}", paint(WARN.bold(), question)));
        Self { text, scroll: 0, subjects: Vec::new(), deed: Box::new(deed) }
    }

    /// Nothing is done if this one changes before the answer.
    pub fn about(mut self, board: &Board, id: &SessionId) -> Self {
        self.subjects.push((id.clone(), standing(board, id)));
        self
    }

    /// Only `y` agrees, and any other letter declines, so typing on cannot. Returns the question while it is open.
    pub fn press(mut self, panel: &mut Panel, key: KeyEvent) -> Option<Self> {
        match key.code {
            KeyCode::Char('y') if key.modifiers.is_empty() => self.carry_out(panel),
            KeyCode::Char(letter) if !"jk ".contains(letter) => {}
            key => {
                self.scroll = moved(key, self.scroll, panel.page, UNKNOWN_COUNT);
                return Some(self);
            }
        }
        None
    }

    fn carry_out(self, panel: &mut Panel) {
        if panel.link != Link::Up && !self.subjects.is_empty() {
            return panel.complain("nothing was done: the daemon does not answer");
        }
        match self.subjects.iter().find(|(id, asked)| standing(&panel.board, id) != *asked) {
            Some((id, _)) => panel.complain(&format!("nothing was done: {} has changed meanwhile", panel.label(id))),
            None => (self.deed)(panel),
        }
    }

    pub fn height(&mut self, width: u16) -> u16 {
        let lines = self.text.at(width.saturating_sub(4)).len();
        u16::try_from(lines + 2).unwrap_or(u16::MAX)
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) -> KeyHints {
        let is_long = self.height(area.width) > area.height;
        let inside = boxed(frame, area, "Are you sure?", if is_long { "↑↓ shows more" } else { "" });
        scrolled(frame, inside, self.text.at(inside.width), &mut self.scroll);
        "y yes, n no"
    }
}

fn standing(board: &Board, id: &SessionId) -> Option<Standing> {
    let card = board.card(id)?;
    match card.task() {
        Some(task) => Some(Standing::Task(task.state, task.work.clone())),
        None => card.session().map(|session| Standing::Session(session.status)),
    }
}
