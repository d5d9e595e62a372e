//! The stream of events.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{self, error::RecvError};

use super::relay::Relayed;
use super::{Caller, Handle};
use crate::api::{ApprovalId, Decision, Event, Millis, Published, Reason, Scope, SessionEvent, Slug, Status};
use crate::host::clock;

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
    /// From the other hosts of a fleet.
    relayed: Option<broadcast::Receiver<Relayed>>,
    recap: Option<BoxFuture<'static, Vec<Event>>>,
    catching_up: VecDeque<Event>,
}

/// What a subscriber may have missed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gap {
    since: Millis,
    known: BTreeSet<ApprovalId>,
}

impl Events {
    pub(super) fn new(caller: Arc<Caller>) -> Self {
        let receiver = caller.services.events.subscribe();
        Self {
            relayed: caller.relay.as_ref().map(|relay| relay.events()),
            caller,
            receiver,
            heard_until: clock::unix_ms(),
            known: BTreeSet::new(),
            recap: None,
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
            if let Some(recap) = &mut self.recap {
                self.catching_up = recap.await.into();
                self.recap = None;
            }
            let event = match self.catching_up.pop_front() {
                Some(event) => Published::new(event),
                None => match self.receive().await {
                    Ok(Relayed::Event(event)) => event,
                    Ok(Relayed::Missed(host, since)) => {
                        self.catch_up(host, since, false);
                        continue;
                    }
                    // The caller holds a sender, so the channel cannot close.
                    Err(RecvError::Lagged(_) | RecvError::Closed) => {
                        self.receiver = self.receiver.resubscribe();
                        self.relayed = self.relayed.as_ref().map(broadcast::Receiver::resubscribe);
                        self.catch_up(None, self.heard_until, true);
                        continue;
                    }
                },
            };
            if self.take_note(&event.event) {
                return event;
            }
        }
    }

    /// Returns whether the subscriber is to hear of it.
    fn take_note(&mut self, event: &Event) -> bool {
        let may = |scope| self.caller.scopes.contains(&scope) && self.caller.view.sees(event.owner());
        let hears_approvals = may(Scope::Read) || may(Scope::Approvals);
        match event {
            Event::Session(event) => {
                self.heard_until = self.heard_until.max(event.session.updated_at);
                may(Scope::Read)
            }
            Event::ApprovalRequested(_) if !hears_approvals => false,
            Event::ApprovalRequested(request) => self.known.insert(request.approval_id.clone()),
            Event::ApprovalResolved(resolved) => {
                self.known.remove(&resolved.approval_id);
                hears_approvals
            }
        }
    }

    async fn receive(&mut self) -> Result<Relayed, RecvError> {
        let Some(relayed) = &mut self.relayed else { return self.receiver.recv().await.map(Relayed::Event) };
        tokio::select! {
            own = self.receiver.recv() => own.map(Relayed::Event),
            relayed = relayed.recv() => relayed,
        }
    }

    fn catch_up(&mut self, host: Option<Slug>, since: Millis, with_this_host: bool) {
        let gap = Gap { since: since.saturating_sub(OVERLAP_MS), known: self.known.clone() };
        let caller = self.caller.clone();
        self.recap = Some(Box::pin(async move {
            let mut events = if with_this_host { recap(&caller, &gap).await } else { Vec::new() };
            if let Some(relay) = caller.relay.clone() {
                events.extend(relay.recap(Handle(caller).here(), host, gap).await);
            }
            events
        }));
    }
}

pub async fn recap(caller: &Caller, gap: &Gap) -> Vec<Event> {
    let on_board = caller.services.board.snapshots();
    let pending = caller.pending_approvals();
    let since = gap.since;
    let ended = caller.services.ledger.run(move |store| store.sessions_ended_since(since)).await.unwrap_or_default();
    let mut events = Vec::from_iter(on_board.chain(ended).map(|session| {
        let reason = match session.status {
            Status::Closed | Status::Failed => Reason::Exited,
            Status::Idle if session.updated_at >= since => Reason::Settled,
            _ => Reason::Updated,
        };
        Event::Session(SessionEvent { reason, session })
    }));
    for id in gap.known.iter().filter(|id| !pending.iter().any(|request| request.approval_id == **id)) {
        if let Ok((record, _)) = caller.find_approval(id).await {
            let (decision, by) = record.ruling.map_or((Decision::Expired, None), |ruling| (ruling.decision, ruling.by));
            events.push(Event::ApprovalResolved(Arc::new(record.request.resolved(decision, by))));
        }
    }
    events.extend(pending.into_iter().map(Event::ApprovalRequested));
    events
}
