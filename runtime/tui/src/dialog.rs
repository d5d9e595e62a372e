//! What opens over the sessions: an editor, a reader, and two pickers.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use lemon_omp_protocol::api::params::{Configure, Merge, Models, Resume, SendMessage, Start};
use lemon_omp_protocol::api::results::{Model, OneSession};
use lemon_omp_protocol::api::{ApprovalMode, BadValue, Limit, Operation, SendMode, SessionId, StoredSession, Thinking};
use lemon_omp_protocol::text::Untrusted;
use ratatui::style::Style;
use ratatui_textarea::{TextArea, WrapMode};

use super::keys::{moved, neighbour};
use super::panel::Panel;
use super::text::Wrapped;
use lemon_omp_present::{format, phrases};

pub enum Purpose {
    Start { mode: Option<ApprovalMode>, isolate: bool },
    Send { id: SessionId, mode: SendMode },
}

pub enum Dialog {
    Editor {
        purpose: Purpose,
        text: Box<TextArea<'static>>,
    },
    Reader {
        title: String,
        text: Wrapped,
        scroll: usize,
        /// The merge of exactly what it shows.
        merges: Option<Merge>,
    },
    /// Row 0 keeps the model as it is.
    Models {
        id: SessionId,
        search: String,
        models: Option<Vec<Model>>,
        at: usize,
        thinking: Option<Thinking>,
    },
    Stored {
        sessions: Vec<StoredSession>,
        at: usize,
    },
}

/// Steps through "not given" and then each word.
fn next_word<T: std::str::FromStr + Clone + PartialEq>(words: &[&str], current: Option<T>) -> Option<T> {
    let choices: Vec<_> = [None].into_iter().chain(words.iter().map(|word| word.parse().ok())).collect();
    neighbour(&choices, Some(&current), true).flatten()
}

impl Dialog {
    pub fn editor(purpose: Purpose) -> Self {
        let mut text = Box::<TextArea>::default();
        text.set_wrap_mode(WrapMode::WordOrGlyph);
        text.set_cursor_line_style(Style::new());
        Self::Editor { purpose, text }
    }

    pub fn reader(title: String, text: String, merges: Option<Merge>) -> Self {
        Self::Reader { title, text: Wrapped::new(text), scroll: 0, merges }
    }

    pub fn models(panel: &Panel, id: SessionId) -> Self {
        search_models(panel, String::new());
        Self::Models { id, search: String::new(), models: None, at: 0, thinking: None }
    }

    pub fn paste(&mut self, pasted: &str) {
        if let Self::Editor { text, .. } = self {
            text.insert_str(&*Untrusted::new(&pasted.replace("\r\n", "\n").replace('\r', "\n")));
        }
    }

    /// Returns the dialog unless the key has closed it.
    pub fn key(mut self, panel: &mut Panel, key: KeyEvent) -> Option<Self> {
        let is_typed_in = matches!(self, Self::Editor { .. } | Self::Models { .. });
        if key.code == KeyCode::Esc || (key.code == KeyCode::Char('q') && !is_typed_in) {
            panel.is_sending = false;
            return None;
        }
        if !panel.is_sending
            && let Err(rule) = self.press(panel, key)
        {
            panel.complain(&format!("it {rule}"));
        }
        Some(self)
    }

    fn press(&mut self, panel: &mut Panel, key: KeyEvent) -> Result<(), BadValue> {
        match (self, key.code) {
            (Self::Editor { purpose, text }, KeyCode::Enter) if !key.modifiers.contains(KeyModifiers::ALT) => {
                let message = text.lines().join("\n").parse()?;
                match purpose {
                    Purpose::Start { mode, isolate } => {
                        submit(
                            panel,
                            Start {
                                approval_mode: *mode,
                                isolate: Some(*isolate),
                                ..Start::new(panel.cwd.clone(), message)
                            },
                            opened,
                        );
                    }
                    Purpose::Send { id, mode } => {
                        let send =
                            SendMessage { id: id.clone().into(), message, mode: Some(*mode), idempotency_key: None };
                        submit(panel, send, |_, receipt| phrases::delivery(receipt.delivery).to_owned());
                    }
                }
            }
            (Self::Editor { purpose: Purpose::Start { mode, .. }, .. }, KeyCode::Tab) => {
                *mode = next_word(ApprovalMode::WORDS, *mode)
            }
            (Self::Editor { purpose: Purpose::Start { isolate, .. }, .. }, KeyCode::BackTab) => *isolate = !*isolate,
            (Self::Editor { text, .. }, _) => _ = text.input(key),

            (Self::Reader { merges: Some(merge), .. }, KeyCode::Char('M')) => {
                submit(panel, merge.clone(), |_, merged| phrases::merged_with_notes(&merged));
            }
            (Self::Reader { scroll, .. }, key) => {
                *scroll = moved(key, *scroll, panel.page, usize::MAX).unwrap_or(*scroll)
            }

            (Self::Models { id, models: Some(models), at, thinking, .. }, KeyCode::Enter) => {
                let model =
                    at.checked_sub(1).and_then(|at| models.get(at)).map(|model| model.selector.parse()).transpose()?;
                let configure = Configure { id: id.clone().into(), model, thinking: *thinking };
                submit(panel, configure, |_, changed| format!("it now uses {}", format::model(&changed.session)));
            }
            (Self::Models { thinking, .. }, KeyCode::Tab) => *thinking = next_word(Thinking::WORDS, *thinking),
            (Self::Models { search, models, .. }, KeyCode::Char(_) | KeyCode::Backspace) => {
                match key.code.as_char() {
                    Some(letter) => search.push(letter),
                    None => _ = search.pop(),
                }
                *models = None;
                search_models(panel, search.clone());
            }
            (Self::Models { models, at, .. }, key) => {
                *at = moved(key, *at, panel.page, models.as_ref().map_or(0, Vec::len) + 1).unwrap_or(*at)
            }

            (Self::Stored { sessions, at }, KeyCode::Enter | KeyCode::Char('C')) => match sessions.get(*at) {
                Some(stored) if key.code == KeyCode::Enter || stored.interrupted => {
                    let resume = Resume::new(panel.cwd.clone(), stored.omp_session_id.parse()?);
                    submit(panel, Resume { r#continue: Some(key.code != KeyCode::Enter), ..resume }, opened);
                }
                _ => panel.complain("only an interrupted session can be continued"),
            },
            (Self::Stored { sessions, at }, key) => *at = moved(key, *at, panel.page, sessions.len()).unwrap_or(*at),
        }
        Ok(())
    }
}

/// The dialog stays until the answer is here, so that an error loses nothing that was typed.
fn submit<O: Operation<Output: 'static> + 'static>(
    panel: &mut Panel,
    params: O,
    receipt: fn(&mut Panel, O::Output) -> String,
) {
    panel.is_sending = true;
    panel.call(params, move |panel, output| {
        let receipt = receipt(panel, output);
        panel.say(&receipt);
        if std::mem::take(&mut panel.is_sending) {
            panel.dialog = None;
        }
    });
}

fn opened(panel: &mut Panel, OneSession { session }: OneSession) -> String {
    let id = session.id.clone();
    panel.board.put(session);
    if panel.is_sending {
        (panel.selected, panel.shows_detail) = (Some(id.clone()), false);
    }
    format!("started {id}")
}

fn search_models(panel: &Panel, wanted: String) {
    panel.call(
        Models { query: wanted.trim().parse().ok(), limit: Some(Limit::MOST), ..Models::default() },
        move |panel, list| {
            if let Some(Dialog::Models { search, models, at, .. }) = &mut panel.dialog
                && *search == wanted
            {
                *at = usize::from(!wanted.is_empty() && !list.models.is_empty());
                *models = Some(list.models);
            }
        },
    );
}
