//! Locks and waits.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};

/// A lock is held for a moment, and never across an await. A duty's panic must not spread through it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Looks again after each `notify_waiters`.
pub async fn until(changes: &Notify, is_true: impl Fn() -> bool) {
    loop {
        // Before the look, so that no change falls between the two.
        let changed = changes.notified();
        if is_true() {
            return;
        }
        changed.await;
    }
}

pub async fn until_value<T>(value: &watch::Sender<T>, is_wanted: impl FnMut(&T) -> bool) {
    let mut receiver = value.subscribe();
    // It fails only once the sender is gone, which is borrowed here.
    drop(receiver.wait_for(is_wanted).await);
}

/// For a wait that only spares later work or a stale answer, so its caller goes on either way.
pub async fn wait_at_most(limit: Duration, awaited: &str, wait: impl Future<Output = ()>) {
    if tokio::time::timeout(limit, wait).await.is_err() {
        tracing::debug!(awaited, ?limit, "going on without it");
    }
}
