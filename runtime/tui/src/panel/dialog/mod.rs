//! What opens over the board or a task. Each dialog has a file, with its keys and its drawing.

mod answer;
mod comment;
mod confirm;
mod models;
mod new_session;
mod new_task;
mod pager;
mod reply;
mod stored;
mod task_options;

pub use answer::AnswerEditor;
pub use comment::CommentEditor;
pub use confirm::Confirm;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use lemon_omp_protocol::api::Operation;
use lemon_omp_protocol::api::results::OneSession;
pub use models::ModelPicker;
pub use new_session::NewSession;
pub use new_task::TaskForm;
pub use pager::Pager;
use ratatui::Frame;
use ratatui::layout::Rect;
pub use reply::ReplyEditor;
pub use stored::StoredPicker;

use crate::drafts::RequestKeys;
use crate::panel::Panel;
use crate::widgets::KeyHints;

/// With its border.
const EDITOR_HEIGHT: u16 = 7;

pub enum Modal {
    NewSession(NewSession),
    NewTask(TaskForm),
    Reply(ReplyEditor),
    Comment(CommentEditor),
    Answer(AnswerEditor),
    Confirm(Confirm),
    Pager(Pager),
    Models(ModelPicker),
    Stored(StoredPicker),
}

impl Modal {
    /// Returns the dialog that is open after the key.
    pub fn press(mut self, panel: &mut Panel, key: KeyEvent) -> Option<Self> {
        let is_only_read = matches!(self, Self::Confirm(_) | Self::Pager(_) | Self::Stored(_));
        if key.code == KeyCode::Esc || (key.code == KeyCode::Char('q') && is_only_read) {
            self.leave(panel);
            return None;
        }
        if panel.sending.is_some() {
            return Some(self);
        }
        let pressed = match self {
            Self::Confirm(confirm) => return confirm.press(panel, key).map(Self::Confirm),
            Self::Comment(editor) => return editor.press(panel, key).map(Self::Comment),
            Self::NewSession(editor) if (key.code, key.modifiers) == (KeyCode::Char('t'), KeyModifiers::CONTROL) => {
                editor.leave_for_task(&mut panel.drafts);
                return Some(Self::NewTask(TaskForm::new(&mut panel.drafts)));
            }
            Self::NewSession(ref mut editor) => editor.press(panel, key),
            Self::Reply(ref mut editor) => editor.press(panel, key),
            Self::Answer(ref mut editor) => editor.press(panel, key),
            Self::Models(ref mut picker) => picker.press(panel, key.code),
            Self::Stored(ref mut picker) => picker.press(panel, key.code),
            Self::NewTask(ref mut form) => {
                form.press(panel, key);
                Ok(())
            }
            Self::Pager(ref mut pager) => {
                pager.press(key.code, panel.page);
                Ok(())
            }
        };
        if let Err(rule) = pressed {
            panel.complain(&format!("it {rule}"));
        }
        Some(self)
    }

    /// What was typed is kept for the next time.
    fn leave(self, panel: &mut Panel) {
        panel.sending = None;
        match self {
            Self::NewSession(editor) => editor.leave(&mut panel.drafts),
            Self::NewTask(form) => form.leave(&mut panel.drafts),
            Self::Reply(editor) => editor.leave(&mut panel.drafts),
            Self::Comment(editor) => editor.leave(&mut panel.drafts),
            Self::Answer(editor) => editor.leave(&mut panel.drafts),
            Self::Confirm(_) | Self::Pager(_) | Self::Models(_) | Self::Stored(_) => {}
        }
    }

    /// Outside an editor it is dropped, or its letters would act as keys.
    pub fn paste(&mut self, text: &str) {
        match self {
            Self::NewSession(editor) => editor.text.paste(text),
            Self::NewTask(form) => form.paste(text),
            Self::Reply(editor) => editor.text.paste(text),
            Self::Comment(editor) => editor.text.paste(text),
            Self::Answer(editor) => editor.text.paste(text),
            Self::Confirm(_) | Self::Pager(_) | Self::Models(_) | Self::Stored(_) => {}
        }
    }

    /// How much of `area` it takes, from below. What it is about stays in view above it.
    pub fn height(&mut self, area: Rect) -> u16 {
        let wanted = match self {
            Self::NewSession(_) | Self::Reply(_) | Self::Comment(_) => EDITOR_HEIGHT,
            Self::Confirm(confirm) => confirm.height(area.width),
            Self::NewTask(_) | Self::Answer(_) | Self::Pager(_) | Self::Models(_) | Self::Stored(_) => area.height,
        };
        wanted.min(area.height)
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, cwd: &str) -> KeyHints {
        match self {
            Self::NewSession(editor) => editor.draw(frame, area, cwd),
            Self::NewTask(form) => form.draw(frame, area, cwd),
            Self::Reply(editor) => editor.draw(frame, area),
            Self::Comment(editor) => editor.draw(frame, area),
            Self::Answer(editor) => editor.draw(frame, area),
            Self::Confirm(confirm) => confirm.draw(frame, area),
            Self::Pager(pager) => pager.draw(frame, area),
            Self::Models(picker) => picker.draw(frame, area),
            Self::Stored(picker) => picker.draw(frame, area, cwd),
        }
    }
}

/// The dialog stays until the answer is here, so that an error loses nothing that was typed.
fn submit<O: Operation<Output: 'static> + 'static>(
    panel: &mut Panel,
    params: O,
    on_answer: impl FnOnce(&mut Panel, O::Output) + Send + 'static,
) {
    let ticket = panel.next_ticket();
    panel.sending = Some(ticket);
    let client = panel.client.clone();
    panel.in_background(async move { client.call(params).await }, move |panel, answer| {
        // Or the person has left that dialog, and may be in another.
        let is_still_open = panel.sending == Some(ticket);
        match answer {
            Ok(output) => {
                on_answer(panel, output);
                panel.drafts.keys = RequestKeys::default();
                panel.reload_backlog();
                if is_still_open {
                    panel.dialog = None;
                }
            }
            Err(error) => panel.show_error(&error),
        }
        if is_still_open {
            panel.sending = None;
        }
    });
}

fn select_started(panel: &mut Panel, OneSession { session }: OneSession) {
    panel.say(&format!("started {}", session.id));
    if panel.sending.is_some() {
        panel.list.select(session.id.clone());
        panel.view = None;
    }
    panel.board.insert(session);
    panel.list.is_outdated = true;
}
