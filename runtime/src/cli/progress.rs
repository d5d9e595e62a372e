//! Live rows at the foot of a terminal, one for each session. Elsewhere they are not drawn.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::api::{SessionEvent, Snapshot};
use lemon_omp_protocol::text::Untrusted;

use super::format;
use super::screen::Screen;
use super::table::{Cell, lay_out, width_of};
use crate::client::Events;

/// More would scroll off a small terminal, where they could not be redrawn.
const MAX_ROWS: usize = 20;
const LATEST_WORDS: usize = 40;

pub struct Progress {
    screen: Screen,
    sessions: Vec<Arc<Snapshot>>,
    is_visible: bool,
    drawn: usize,
}

impl Progress {
    pub fn new(screen: Screen, sessions: Vec<Arc<Snapshot>>) -> Self {
        let is_visible =
            !screen.json && stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let mut progress = Self { screen, sessions, is_visible, drawn: 0 };
        progress.draw();
        progress
    }

    /// Keeps the rows current until `work` is done.
    pub async fn during<T>(&mut self, events: &mut Events, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                result = &mut work => return result,
                Some(SessionEvent { session, .. }) = events.recv() => {
                    let Some(row) = self.sessions.iter_mut().find(|row| row.id == session.id) else { continue };
                    if row.updated_at <= session.updated_at {
                        *row = session;
                    }
                }
                () = tokio::time::sleep(Duration::from_secs(1)), if self.is_visible => {}
            }
            self.draw();
        }
    }

    /// A line that stays, above the rows.
    pub fn note(&mut self, text: &str) {
        self.erase();
        self.screen.note(text);
        self.draw();
    }

    fn draw(&mut self) {
        if !self.is_visible {
            return;
        }
        let mut rows: Vec<_> = self.sessions.iter().take(MAX_ROWS).map(|session| row(session)).collect();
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
        Cell::number(session.usage.cost),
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
        Cell::number(total.cost),
    ];
    (sessions.len() > 1).then(|| cells.into_iter().map(|cell| cell.style(format::BOLD)).collect())
}
