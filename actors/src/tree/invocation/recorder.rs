//! Carries a session's model calls, state and transcript to the ledger. Writes are keyed, so one that is repeated is
//! harmless.

use std::sync::Arc;
use std::time::Duration;

use super::publisher::Publisher;
use crate::api::{Result, Snapshot, Status};
use crate::host::omp::Plan;
use crate::tree::ledger::{Durability, Ledger};

pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Recorder {
    pub publisher: Publisher,
    pub ledger: Ledger,
}

impl Recorder {
    /// One write at a time, always of the latest state, so a slow disk never slows the worker.
    pub async fn follow(self) {
        let mut changes = self.publisher.session.watch_snapshot();
        while changes.changed().await.is_ok() {
            let snapshot = self.publisher.session.snapshot();
            // The many states within a turn need not wait for the disk. The one at its end carries them there.
            let durability = if snapshot.status.is_busy() { Durability::Unsynced } else { Durability::Synced };
            if self.write(snapshot, durability).await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
                changes.mark_changed();
            }
        }
    }

    /// The state and the transcript are on the disk when it returns.
    pub async fn save(&self, snapshot: Arc<Snapshot>) -> Result<()> {
        self.write(snapshot, Durability::Synced).await
    }

    pub async fn save_present(&self) -> Result<()> {
        self.save(self.publisher.session.snapshot()).await
    }

    pub async fn save_present_until_done(&self) {
        while self.save_present().await.is_err() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub async fn save_until_done(&self, snapshot: Arc<Snapshot>) {
        while self.save(snapshot.clone()).await.is_err() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub async fn save_calls(&self) -> Result<()> {
        let calls = self.publisher.unrecorded_calls();
        let Some(through) = calls.last().map(|call| call.number) else { return Ok(()) };
        let session = self.publisher.session.snapshot();
        self.ledger.run(move |store| store.save_calls(&session, &calls)).await?;
        self.publisher.mark_calls_recorded(through);
        Ok(())
    }

    fn plan_with_floors(&self) -> Option<Plan> {
        let plan = self.publisher.plan()?;
        Some(Plan { floors: self.publisher.session.floors.binding(), ..Plan::clone(&plan) })
    }

    async fn write(&self, snapshot: Arc<Snapshot>, durability: Durability) -> Result<()> {
        self.save_calls().await?;
        let (entries, through) = self.publisher.unrecorded_entries();
        let plan = if snapshot.status == Status::Queued { self.plan_with_floors() } else { None };
        self.ledger.run_with(durability, move |store| store.save_session(&snapshot, &entries, plan.as_ref())).await?;
        self.publisher.mark_entries_recorded(through);
        Ok(())
    }
}
