//! The stream of events.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Caller, Handle, LocalCaller, Relayed};
use crate::api::{ApprovalId, Decision, Event, Millis, Published, Reason, Scope, SessionEvent, Slug, Snapshot, Status};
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
    known_approvals: BTreeSet<ApprovalId>,
    /// From the other hosts of a fleet.
    relayed: Option<broadcast::Receiver<Relayed>>,
    /// Kept here, so that a cancelled `next` loses none of it.
    recap: Option<BoxFuture<'static, Vec<Event>>>,
    /// What the last recap gave, and the subscriber has not had yet.
    backlog: VecDeque<Event>,
}

/// What a subscriber may have missed: all since a time, and the end of the approvals that it knows as pending.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gap {
    since: Millis,
    known: BTreeSet<ApprovalId>,
}

impl Events {
    pub(super) fn new(caller: Arc<Caller>) -> Self {
        let receiver = caller.services.events.subscribe();
        Self {
            relayed: caller.relay.as_ref().map(|relay| relay.subscribe()),
            caller,
            receiver,
            heard_until: clock::unix_ms(),
            known_approvals: BTreeSet::new(),
            recap: None,
            backlog: VecDeque::new(),
        }
    }

    /// Begins with the present state of all that may have changed since then.
    #[doc(hidden)]
    pub fn catch_up_from(&mut self, since: Millis) {
        self.heard_until = since;
        self.skip_to_present();
    }

    /// Safe to use in `select!`.
    pub async fn next(&mut self) -> Event {
        self.next_published().await.event.clone()
    }

    /// The same, for a caller that wants it as JSON.
    pub async fn next_published(&mut self) -> Arc<Published> {
        loop {
            let published = self.next_of_anyone().await;
            self.note_time(&published.event);
            if self.may_hear(&published.event) && !self.is_repeat(&published.event) {
                self.note_approval(&published.event);
                return published;
            }
        }
    }

    async fn next_of_anyone(&mut self) -> Arc<Published> {
        loop {
            if let Some(recap) = &mut self.recap {
                self.backlog = recap.await.into();
                self.recap = None;
            }
            if let Some(event) = self.backlog.pop_front() {
                return Published::new(event);
            }
            match self.receive().await {
                Ok(Relayed::Event(published)) => return published,
                Ok(Relayed::Missed { host, since }) => {
                    self.recap = Some(Box::pin(recap_of_others(self.caller.clone(), host, self.gap(since))));
                }
                // The caller holds a sender, so the channel cannot close.
                Err(RecvError::Lagged(_) | RecvError::Closed) => self.skip_to_present(),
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

    fn skip_to_present(&mut self) {
        self.receiver = self.receiver.resubscribe();
        self.relayed = self.relayed.as_ref().map(broadcast::Receiver::resubscribe);
        let caller = self.caller.clone();
        let gap = self.gap(self.heard_until);
        self.recap = Some(Box::pin(async move {
            let mut events = recap(&caller, &gap).await;
            events.extend(recap_of_others(caller, None, gap).await);
            events
        }));
    }

    fn gap(&self, since: Millis) -> Gap {
        Gap { since: since.saturating_sub(OVERLAP_MS), known: self.known_approvals.clone() }
    }

    fn may_hear(&self, event: &Event) -> bool {
        let has_scope = |scope| self.caller.scopes.contains(&scope);
        let is_in_scope = match event {
            Event::Session(_) => has_scope(Scope::Read),
            Event::ApprovalRequested(_) | Event::ApprovalResolved(_) => {
                has_scope(Scope::Read) || has_scope(Scope::Approvals)
            }
        };
        is_in_scope && self.caller.view.sees(event.owner())
    }

    /// A recap has every pending approval, also those that the subscriber knows.
    fn is_repeat(&self, event: &Event) -> bool {
        matches!(event, Event::ApprovalRequested(request) if self.known_approvals.contains(&request.approval_id))
    }

    fn note_time(&mut self, event: &Event) {
        if let Event::Session(event) = event {
            self.heard_until = self.heard_until.max(event.session.updated_at);
        }
    }

    fn note_approval(&mut self, event: &Event) {
        match event {
            Event::Session(_) => {}
            Event::ApprovalRequested(request) => {
                self.known_approvals.insert(request.approval_id.clone());
            }
            Event::ApprovalResolved(resolved) => {
                self.known_approvals.remove(&resolved.approval_id);
            }
        }
    }
}

async fn recap_of_others(caller: Arc<Caller>, host: Option<Slug>, gap: Gap) -> Vec<Event> {
    let Some(relay) = caller.relay.clone() else { return Vec::new() };
    relay.recap(LocalCaller::of(&Handle(caller)), host, gap).await
}

/// The present state of each session of this host that may have changed in the gap, and of its approvals.
pub async fn recap(caller: &Caller, gap: &Gap) -> Vec<Event> {
    let on_board = caller.services.board.snapshots();
    let pending = caller.pending_approvals().await.unwrap_or_else(|error| {
        tracing::warn!(%error, "a subscriber that fell behind is not told of the pending approvals");
        Vec::new()
    });
    let since = gap.since;
    let ended = caller.services.ledger.run(move |store| store.sessions_ended_since(since)).await;
    let ended = ended.unwrap_or_else(|error| {
        tracing::warn!(%error, "a subscriber that fell behind is not told of the sessions that ended meanwhile");
        Vec::new()
    });
    let mut events: Vec<_> = on_board.chain(ended).map(|session| present_state(session, since)).collect();
    for id in &gap.known {
        if pending.iter().any(|request| request.approval_id == *id) {
            continue;
        }
        // In a fleet it may be another host's.
        let Ok((record, _)) = caller.find_approval(id).await else { continue };
        let resolved = match record.ruling {
            Some(ruling) => record.request.resolved(ruling.decision, ruling.by),
            None => record.request.resolved(Decision::Expired, None),
        };
        events.push(Event::ApprovalResolved(Arc::new(resolved)));
    }
    events.extend(pending.into_iter().map(Event::ApprovalRequested));
    events
}

fn present_state(session: Arc<Snapshot>, since: Millis) -> Event {
    let reason = match session.status {
        Status::Closed | Status::Failed => Reason::Exited,
        Status::Idle if session.updated_at >= since => Reason::Settled,
        _ => Reason::Updated,
    };
    Event::Session(SessionEvent { reason, session })
}
