//! What the panel knows, and what is selected. Every selection is an id, so nothing slides under a key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lemon_omp_protocol::api::{ApprovalId, ApprovalRequest, Event, Folder, Operation, Result, SessionId, Snapshot};
use lemon_omp_protocol::text::Untrusted;
use tokio::sync::mpsc::UnboundedSender;

use super::dialog::Dialog;
use lemon_omp_client::Client;
use lemon_omp_present::board::{Board, Group, RECENT, pending_approvals};
use lemon_omp_present::format::{self, BAD, GOOD};
use lemon_omp_present::phrases;
use lemon_omp_present::queue::QueueOrder;

/// How long a request must have been on the screen before a key can be meant for it.
const REST: Duration = Duration::from_millis(700);
const CLOCK: Duration = Duration::from_secs(1);

/// What the answer to a call does to the panel.
pub type Change = Box<dyn FnOnce(&mut Panel) + Send>;

/// Of the request for the queue's order.
#[derive(PartialEq)]
enum Reordering {
    Done,
    Asked,
    /// The queue has changed since it was asked.
    Outdated,
}

pub struct Question {
    pub request: Arc<ApprovalRequest>,
    pub shown_at: Option<Instant>,
    /// Its last line has been on the screen.
    pub is_read: bool,
}

impl Question {
    pub fn has_rested(&self) -> bool {
        self.shown_at.is_some_and(|at| at.elapsed() >= REST)
    }
}

pub struct Panel {
    pub client: Client,
    pub cwd: Folder,
    changer: UnboundedSender<Change>,
    pub board: Board,
    reordering: Reordering,
    pub requests: BTreeMap<ApprovalId, Arc<ApprovalRequest>>,
    pub selected: Option<SessionId>,
    /// The first row of the list that is on the screen.
    pub top: usize,
    pub shows_detail: bool,
    pub scroll: usize,
    /// The lines that the last frame had room for.
    pub page: usize,
    pub question: Option<Question>,
    pub child: Option<Untrusted>,
    pub dialog: Option<Dialog>,
    /// A dialog's call is under way, so it takes no key but Esc.
    pub is_sending: bool,
    /// Painted, and shown until the next key.
    pub news: String,
    pub is_online: bool,
    pub is_closed: bool,
}

impl Panel {
    pub fn new(client: Client, cwd: Folder, changer: UnboundedSender<Change>) -> Self {
        let (board, requests, selected, top, question, child, dialog, news) = Default::default();
        let (shows_detail, scroll, page, is_sending, is_closed) = Default::default();
        Self {
            client,
            cwd,
            changer,
            board,
            reordering: Reordering::Done,
            requests,
            selected,
            top,
            shows_detail,
            scroll,
            page,
            question,
            child,
            dialog,
            is_sending,
            news,
            is_online: true,
            is_closed,
        }
    }

    pub async fn reload(&mut self) -> Result<()> {
        load(self.client.clone()).await.map(|change| change(self))
    }

    pub fn refresh(&self) {
        let loading = load(self.client.clone());
        self.when_done(loading, |panel, change| {
            change(panel);
            panel.say("refreshed");
        });
    }

    pub fn hear(&mut self, event: Event) {
        match event {
            Event::ApprovalRequested(request) => _ = self.requests.insert(request.approval_id.clone(), request),
            Event::ApprovalResolved(resolved) => _ = self.requests.remove(&resolved.approval_id),
            event => {
                let queued = self.board.count(Group::Queued);
                self.board.hear(event);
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
        self.when_done(async move { Ok(QueueOrder::load(&client).await) }, |panel, loaded| {
            match loaded {
                Ok(order) => panel.board.queue = order,
                Err(error) => panel.complain(&phrases::failure(&error).join("\n")),
            }
            if std::mem::replace(&mut panel.reordering, Reordering::Done) == Reordering::Outdated {
                panel.reorder_queue();
            }
        });
    }

    pub fn session(&self) -> Option<&Arc<Snapshot>> {
        self.board.get(self.selected.as_ref()?)
    }

    /// Those of the selected session, oldest first.
    pub fn pending(&self) -> Vec<Arc<ApprovalRequest>> {
        let ids = self.session().into_iter().flat_map(|session| &session.pending_approvals);
        ids.filter_map(|pending| self.requests.get(&pending.id).cloned()).collect()
    }

    pub fn ask(&mut self, request: Option<Arc<ApprovalRequest>>) {
        self.question = request.map(|request| Question { request, shown_at: None, is_read: false });
        self.scroll = 0;
    }

    /// Replaces each selection that is gone.
    pub fn settle(&mut self) {
        if self.session().is_none() {
            self.selected = self.board.ordered().first().map(|session| session.id.clone());
            self.shows_detail = false;
        }
        let pending = if self.shows_detail && self.dialog.is_none() { self.pending() } else { Vec::new() };
        let is_current =
            self.question.as_ref().map_or(pending.is_empty(), |question| pending.contains(&question.request));
        if !is_current {
            self.ask(pending.into_iter().next());
        }
        let children = self.session().map_or(&[][..], |session| &session.subagents);
        self.child = children
            .iter()
            .find(|child| Some(&child.id) == self.child.as_ref())
            .or(children.first())
            .map(|child| child.id.clone());
    }

    /// `None` while nothing on the screen moves by itself.
    pub fn next_tick(&self) -> Option<Duration> {
        let rest =
            self.question.as_ref().and_then(|question| question.shown_at).map(|at| REST.saturating_sub(at.elapsed()));
        let is_busy = self.board.running() + self.board.count(Group::Queued) > 0;
        rest.filter(|rest| !rest.is_zero()).or(is_busy.then_some(CLOCK))
    }

    pub fn say(&mut self, text: &str) {
        self.news = format::paint(GOOD, text);
    }

    pub fn complain(&mut self, text: &str) {
        self.news = format::paint(BAD, text);
    }

    /// Runs an operation while the panel stays live. An error is shown, and nothing is tried again.
    pub fn call<O: Operation<Output: 'static> + 'static>(
        &self,
        params: O,
        then: impl FnOnce(&mut Self, O::Output) + Send + 'static,
    ) {
        let client = self.client.clone();
        self.when_done(async move { client.call(params).await }, then);
    }

    fn when_done<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        let changer = self.changer.clone();
        tokio::spawn(async move {
            let result = work.await;
            let _ = changer.send(Box::new(|panel| match result {
                Ok(output) => then(panel, output),
                Err(error) => {
                    panel.is_sending = false;
                    panel.complain(&phrases::failure(&error).join("\n"));
                }
            }));
        });
    }
}

async fn load(client: Client) -> Result<Change> {
    let board = Board::load(&client, RECENT).await?;
    let pending = pending_approvals(&client).await?;
    Ok(Box::new(move |panel| {
        board.ordered().into_iter().for_each(|session| panel.board.put(session.clone()));
        panel.board.unreachable = board.unreachable;
        panel.board.queue = board.queue;
        panel.requests.extend(pending.into_iter().map(|row| (row.id, row.request)));
    }))
}
