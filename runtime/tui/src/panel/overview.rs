//! Keeping the board up to date.

use std::time::Duration;

use lemon_omp_client::Client;
use lemon_omp_present::board::{Backlog, Board, RECENT, pending_approvals};
use lemon_omp_protocol::api::results::PendingRow;
use lemon_omp_protocol::api::{Event, Result};

use super::{Link, Panel};

/// Between two loads of the backlog, so that a thousand tasks that keep changing do not keep a core busy.
const BACKLOG_REST: Duration = Duration::from_millis(150);

/// All that is loaded at the start, and after the daemon was lost.
pub struct Overview {
    board: Board,
    backlog: Backlog,
    pending: Vec<PendingRow>,
}

impl Overview {
    pub async fn load(client: Client) -> Result<Self> {
        let (board, backlog, pending) =
            tokio::try_join!(Board::load(&client, RECENT), Backlog::load(&client), pending_approvals(&client))?;
        Ok(Self { board, backlog, pending })
    }
}

impl Panel {
    /// Loads everything again, and then says `receipt`.
    pub fn refresh(&self, receipt: &'static str) {
        self.in_background(Overview::load(self.client.clone()), move |panel, loaded| match loaded {
            Ok(overview) => {
                panel.take_over(overview);
                if !receipt.is_empty() {
                    panel.say(receipt);
                }
            }
            Err(error) => panel.show_error(&error),
        });
    }

    /// It is added to what is known, because events may have come since it was loaded.
    pub fn take_over(&mut self, Overview { board, backlog, pending }: Overview) {
        for session in board.sessions() {
            self.board.insert(session.clone());
        }
        self.board.unreachable = board.unreachable;
        self.requests.extend(pending.into_iter().map(|row| (row.id, row.request)));
        self.set_backlog(backlog);
        self.follow_anew();
    }

    pub fn apply(&mut self, event: Event) {
        let id = match &event {
            Event::ApprovalRequested(request) => {
                self.requests.insert(request.approval_id.clone(), request.clone());
                return;
            }
            Event::ApprovalResolved(resolved) => {
                self.requests.remove(&resolved.approval_id);
                return;
            }
            Event::Session(event) => event.session.id.clone(),
        };
        // Most events only tell what a session is doing, which changes neither the order of the rows nor their totals.
        let listed = |board: &Board| board.get(&id).map(|session| (session.usage, session.state()));
        let listed_before = listed(&self.board);
        let has_moved = self.board.apply(event);
        self.list.is_outdated |= has_moved || listed(&self.board) != listed_before;
        if has_moved {
            self.reload_backlog();
        }
        if self.view.as_ref().is_some_and(|view| view.has_session(&id)) {
            self.cue_view();
        }
        self.reread_subagent_of(&id);
    }

    pub fn reload_backlog(&mut self) {
        if !self.backlog_reload.begin() {
            return;
        }
        let client = self.client.clone();
        self.in_background(async move { Backlog::load(&client).await }, |panel, loaded| {
            match loaded {
                Ok(backlog) => panel.set_backlog(backlog),
                // The loss of the daemon has a warning of its own.
                Err(_) if panel.link != Link::Up || panel.client.is_closed() => {}
                Err(error) => panel.show_error(&error),
            }
            panel.in_background(tokio::time::sleep(BACKLOG_REST), |panel, ()| {
                if panel.backlog_reload.end() {
                    panel.reload_backlog();
                }
            });
        });
    }

    fn set_backlog(&mut self, backlog: Backlog) {
        self.board.set_backlog(backlog);
        self.list.is_outdated = true;
        self.watch_tasks();
        self.cue_view();
    }

    /// Each watch has a connection of its own, since only the end of that makes the daemon drop the call.
    fn watch_tasks(&mut self) {
        let watch = self.board.watch_tasks();
        let target = self.target.clone();
        let updates = self.updates.clone();
        let watching = tokio::spawn(async move {
            if let Ok(Some(client)) = target.connect(None).await {
                watch.changed(&client).await;
                updates.send(Self::reload_backlog);
            }
        });
        if let Some(earlier) = self.task_watch.replace(watching.abort_handle()) {
            earlier.abort();
        }
    }
}
