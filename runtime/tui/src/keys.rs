//! The keys of the list and of the detail view.

use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use lemon_omp_protocol::api::params::{Cancel, Close, Diff, Discover, Merge, ReadSubagent, Resolve};
use lemon_omp_protocol::api::results::{Changes, SubagentTranscript};
use lemon_omp_protocol::api::{Choice, Limit, SendMode, SessionId};

use super::dialog::{Dialog, Purpose};
use super::panel::Panel;
use lemon_omp_present::format::{self, BOLD, paint};
use lemon_omp_present::{patch, phrases};

const HELP: &str = "\
↑ ↓ j k    select a session, or scroll; also PgUp, PgDn, Home and End
Enter      open the detail view, or go back
N          start a session
s  f  R    steer, queue a follow-up, or redirect
m          choose a model and a thinking level
[ ]        select a pending approval
a  n       approve it once, or deny it
{ }        select a subagent
v          read the end of its transcript
D          show the worker's diff; there, M merges it
c          cancel the turn
x          close the session
d          find stored sessions; there, Enter resumes and C continues
r          refresh
Esc  q     go back, or close the panel; the workers go on";

/// Where a key that moves through `count` lines or rows leads from `at`.
pub fn moved(key: KeyCode, at: usize, page: usize, count: usize) -> Option<usize> {
    let wanted = match key {
        KeyCode::Up | KeyCode::Char('k') => at.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => at.saturating_add(1),
        KeyCode::PageUp => at.saturating_sub(page),
        KeyCode::PageDown | KeyCode::Char(' ') => at.saturating_add(page),
        KeyCode::Home => 0,
        KeyCode::End => usize::MAX,
        _ => return None,
    };
    Some(wanted.min(count.saturating_sub(1)))
}

/// The item after or before `current`, round the ends.
pub fn neighbour<T: Clone + PartialEq>(items: &[T], current: Option<&T>, is_forward: bool) -> Option<T> {
    let at = items.iter().position(|item| Some(item) == current).unwrap_or(0);
    items.iter().cycle().nth(at + if is_forward { 1 } else { items.len().saturating_sub(1) }).cloned()
}

impl Panel {
    pub fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Press => {}
            Event::Key(KeyEvent { code: KeyCode::Char('c'), modifiers: KeyModifiers::CONTROL, .. }) => {
                self.is_closed = true
            }
            Event::Key(key) => {
                self.news.clear();
                match self.dialog.take() {
                    Some(dialog) => self.dialog = dialog.key(self, key),
                    None if (key.modifiers - KeyModifiers::SHIFT).is_empty() => self.key(key.code),
                    None => {}
                }
            }
            // Outside a dialog it is dropped, or its letters would act as keys.
            Event::Paste(text) if !self.is_sending => self.dialog.iter_mut().for_each(|dialog| dialog.paste(&text)),
            _ => {}
        }
    }

    fn key(&mut self, key: KeyCode) {
        match key {
            KeyCode::Esc | KeyCode::Char('q') => self.is_closed = !std::mem::take(&mut self.shows_detail),
            KeyCode::Enter => (self.shows_detail, self.scroll) = (!self.shows_detail, 0),
            KeyCode::Char('?') => self.dialog = Some(Dialog::reader("Keys".to_owned(), HELP.to_owned(), None)),
            KeyCode::Char('N') => self.dialog = Some(Dialog::editor(Purpose::Start { mode: None, isolate: false })),
            KeyCode::Char('r') => self.refresh(),
            KeyCode::Char('d') => {
                let discover = Discover { cwd: self.cwd.clone(), limit: Some(Limit::MOST), offset: None };
                self.call(discover, |panel, found| panel.offer(Dialog::Stored { sessions: found.sessions, at: 0 }));
            }
            KeyCode::Char(letter) if !matches!(letter, 'j' | 'k' | ' ') => {
                self.selected.clone().into_iter().for_each(|id| self.act(letter, id))
            }
            _ if self.shows_detail => {
                self.scroll = moved(key, self.scroll, self.page, usize::MAX).unwrap_or(self.scroll)
            }
            _ => {
                let sessions = self.board.ordered();
                let at = sessions.iter().position(|session| Some(&session.id) == self.selected.as_ref()).unwrap_or(0);
                if let Some(session) = moved(key, at, self.page, sessions.len()).and_then(|at| sessions.get(at)) {
                    self.selected = Some(session.id.clone());
                }
            }
        }
    }

    /// A late answer does not replace what the person has opened meanwhile.
    fn offer(&mut self, dialog: Dialog) {
        self.dialog.get_or_insert(dialog);
    }

    fn act(&mut self, letter: char, id: SessionId) {
        let message = |mode| Some(Dialog::editor(Purpose::Send { id: id.clone(), mode }));
        match letter {
            's' => self.dialog = message(SendMode::Steer),
            'f' => self.dialog = message(SendMode::FollowUp),
            'R' => self.dialog = message(SendMode::Redirect),
            'm' => self.dialog = Some(Dialog::models(self, id)),
            'c' => self.call(Cancel { id: id.clone().into() }, move |panel, _| {
                panel.say(&format!("cancelled the turn of {id}"))
            }),
            'x' => self.call(Close { id: id.clone().into() }, move |panel, _| panel.say(&format!("closed {id}"))),
            'D' => self.call(Diff { id: id.clone().into(), stat: None }, move |panel, changes| {
                panel.offer(diff(id, &changes))
            }),
            'a' | 'n' | '[' | ']' | '{' | '}' if !self.shows_detail => (self.shows_detail, self.scroll) = (true, 0),
            'a' => self.decide(Choice::ApproveOnce),
            'n' => self.decide(Choice::Deny),
            '[' | ']' => self.ask(neighbour(
                &self.pending(),
                self.question.as_ref().map(|question| &question.request),
                letter == ']',
            )),
            '{' | '}' => {
                let children: Vec<_> = self
                    .session()
                    .iter()
                    .flat_map(|session| &session.subagents)
                    .map(|child| child.id.clone())
                    .collect();
                self.child = neighbour(&children, self.child.as_ref(), letter == '}');
            }
            'v' => match self.child.as_ref().and_then(|child| child.parse().ok()) {
                Some(subagent_id) => self.call(
                    ReadSubagent { limit: Some(Limit::MOST), ..ReadSubagent::new(id.into(), subagent_id) },
                    |panel, read| panel.offer(subagent(&read)),
                ),
                None => self.complain("this session has no subagent"),
            },
            _ => {}
        }
    }

    fn decide(&mut self, choice: Choice) {
        let Some(question) = &mut self.question else { return self.complain("nothing waits for approval here") };
        if !question.has_rested() {
            // Begun again, so that a key that is held down never gets through.
            question.shown_at = Some(Instant::now());
            return self.complain("this request has only just appeared: read it, and press the key again");
        }
        if choice != Choice::Deny && !question.is_read {
            return self.complain("there is more of this request: scroll to its end first");
        }
        let id = question.request.approval_id.clone();
        self.call(Resolve::new(id, choice), |panel, resolved| panel.say(resolved.decision.in_words()));
        self.question = None;
    }
}

fn diff(id: SessionId, changes: &Changes) -> Dialog {
    let text = changes.patch.as_deref().unwrap_or_default();
    let parts = [
        format::left_out(&changes.left_out),
        phrases::conflicts(changes).unwrap_or_default(),
        phrases::cut_patch(text, &id).unwrap_or_default(),
        patch::colour(patch::lines(text).take(patch::SHOWN_LINES)),
    ];
    let text = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
    let merge = changes.state.parse().ok().map(|state| Merge { state: Some(state), ..Merge::new(id.clone().into()) });
    Dialog::reader(format!("Changes of {id}: {}", format::totals(&changes.files)), text, merge)
}

fn subagent(read: &SubagentTranscript) -> Dialog {
    let messages = read.transcript.messages.iter().filter(|message| !message.with_calls().is_empty()).map(|message| {
        let tool = message.tool_name.as_ref().map(|tool| format!(" ({tool})")).unwrap_or_default();
        format!("{}{tool}\n{}", paint(BOLD, &message.role), textwrap::indent(&message.with_calls(), "  "))
    });
    let all = format!(
        "`lemon-omp subagent --full {} {}` has the earlier messages.",
        read.id,
        format::path(&read.subagent_id)
    );
    let earlier = (read.transcript.from_byte > 0).then_some(all);
    Dialog::reader(
        format!("Subagent {}", format::path(&read.subagent_id)),
        earlier.into_iter().chain(messages).collect::<Vec<_>>().join("\n"),
        None,
    )
}
