//! What opens over the sessions. Each dialog has a file, with its keys and its drawing.

mod answer;
mod composer;
mod models;
mod pager;
mod stored;

pub use answer::AnswerEditor;
pub use composer::Composer;
use crossterm::event::{KeyCode, KeyEvent};
use lemon_omp_protocol::api::Operation;
use lemon_omp_protocol::api::results::OneSession;
pub use models::ModelPicker;
pub use pager::Pager;
use ratatui::Frame;
use ratatui::layout::Rect;
pub use stored::StoredPicker;

use crate::panel::Panel;
use crate::widgets::KeyHints;

pub enum Modal {
    Composer(Composer),
    Answer(AnswerEditor),
    Pager(Pager),
    Models(ModelPicker),
    Stored(StoredPicker),
}

impl Modal {
    /// Returns the dialog unless the key has closed it.
    pub fn press(mut self, panel: &mut Panel, key: KeyEvent) -> Option<Self> {
        let is_typed_in = matches!(self, Self::Composer(_) | Self::Answer(_) | Self::Models(_));
        if key.code == KeyCode::Esc || (key.code == KeyCode::Char('q') && !is_typed_in) {
            panel.is_sending = false;
            return None;
        }
        if panel.is_sending {
            return Some(self);
        }
        let pressed = match &mut self {
            Self::Composer(composer) => composer.press(panel, key),
            Self::Answer(editor) => editor.press(panel, key),
            Self::Pager(pager) => {
                pager.press(panel, key.code);
                Ok(())
            }
            Self::Models(picker) => picker.press(panel, key.code),
            Self::Stored(picker) => picker.press(panel, key.code),
        };
        if let Err(rule) = pressed {
            panel.complain(&format!("it {rule}"));
        }
        Some(self)
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, cwd: &str) -> KeyHints {
        match self {
            Self::Composer(composer) => composer.draw(frame, area, cwd),
            Self::Answer(editor) => editor.draw(frame, area),
            Self::Pager(pager) => pager.draw(frame, area),
            Self::Models(picker) => picker.draw(frame, area),
            Self::Stored(picker) => picker.draw(frame, area, cwd),
        }
    }
}

/// The dialog stays until the answer is here, so that an error loses nothing that was typed.
fn submit<O: Operation<Output: 'static> + 'static>(panel: &mut Panel, params: O, on_answer: fn(&mut Panel, O::Output)) {
    panel.is_sending = true;
    panel.call(params, move |panel, output| {
        on_answer(panel, output);
        // Or the person has left that dialog, and may be in another.
        if panel.is_sending {
            panel.is_sending = false;
            panel.dialog = None;
        }
    });
}

fn select_started(panel: &mut Panel, OneSession { session }: OneSession) {
    panel.say(&format!("started {}", session.id));
    if panel.is_sending {
        panel.selected = Some(session.id.clone());
        panel.shows_detail = false;
    }
    panel.board.insert(session);
}
