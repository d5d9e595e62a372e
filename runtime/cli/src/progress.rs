//! Live rows at the foot of a terminal, one for each session. Elsewhere they are not drawn, and only
//! approvals are printed.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stderr};
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_client::{Client, EventReceiver};
use lemon_omp_protocol::api::params::{GetApprovals, Resolve};
use lemon_omp_protocol::api::{ApprovalId, ApprovalRequest, Event, Snapshot, Status, Usage};
use lemon_omp_protocol::text::Untrusted;

use crate::approver::{self, ApprovalPrompt};
use crate::format;
use crate::hints;
use crate::screen::{Screen, print_to_stderr, write_to_stderr};
use crate::table::{Cell, lay_out, width_of};

/// More would scroll off a small terminal, where they could not be redrawn.
const MAX_ROWS: usize = 20;
const LATEST_CHARACTERS: usize = 40;

pub struct LiveRows {
    screen: Screen,
    client: Client,
    sessions: Vec<Arc<Snapshot>>,
    is_visible: bool,
    drawn: usize,
    terminal: Option<ApprovalPrompt>,
    /// The approvals that have been printed.
    told: BTreeSet<ApprovalId>,
    question: Option<OpenQuestion>,
}

/// The approval that the terminal is being asked about.
struct OpenQuestion {
    id: ApprovalId,
    /// The lines that wait for its answer.
    held_notes: Vec<String>,
}

impl LiveRows {
    /// With a terminal, approvals are asked for there. With none, the command to answer each is printed.
    pub fn new(screen: Screen, client: Client, sessions: Vec<Arc<Snapshot>>, terminal: Option<ApprovalPrompt>) -> Self {
        let is_visible =
            !screen.json && stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { screen, client, sessions, is_visible, drawn: 0, terminal, told: BTreeSet::new(), question: None }
    }

    /// Keeps the rows current until `work` is done.
    pub async fn during<T>(&mut self, events: &mut EventReceiver, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            self.tell_of_approvals().await;
            self.draw();
            tokio::select! {
                result = &mut work => return result,
                Some(event) = events.recv() => self.apply(event),
                Some(decision) = self.typed_decision() => {
                    self.end_question();
                    if let Err(error) = self.client.call(decision).await {
                        self.note(&hints::describe(&error));
                    }
                }
                () = tokio::time::sleep(Duration::from_secs(1)), if self.is_visible => {}
            }
        }
    }

    fn apply(&mut self, event: Event) {
        let Event::Session(event) = event else { return };
        let Some(row) = self.sessions.iter_mut().find(|row| row.id == event.session.id) else { return };
        if row.updated_at <= event.session.updated_at {
            *row = event.session;
        }
    }

    /// `None` at once if nothing is being asked.
    async fn typed_decision(&self) -> Option<Resolve> {
        let question = self.question.as_ref()?;
        let choice = self.terminal.as_ref()?.answer().await;
        Some(Resolve::new(question.id.clone(), choice))
    }

    async fn tell_of_approvals(&mut self) {
        let approvals = self.sessions.iter().flat_map(|session| &session.pending_approvals);
        let pending: Vec<_> = approvals.map(|approval| approval.id.clone()).collect();
        if self.question.as_ref().is_some_and(|question| !pending.contains(&question.id)) {
            print_to_stderr("(no longer pending)");
            self.end_question();
        }
        for id in pending {
            if self.question.is_some() {
                return;
            }
            let is_new = self.told.insert(id.clone());
            if is_new && let Some(request) = self.whole_request(&id).await {
                self.tell_of(&request).await;
            }
        }
    }

    /// The snapshot has only the start of a long call. `None` if it is over, or this caller may not answer it.
    async fn whole_request(&self, id: &ApprovalId) -> Option<Arc<ApprovalRequest>> {
        let approvals = self.client.call(GetApprovals {}).await.ok()?;
        let row = approvals.pending.into_iter().find(|row| row.id == *id)?;
        Some(row.request)
    }

    async fn tell_of(&mut self, request: &ApprovalRequest) {
        self.erase();
        print_to_stderr(&approver::describe(request));
        match &self.terminal {
            Some(terminal) => {
                terminal.ask(request).await;
                self.question = Some(OpenQuestion { id: request.approval_id.clone(), held_notes: Vec::new() });
            }
            None => print_to_stderr(&approver::commands(request)),
        }
    }

    fn end_question(&mut self) {
        let Some(question) = self.question.take() else { return };
        for note in question.held_notes {
            self.screen.note(&note);
        }
    }

    /// A line that stays, above the rows.
    pub fn note(&mut self, text: &str) {
        if let Some(question) = &mut self.question {
            question.held_notes.push(text.to_owned());
            return;
        }
        self.erase();
        self.screen.note(text);
        self.draw();
    }

    fn draw(&mut self) {
        if !self.is_visible || self.question.is_some() {
            return;
        }
        let is_shown = |session: &&Arc<Snapshot>| {
            self.sessions.len() <= MAX_ROWS || matches!(session.status, Status::Starting | Status::Running)
        };
        let mut rows: Vec<_> =
            self.sessions.iter().filter(is_shown).take(MAX_ROWS).map(|session| row(session)).collect();
        rows.extend(total_row(&self.sessions));
        self.erase();
        // A line that fills the last column may wrap, and could then not be erased.
        let width = width_of(stderr()).unwrap_or(80) - 1;
        for line in lay_out(&rows, Some(width)) {
            self.screen.note(&line);
            self.drawn += 1;
        }
    }

    fn erase(&mut self) {
        if self.drawn > 0 {
            write_to_stderr(&format!("\r\x1b[{}A\x1b[J", self.drawn));
            self.drawn = 0;
        }
    }
}

impl Drop for LiveRows {
    fn drop(&mut self) {
        self.end_question();
        self.erase();
    }
}

pub fn row(session: &Snapshot) -> Vec<Cell> {
    let is_busy = session.status.is_busy();
    let mut latest = format::gist(session);
    if is_busy
        && session.active_tools.is_empty()
        && let Some(text) = &session.last_text
    {
        latest = Untrusted::from(format!("{latest}: {}", text.tail(LATEST_CHARACTERS)));
    }
    let elapsed = if is_busy { format::age(session.started_at) } else { format::run_time(session) };
    vec![
        Cell::new(&session.id),
        Cell::new(session.state()).style(format::state_style(session)),
        Cell::number(elapsed),
        Cell::number(format::grouped(session.usage.total_tokens)),
        Cell::number(session.usage.price()),
        Cell::prose(&latest),
    ]
}

/// Only for several sessions.
pub fn total_row(sessions: &[Arc<Snapshot>]) -> Option<Vec<Cell>> {
    let total: Usage = sessions.iter().map(|session| session.usage).sum();
    let done = sessions.iter().filter(|session| !session.status.is_busy()).count();
    let cells = [
        Cell::new("total"),
        Cell::new(format!("{done} of {} done", sessions.len())),
        Cell::new(""),
        Cell::number(format::grouped(total.total_tokens)),
        Cell::number(total.price()),
    ];
    (sessions.len() > 1).then(|| cells.into_iter().map(|cell| cell.style(format::BOLD)).collect())
}
