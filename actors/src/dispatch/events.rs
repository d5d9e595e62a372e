//! The stream of `omp.session` events.

use std::collections::VecDeque;

use tokio::sync::broadcast::{self, error::RecvError};

use super::Caller;
use crate::api::{Millis, Reason, Scope, SessionEvent, Status};
use crate::{clock, ledger};

/// An ending is stamped a moment before it is published.
const OVERLAP_MS: Millis = 10_000;

/// A subscriber that falls behind slows nobody: it skips to the present state of each session that it missed.
pub struct Events {
    caller: Caller,
    receiver: broadcast::Receiver<SessionEvent>,
    heard_until: Millis,
    is_behind: bool,
    catching_up: VecDeque<SessionEvent>,
}

impl Events {
    pub(super) fn new(caller: Caller) -> Self {
        let receiver = caller.tree.events.subscribe();
        Self { caller, receiver, heard_until: clock::unix_ms(), is_behind: false, catching_up: VecDeque::new() }
    }

    /// Safe to use in `select!`.
    pub async fn next(&mut self) -> SessionEvent {
        loop {
            if self.is_behind {
                self.catch_up().await;
            }
            let event = match self.catching_up.pop_front() {
                Some(event) => event,
                None => match self.receiver.recv().await {
                    Ok(event) => event,
                    // The caller holds the tree, so the channel cannot close.
                    Err(RecvError::Lagged(_) | RecvError::Closed) => {
                        self.is_behind = true;
                        continue;
                    }
                },
            };
            self.heard_until = self.heard_until.max(event.session.updated_at);
            if self.caller.scopes.contains(&Scope::Read) {
                return event;
            }
        }
    }

    async fn catch_up(&mut self) {
        self.receiver = self.receiver.resubscribe();
        let (tree, since) = (&self.caller.tree, self.heard_until.saturating_sub(OVERLAP_MS));
        let on_board = tree.on_board();
        let ended = ledger::run(tree, move |store| store.sessions_ended_since(since)).await.unwrap_or_default();
        self.catching_up.extend(on_board.chain(ended).map(|session| {
            let reason = match session.status {
                Status::Starting | Status::Running => Reason::Updated,
                Status::Idle => Reason::Settled,
                Status::Closed | Status::Failed => Reason::Exited,
            };
            SessionEvent { reason, session }
        }));
        self.is_behind = false;
    }
}
