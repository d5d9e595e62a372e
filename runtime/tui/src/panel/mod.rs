//! What the panel knows, and what is selected. Every selection is an id, so nothing slides under a key.

mod calls;
mod changes;
pub mod dialog;
mod follow;
mod overview;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use calls::{PanelUpdate, Updates};
use dialog::Modal;
use lemon_omp_client::{Client, Target};
use lemon_omp_present::board::Board;
use lemon_omp_present::card::Card;
use lemon_omp_present::format::{self, BAD, GOOD};
use lemon_omp_present::phrases;
use lemon_omp_protocol::api::{ApprovalId, ApprovalRequest, Error, Folder, SessionId, Snapshot, Task};
use lemon_omp_protocol::text::Untrusted;
pub use overview::Overview;
use tokio::task::AbortHandle;

use crate::approval::{KeyGuard, ShownApproval};
use crate::drafts::Drafts;
use crate::reload::Reload;
use crate::view::list::CardList;
use crate::view::task::{Tab, TaskView};

const CLOCK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// The daemon is there, and does not answer.
    Silent,
    Gone,
}

pub struct Panel {
    target: Target,
    pub client: Client,
    pub link: Link,
    pub cwd: Folder,
    updates: Updates,
    last_ticket: u64,
    /// How many keys have been pressed.
    pub presses: u64,
    /// The work of each task as its diff was last on the screen.
    pub reviewed: BTreeMap<SessionId, Option<String>>,
    /// The ticket of the latest request for a diff.
    diff_load: u64,
    pub board: Board,
    backlog_reload: Reload,
    task_watch: Option<AbortHandle>,
    requests: BTreeMap<ApprovalId, Arc<ApprovalRequest>>,
    pub list: CardList,
    /// It takes the place of the list.
    pub view: Option<TaskView>,
    /// The lines that the last frame had room for.
    pub page: usize,
    pub approval: Option<ShownApproval>,
    pub subagent: Option<Untrusted>,
    pub dialog: Option<Modal>,
    /// The ticket of the dialog's call. While that is under way, the dialog takes no key but Esc.
    pub sending: Option<u64>,
    pub drafts: Drafts,
    /// The tasks that were put in the merge queue from here, until all have left it and a key is pressed.
    pub sent_to_land: Vec<SessionId>,
    /// Painted, and shown until the next key.
    pub message: String,
    pub is_closed: bool,
}

impl Panel {
    pub fn new(target: Target, client: Client, cwd: Folder, updates: Updates) -> Self {
        Self {
            target,
            client,
            link: Link::Up,
            cwd,
            updates,
            last_ticket: 0,
            presses: 0,
            reviewed: BTreeMap::new(),
            diff_load: 0,
            board: Board::default(),
            backlog_reload: Reload::Done,
            task_watch: None,
            requests: BTreeMap::new(),
            list: CardList::default(),
            view: None,
            page: 0,
            approval: None,
            subagent: None,
            dialog: None,
            sending: None,
            drafts: Drafts::default(),
            sent_to_land: Vec::new(),
            message: String::new(),
            is_closed: false,
        }
    }

    /// What a key acts on: the task that is open, or else the selected one.
    pub fn subject(&self) -> Option<&SessionId> {
        self.view.as_ref().map(|view| &view.id).or(self.list.selected.as_ref())
    }

    pub fn card(&self) -> Option<Card<'_>> {
        self.board.card(self.subject()?)
    }

    pub fn label(&self, id: &SessionId) -> String {
        self.board.card(id).map_or_else(|| id.to_string(), Card::label)
    }

    pub fn session(&self) -> Option<&Arc<Snapshot>> {
        let loaded = self.view.as_ref().and_then(|view| view.facts.as_ref()).map(|facts| &facts.session);
        self.board.get(self.subject()?).or(loaded)
    }

    /// Its diff was read, and it has had other work since.
    pub fn has_unread_work(&self, task: &Task) -> bool {
        self.reviewed.get(&task.id).is_some_and(|work| *work != task.work)
    }

    pub fn tab(&self) -> Option<Tab> {
        self.view.as_ref().map(|view| view.tab)
    }

    /// Those of the subject, oldest first.
    pub fn pending(&self) -> Vec<Arc<ApprovalRequest>> {
        let Some(session) = self.session() else { return Vec::new() };
        session.pending_approvals.iter().filter_map(|pending| self.requests.get(&pending.id).cloned()).collect()
    }

    /// Those of the subject.
    pub fn subagents(&self) -> Vec<Untrusted> {
        let Some(session) = self.session() else { return Vec::new() };
        session.subagents.iter().map(|subagent| subagent.id.clone()).collect()
    }

    pub fn show_approval(&mut self, request: Option<Arc<ApprovalRequest>>) {
        self.approval = request.map(|request| ShownApproval {
            request,
            lines: None,
            guard: KeyGuard::default(),
            scroll: 0,
            page: 0,
            is_long: false,
        });
    }

    pub fn open(&mut self, dialog: Modal) {
        self.dialog = Some(dialog);
    }

    /// Replaces each selection that is gone.
    pub fn repair_selection(&mut self) {
        self.list.update(&self.board);
        self.drafts.turn_late_answers_into_messages(&self.board);
        let shows_approvals = self.tab() == Some(Tab::Conversation) && self.dialog.is_none();
        let pending = if shows_approvals { self.pending() } else { Vec::new() };
        let is_current = match &self.approval {
            Some(shown) => pending.contains(&shown.request),
            None => pending.is_empty(),
        };
        if !is_current {
            self.show_approval(pending.first().cloned());
        }
        let subagents = self.subagents();
        if self.subagent.as_ref().is_none_or(|selected| !subagents.contains(selected)) {
            self.subagent = subagents.first().cloned();
        }
    }

    /// `None` while nothing on the screen moves by itself.
    pub fn next_tick(&self) -> Option<Duration> {
        if let Some(shown) = &self.approval
            && let Some(delay) = shown.guard.delay_left(Instant::now())
            && !delay.is_zero()
        {
            return Some(delay);
        }
        (self.link == Link::Up && self.board.running() > 0).then_some(CLOCK)
    }

    pub fn say(&mut self, text: &str) {
        self.message = format::paint(GOOD, text);
    }

    pub fn complain(&mut self, text: &str) {
        self.message = format::paint(BAD, text);
    }

    fn show_error(&mut self, error: &Error) {
        self.complain(&phrases::error_lines(error).join("\n"));
    }
}
