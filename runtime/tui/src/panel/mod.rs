//! What the panel knows, and what is selected. Every selection is an id, so nothing slides under a key.

pub mod dialog;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dialog::Modal;
use lemon_omp_client::Client;
use lemon_omp_present::board::{Board, Group, RECENT, pending_approvals};
use lemon_omp_present::format::{self, BAD, GOOD};
use lemon_omp_present::phrases;
use lemon_omp_present::queue::QueueOrder;
use lemon_omp_protocol::api::results::PendingRow;
use lemon_omp_protocol::api::{
    ApprovalId, ApprovalRequest, Error, Event, Folder, Operation, Result, SessionId, Snapshot,
};
use lemon_omp_protocol::text::Untrusted;
use tokio::sync::mpsc::UnboundedSender;

use crate::approval::{KeyGuard, ShownApproval};

const CLOCK: Duration = Duration::from_secs(1);

/// What the answer to a call does to the panel.
pub type PanelUpdate = Box<dyn FnOnce(&mut Panel) + Send>;

/// Of the request for the queue's order.
#[derive(PartialEq)]
enum Reordering {
    Done,
    Asked,
    /// The queue has changed since it was asked.
    Outdated,
}

pub struct Panel {
    pub client: Client,
    pub cwd: Folder,
    updates: UnboundedSender<PanelUpdate>,
    pub board: Board,
    reordering: Reordering,
    requests: BTreeMap<ApprovalId, Arc<ApprovalRequest>>,
    pub selected: Option<SessionId>,
    /// The first row of the list that is on the screen.
    pub top: usize,
    pub shows_detail: bool,
    pub scroll: usize,
    /// The lines that the last frame had room for.
    pub page: usize,
    pub approval: Option<ShownApproval>,
    pub subagent: Option<Untrusted>,
    pub dialog: Option<Modal>,
    /// A dialog's call is under way, so it takes no key but Esc.
    pub is_sending: bool,
    /// Painted, and shown until the next key.
    pub message: String,
    pub is_online: bool,
    pub is_closed: bool,
}

impl Panel {
    pub fn new(client: Client, cwd: Folder, updates: UnboundedSender<PanelUpdate>) -> Self {
        Self {
            client,
            cwd,
            updates,
            board: Board::default(),
            reordering: Reordering::Done,
            requests: BTreeMap::new(),
            selected: None,
            top: 0,
            shows_detail: false,
            scroll: 0,
            page: 0,
            approval: None,
            subagent: None,
            dialog: None,
            is_sending: false,
            message: String::new(),
            is_online: true,
            is_closed: false,
        }
    }

    pub async fn reload(&mut self) -> Result<()> {
        let overview = Overview::load(self.client.clone()).await?;
        self.take_over(overview);
        Ok(())
    }

    /// Like [`reload`](Self::reload), while the panel stays live.
    pub fn refresh(&self) {
        self.in_background(Overview::load(self.client.clone()), |panel, overview| {
            panel.take_over(overview);
            panel.say("refreshed");
        });
    }

    /// It is added to what is known, because events may have come since it was loaded.
    fn take_over(&mut self, Overview { board, pending }: Overview) {
        for session in board.ordered() {
            self.board.insert(session.clone());
        }
        self.board.unreachable = board.unreachable;
        self.board.queue = board.queue;
        self.requests.extend(pending.into_iter().map(|row| (row.id, row.request)));
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::ApprovalRequested(request) => {
                self.requests.insert(request.approval_id.clone(), request);
            }
            Event::ApprovalResolved(resolved) => {
                self.requests.remove(&resolved.approval_id);
            }
            event => {
                let queued = self.board.count(Group::Queued);
                self.board.apply(event);
                if self.board.count(Group::Queued) != queued {
                    self.reorder_queue();
                }
            }
        }
    }

    /// One request at a time, however many tasks are queued at once.
    fn reorder_queue(&mut self) {
        if self.reordering != Reordering::Done {
            self.reordering = Reordering::Outdated;
            return;
        }
        self.reordering = Reordering::Asked;
        let client = self.client.clone();
        self.in_background(async move { Ok(QueueOrder::load(&client).await) }, |panel, loaded| {
            match loaded {
                Ok(order) => panel.board.queue = order,
                Err(error) => panel.show_error(&error),
            }
            let is_outdated = panel.reordering == Reordering::Outdated;
            panel.reordering = Reordering::Done;
            if is_outdated {
                panel.reorder_queue();
            }
        });
    }

    pub fn session(&self) -> Option<&Arc<Snapshot>> {
        self.board.get(self.selected.as_ref()?)
    }

    /// Those of the selected session, oldest first.
    pub fn pending(&self) -> Vec<Arc<ApprovalRequest>> {
        let Some(session) = self.session() else { return Vec::new() };
        session.pending_approvals.iter().filter_map(|pending| self.requests.get(&pending.id).cloned()).collect()
    }

    /// Those of the selected session.
    pub fn subagents(&self) -> Vec<Untrusted> {
        let Some(session) = self.session() else { return Vec::new() };
        session.subagents.iter().map(|subagent| subagent.id.clone()).collect()
    }

    pub fn show_approval(&mut self, request: Option<Arc<ApprovalRequest>>) {
        self.approval = request.map(|request| ShownApproval { request, guard: KeyGuard::default() });
        self.scroll = 0;
    }

    /// Replaces each selection that is gone.
    pub fn repair_selection(&mut self) {
        if self.session().is_none() {
            self.selected = self.board.ordered().first().map(|session| session.id.clone());
            self.shows_detail = false;
        }
        let pending = if self.shows_detail && self.dialog.is_none() { self.pending() } else { Vec::new() };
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
        let is_busy = self.board.running() + self.board.count(Group::Queued) > 0;
        is_busy.then_some(CLOCK)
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

    /// Runs an operation while the panel stays live. An error is shown, and nothing is tried again.
    pub fn call<O: Operation<Output: 'static> + 'static>(
        &self,
        params: O,
        then: impl FnOnce(&mut Self, O::Output) + Send + 'static,
    ) {
        let client = self.client.clone();
        self.in_background(async move { client.call(params).await }, then);
    }

    fn in_background<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        let updates = self.updates.clone();
        tokio::spawn(async move {
            let result = work.await;
            let update = |panel: &mut Self| match result {
                Ok(output) => then(panel, output),
                Err(error) => {
                    panel.is_sending = false;
                    panel.show_error(&error);
                }
            };
            send_unless_closed(&updates, Box::new(update));
        });
    }
}

/// A panel that has closed has nowhere to show an answer.
fn send_unless_closed(updates: &UnboundedSender<PanelUpdate>, update: PanelUpdate) {
    let _ = updates.send(update);
}

/// All that events keep up to date afterwards.
struct Overview {
    board: Board,
    pending: Vec<PendingRow>,
}

impl Overview {
    async fn load(client: Client) -> Result<Self> {
        let board = Board::load(&client, RECENT).await?;
        let pending = pending_approvals(&client).await?;
        Ok(Self { board, pending })
    }
}
