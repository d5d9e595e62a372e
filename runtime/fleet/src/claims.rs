//! Taking a task out of the queue, to run it or to withdraw it.
//!
//! A host claims a task by putting its name in the record, on the condition that the record has not changed. The claim
//! comes before the ledger's entry, and that before omp. So a task starts at most once.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use lemon_omp_actors::fleet::Identity;
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::params::{Get, Start};
use lemon_omp_protocol::api::{Code, Error, ExitReason, Result, SessionId, Snapshot};
use tokio::sync::Notify;

use crate::records::Record;
use crate::state::Fleet;
use crate::store::{Store, Versioned};
use crate::sync::{lock, until};

/// The tasks that may be this host's, and are not in its ledger yet. Calls about them wait.
#[derive(Default)]
pub struct Claims {
    under_way: Mutex<BTreeSet<SessionId>>,
    settled: Notify,
}

/// The claim is under way until this is dropped.
struct ClaimGuard<'a> {
    claims: &'a Claims,
    id: &'a SessionId,
}

impl Drop for ClaimGuard<'_> {
    fn drop(&mut self) {
        lock(&self.claims.under_way).remove(self.id);
        self.claims.settled.notify_waiters();
    }
}

impl Claims {
    pub fn is_under_way(&self, id: &SessionId) -> bool {
        lock(&self.under_way).contains(id)
    }

    pub async fn until_settled(&self, id: &SessionId) {
        until(&self.settled, || !self.is_under_way(id)).await;
    }

    /// `None` if one is under way already.
    fn begin<'a>(&'a self, id: &'a SessionId) -> Option<ClaimGuard<'a>> {
        let is_first = lock(&self.under_way).insert(id.clone());
        if is_first { Some(ClaimGuard { claims: self, id }) } else { None }
    }
}

/// What has become of a task that the queue offered.
pub enum Offer {
    /// Some host has it, or it has ended.
    Settled,
    /// It must be offered again.
    StillOpen,
}

impl Fleet {
    pub async fn take_task(&self, store: &Store, id: &SessionId) -> Result<Offer> {
        let Some(_guard) = self.claims.begin(id) else { return Ok(Offer::StillOpen) };
        let Some(stored) = store.unclaimed_record(id).await? else { return Ok(Offer::Settled) };
        let record = &stored.value;
        let Some(task) = &record.task else { return Ok(Offer::Settled) };
        let (has_room, body) = tokio::join!(
            self.host.has_room(&record.session, &task.needs, task.provider.as_deref()),
            store.task(id, task.pieces)
        );
        // A task that has lost a piece is claimed all the same, so that it fails and leaves the queue.
        let body = body?.unwrap_or_default();
        if !has_room {
            return Ok(Offer::StillOpen);
        }
        let has_won = self.claim(&stored).await?;
        if !has_won {
            return Ok(Offer::Settled);
        }
        match self.start_claimed(&record.session, &body).await {
            Ok(()) => Ok(Offer::Settled),
            Err(refusal) => self.settle_refused(store, record, refusal).await,
        }
    }

    /// Ends a task that is still in the queue. `None` if a host has taken it.
    pub async fn withdraw(self: &Arc<Self>, id: &SessionId) -> Result<Option<Arc<Snapshot>>> {
        let store = self.store()?;
        // In a task of its own: a claim must be seen through, even if its caller leaves.
        let withdrawal = tokio::spawn(self.clone().claim_and_close(store, id.clone()));
        match tokio::time::timeout(self.patience(), withdrawal).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) | Err(_) => Err(Error::outcome_unknown(id, "the withdrawal")),
        }
    }

    async fn claim_and_close(self: Arc<Self>, store: Arc<Store>, id: SessionId) -> Result<Option<Arc<Snapshot>>> {
        let Some(_guard) = self.claims.begin(&id) else { return Ok(None) };
        let Some(stored) = store.unclaimed_record(&id).await? else { return Ok(None) };
        let has_won = self.claim(&stored).await?;
        if !has_won {
            return Ok(None);
        }
        let closed = self.host.record_end(&stored.value.session, ExitReason::Closed, None).await?;
        Ok(Some(closed))
    }

    /// Whether this host has won it. It does not return until that is known.
    async fn claim(&self, unclaimed: &Versioned<Record>) -> Result<bool> {
        let claim = ids::named("claim", 8)?;
        let mut claimed = unclaimed.value.clone();
        Arc::make_mut(&mut claimed.session).host = Some(self.name.clone());
        if let Some(task) = &mut claimed.task {
            task.claim = Some(claim.clone());
        }
        let is_ours = |record: &Record| record.task.as_ref().is_some_and(|task| task.claim.as_ref() == Some(&claim));

        let mut revision = unclaimed.revision;
        loop {
            if let Ok(store) = self.store() {
                if store.replace_record(&claimed, revision).await.is_ok() {
                    return Ok(true);
                }
                // Either the record has changed, or only the answer was lost.
                match store.record(&claimed.session.id).await {
                    Ok(Some(latest)) if latest.value.is_claimed() => return Ok(is_ours(&latest.value)),
                    Ok(Some(latest)) => revision = latest.revision,
                    Ok(None) => return Ok(false),
                    Err(error) => tracing::debug!(session = %claimed.session.id, %error, "a claim is still in doubt"),
                }
            }
            tokio::time::sleep(self.beat / 2).await;
        }
    }

    async fn start_claimed(&self, task: &Snapshot, body: &[u8]) -> Result<()> {
        let (identity, params): (Identity, Start) = serde_json::from_slice(body)
            .map_err(|error| Code::Unsupported.error(format!("{} cannot read the task: {error}", self.name)))?;
        self.host.caller(identity).start_task(task, params).await
    }

    /// For a task that this host has claimed, and could not start.
    async fn settle_refused(&self, store: &Store, unclaimed: &Record, refusal: Error) -> Result<Offer> {
        let found = self.host.operator().call(Get { id: unclaimed.session.id.clone().into() }).await;
        let was_never_admitted = found.is_err_and(|error| error.code() == Some(Code::SessionNotFound));
        if !was_never_admitted {
            return Ok(Offer::Settled);
        }
        // The host began to drain or ran out of money in that very moment, so the task goes back.
        if matches!(refusal.code(), Some(Code::Unavailable | Code::BudgetExceeded)) {
            store.put_record(unclaimed).await?;
            return Ok(Offer::StillOpen);
        }
        self.host.record_end(&unclaimed.session, ExitReason::Crashed, Some(refusal.to_string())).await?;
        Ok(Offer::Settled)
    }
}
