//! The stream of events.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};

use super::Caller;
use crate::api::{ApprovalId, Decision, Event, Millis, Published, Reason, Scope, SessionEvent, Status};
use crate::{clock, ledger};

/// An ending is stamped a moment before it is published.
const OVERLAP_MS: Millis = 10_000;

/// A subscriber that falls behind slows nobody. It skips to the present state of each session that it missed, and
/// still hears of every approval that is pending and of the end of every one that it knew.
pub struct Events {
    caller: Arc<Caller>,
    receiver: broadcast::Receiver<Arc<Published>>,
    heard_until: Millis,
    /// The approvals that it has been told of, and not yet of their end.
    known: BTreeSet<ApprovalId>,
    is_behind: bool,
    catching_up: VecDeque<Event>,
}

impl Events {
    pub(super) fn new(caller: Arc<Caller>) -> Self {
        let receiver = caller.tree.events.subscribe();
        Self {
            caller,
            receiver,
            heard_until: clock::unix_ms(),
            known: BTreeSet::new(),
            is_behind: false,
            catching_up: VecDeque::new(),
        }
    }

    /// Safe to use in `select!`.
    pub async fn next(&mut self) -> Event {
        self.next_published().await.event.clone()
    }

    /// The same, for a caller that wants it as JSON.
    pub async fn next_published(&mut self) -> Arc<Published> {
        loop {
            if self.is_behind {
                self.catch_up().await;
            }
            let event = match self.catching_up.pop_front() {
                Some(event) => Published::new(event),
                None => match self.receiver.recv().await {
                    Ok(event) => event,
                    // The caller holds the tree, so the channel cannot close.
                    Err(RecvError::Lagged(_) | RecvError::Closed) => {
                        self.is_behind = true;
                        continue;
                    }
                },
            };
            if self.is_news(&event.event) {
                return event;
            }
        }
    }

    fn is_news(&mut self, event: &Event) -> bool {
        let may = |scope| self.caller.scopes.contains(&scope) && self.caller.view.sees(event.owner());
        let hears_approvals = may(Scope::Read) || may(Scope::Approvals);
        match event {
            Event::Session(event) => {
                self.heard_until = self.heard_until.max(event.session.updated_at);
                may(Scope::Read)
            }
            Event::ApprovalRequested(request) => hears_approvals && self.known.insert(request.approval_id.clone()),
            Event::ApprovalResolved(resolved) => {
                self.known.remove(&resolved.approval_id);
                hears_approvals
            }
        }
    }

    async fn catch_up(&mut self) {
        self.receiver = self.receiver.resubscribe();
        let (tree, since) = (&self.caller.tree, self.heard_until.saturating_sub(OVERLAP_MS));
        let (on_board, pending) = (tree.on_board(), self.caller.pending_approvals());
        let ended = ledger::run(tree, move |store| store.sessions_ended_since(since)).await.unwrap_or_default();
        let mut events = VecDeque::from_iter(on_board.chain(ended).map(|session| {
            let reason = match session.status {
                Status::Closed | Status::Failed => Reason::Exited,
                Status::Idle => Reason::Settled,
                _ => Reason::Updated,
            };
            Event::Session(SessionEvent { reason, session })
        }));
        for id in self.known.iter().filter(|id| !pending.iter().any(|request| request.approval_id == **id)) {
            if let Ok((record, _)) = self.caller.find_approval(id).await {
                let (decision, by) =
                    record.ruling.map_or((Decision::Expired, None), |ruling| (ruling.decision, ruling.by));
                events.push_back(Event::ApprovalResolved(Arc::new(record.request.resolved(decision, by))));
            }
        }
        events.extend(pending.into_iter().map(Event::ApprovalRequested));
        (self.catching_up, self.is_behind) = (events, false);
    }
}
