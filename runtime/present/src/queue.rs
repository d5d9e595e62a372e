//! Showing queued tasks in the order that the supervisor says they will start.

use std::collections::BTreeMap;
use std::sync::Arc;

use lemon_omp_protocol::api::params::List;
use lemon_omp_protocol::api::{Call, Result, SessionId, Snapshot, Status};

#[derive(Default)]
pub struct QueueOrder(BTreeMap<SessionId, usize>);

impl QueueOrder {
    pub fn new(queue: &[SessionId]) -> Self {
        Self(queue.iter().cloned().zip(0..).collect())
    }

    pub async fn load(omp: &impl Call) -> Result<Self> {
        let limit = 1.try_into().ok();
        let list = omp.call(List { include_ended: Some(false), limit, before: None, before_ms: None }).await?;
        Ok(Self::new(&list.queue))
    }

    /// `None` unless it is queued. One that was queued since this order was made comes last.
    pub fn place(&self, session: &Snapshot) -> Option<usize> {
        let place = self.0.get(&session.id).copied().unwrap_or(usize::MAX);
        (session.status == Status::Queued).then_some(place)
    }

    /// Moves the queued tasks to the end, the next to start first.
    pub fn sort(&self, sessions: &mut [Arc<Snapshot>]) {
        sessions.sort_by_key(|session| self.place(session));
    }
}
