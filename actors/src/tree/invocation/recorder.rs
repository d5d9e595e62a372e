//! Carries a session's model calls, state and transcript to the ledger. Writes are keyed, so one that is repeated is harmless.

use std::sync::Arc;
use std::time::Duration;

use super::Live;
use crate::api::{Result, Snapshot};
use crate::ledger::{self, Durability};
use crate::tree::Tree;

pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// One write at a time, always of the latest state, so a slow disk never slows the worker.
pub async fn follow(tree: Arc<Tree>, live: Arc<Live>) {
    let mut state = live.watch_state();
    while state.changed().await.is_ok() {
        let snapshot = live.snapshot();
        // The many states within a turn need not wait for the disk. The one at its end carries them there.
        let durability = if snapshot.status.is_busy() { Durability::Unsynced } else { Durability::Synced };
        if write(&tree, &live, snapshot, durability).await.is_err() {
            tokio::time::sleep(RETRY_PAUSE).await;
            state.mark_changed();
        }
    }
}

/// The state and the transcript are on the disk when it returns.
pub async fn save(tree: &Tree, live: &Live, snapshot: Arc<Snapshot>) -> Result<()> {
    write(tree, live, snapshot, Durability::Synced).await
}

async fn write(tree: &Tree, live: &Live, snapshot: Arc<Snapshot>, durability: Durability) -> Result<()> {
    save_calls(tree, live).await?;
    let (entries, through) = live.ring.borrow().unrecorded();
    ledger::run_with(tree, durability, move |store| store.save_session(&snapshot, &entries, None)).await?;
    live.ring.send_if_modified(|ring| {
        ring.mark_recorded(through);
        false
    });
    Ok(())
}

pub async fn save_calls(tree: &Tree, live: &Live) -> Result<()> {
    let (session, calls) = (live.snapshot(), live.unrecorded_calls.borrow().clone());
    let Some(last) = calls.last().map(|call| call.number) else { return Ok(()) };
    ledger::run(tree, move |store| store.save_calls(&session, &calls)).await?;
    live.unrecorded_calls.send_modify(|calls| calls.retain(|call| call.number > last));
    Ok(())
}
