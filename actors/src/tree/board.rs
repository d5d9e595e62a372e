//! The sessions whose last state the ledger does not have yet. Only the root adds and removes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::actor::until;
use super::invocation::LiveSession;
use crate::api::{SessionId, Snapshot, Status};

pub type Sessions = BTreeMap<SessionId, Arc<LiveSession>>;

#[derive(Clone)]
pub struct Board(watch::Receiver<Sessions>);

impl Board {
    pub fn of(sessions: &watch::Sender<Sessions>) -> Self {
        Self(sessions.subscribe())
    }

    pub fn get(&self, id: &SessionId) -> Option<Arc<LiveSession>> {
        self.0.borrow().get(id).cloned()
    }

    /// As they are at this call.
    pub fn sessions(&self) -> impl Iterator<Item = Arc<LiveSession>> + use<> {
        let sessions: Vec<_> = self.0.borrow().values().cloned().collect();
        sessions.into_iter()
    }

    /// As they are at this call.
    pub fn snapshots(&self) -> impl Iterator<Item = Arc<Snapshot>> + use<> {
        let snapshots: Vec<_> = self.0.borrow().values().map(|session| session.snapshot()).collect();
        snapshots.into_iter()
    }

    /// Those that hold a slot.
    pub fn open(&self) -> impl Iterator<Item = Arc<Snapshot>> + use<> {
        self.snapshots().filter(|session| !session.status.has_ended() && session.status != Status::Queued)
    }

    /// Those that hold a slot, and those that are back in the queue. Each has its history and its worktree in use.
    pub fn begun(&self) -> impl Iterator<Item = Arc<Snapshot>> + use<> {
        self.snapshots().filter(|session| !session.status.has_ended() && session.has_begun())
    }

    /// A session stays for a moment after its end, until the ledger has that.
    pub async fn until_end_is_stored(&self, id: &SessionId) {
        until(self.0.clone(), |sessions| !sessions.get(id).is_some_and(|session| session.has_ended())).await;
    }

    pub async fn until_empty(&self) {
        until(self.0.clone(), Sessions::is_empty).await;
    }

    pub async fn until_occupied(&self) {
        until(self.0.clone(), |sessions| !sessions.is_empty()).await;
    }
}
