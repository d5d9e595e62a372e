//! Live rows at the foot of a terminal, one for each session. Elsewhere they are not drawn, and only
//! approvals are printed.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use lemon_omp_protocol::api::params::{GetApprovals, Resolve};
use lemon_omp_protocol::api::results::PendingRow;
use lemon_omp_protocol::api::{ApprovalId, Event, SessionEvent, Snapshot, Status};
use lemon_omp_protocol::text::Untrusted;

use super::approver::{self, Terminal};
use super::format;
use super::screen::{Screen, aside};
use super::table::{Cell, lay_out, width_of};
use lemon_omp_client::{Client, Events};

/// More would scroll off a small terminal, where they could not be redrawn.
const MAX_ROWS: usize = 20;
const LATEST_WORDS: usize = 40;

pub struct Progress {
    screen: Screen,
    client: Client,
    sessions: Vec<Arc<Snapshot>>,
    is_visible: bool,
    drawn: usize,
    terminal: Option<Terminal>,
    /// The approvals that have been printed.
    told: BTreeSet<ApprovalId>,
    /// The one that the terminal is being asked about, and the lines that wait for its answer.
    question: Option<(ApprovalId, Vec<String>)>,
}

impl Progress {
    /// With a terminal, approvals are asked for there. With none, the command to answer each is printed.
    pub fn new(screen: Screen, client: Client, sessions: Vec<Arc<Snapshot>>, terminal: Option<Terminal>) -> Self {
        let is_visible =
            !screen.json && stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { screen, client, sessions, is_visible, drawn: 0, terminal, told: BTreeSet::new(), question: None }
    }

    /// Keeps the rows current until `work` is done.
    pub async fn during<T>(&mut self, events: &mut Events, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            self.attend_approvals().await;
            self.draw();
            let asked = self.terminal.as_ref().zip(self.question.as_ref());
            let answer = OptionFuture::from(
                asked.map(async |(terminal, (id, _))| Resolve::new(id.clone(), terminal.answer().await)),
            );
            tokio::select! {
                result = &mut work => return result,
                Some(event) = events.recv() => {
                    if let Event::Session(SessionEvent { session, .. }) = event
                        && let Some(row) = self.sessions.iter_mut().find(|row| row.id == session.id && row.updated_at <= session.updated_at)
                    {
                        *row = session;
                    }
                }
                Some(answer) = answer => {
                    self.end_question();
                    if let Err(error) = self.client.call(answer).await {
                        self.note(&format::error(&error));
                    }
                }
                () = tokio::time::sleep(Duration::from_secs(1)), if self.is_visible => {}
            }
        }
    }

    async fn attend_approvals(&mut self) {
        let pending: Vec<_> = self
            .sessions
            .iter()
            .flat_map(|session| &session.pending_approvals)
            .map(|pending| pending.id.clone())
            .collect();
        if self.question.as_ref().is_some_and(|(id, _)| !pending.contains(id)) {
            aside("(no longer pending)");
            self.end_question();
        }
        for id in pending {
            if self.question.is_some() || !self.told.insert(id.clone()) {
                continue;
            }
            // The snapshot has only the start of a long call.
            let all = self.client.call(GetApprovals {}).await.map(|approvals| approvals.pending).unwrap_or_default();
            let Some(PendingRow { request, .. }) = all.into_iter().find(|row| row.id == id) else { continue };
            self.erase();
            aside(&approver::describe(&request));
            match &self.terminal {
                Some(terminal) => {
                    terminal.ask(&request).await;
                    self.question = Some((id, Vec::new()));
                }
                None => aside(&approver::commands(&request)),
            }
        }
    }

    fn end_question(&mut self) {
        self.question.take().into_iter().flat_map(|(_, held)| held).for_each(|line| self.screen.note(&line));
    }

    /// A line that stays, above the rows.
    pub fn note(&mut self, text: &str) {
        if let Some((_, held)) = &mut self.question {
            return held.push(text.to_owned());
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
        for line in lay_out(&rows, width_of(stderr()).or(Some(80)).map(|width| width - 1)) {
            self.screen.note(&line);
            self.drawn += 1;
        }
    }

    fn erase(&mut self) {
        if let lines @ 1.. = std::mem::take(&mut self.drawn) {
            let _ = write!(stderr(), "\r\x1b[{lines}A\x1b[J");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.end_question();
        self.erase();
    }
}

pub fn row(session: &Snapshot) -> Vec<Cell> {
    let mut news = format::news(session);
    if let Some(text) =
        session.last_text.as_ref().filter(|_| session.status.is_busy() && session.active_tools.is_empty())
    {
        news = Untrusted::from(format!("{news}: {}", text.tail(LATEST_WORDS)));
    }
    let elapsed = match session.status.is_busy() {
        true => format::age(session.started_at),
        false => format::duration(session.updated_at.saturating_sub(session.started_at)),
    };
    vec![
        Cell::new(&session.id),
        Cell::new(session.state()).style(format::state_style(session)),
        Cell::number(elapsed),
        Cell::number(format::grouped(session.usage.total_tokens)),
        Cell::number(session.usage.price()),
        Cell::prose(&news),
    ]
}

/// Only for several sessions.
pub fn total_row(sessions: &[Arc<Snapshot>]) -> Option<Vec<Cell>> {
    let total: lemon_omp_protocol::api::Usage = sessions.iter().map(|session| session.usage).sum();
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
