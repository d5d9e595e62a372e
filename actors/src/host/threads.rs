//! Keeping the async threads free.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

/// Runs file or database work off the async threads. A panic there is a panic here.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, result) = oneshot::channel();
    // If the caller has left, the result is dropped on that thread too.
    run_on_thread(Box::new(move || drop(sender.send(work())))).await;
    match result.await {
        Ok(result) => result,
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}

/// Not generic, so that the executable has tokio's code for a task once and not for each caller.
async fn run_on_thread(work: Box<dyn FnOnce() + Send>) {
    if let Err(error) = tokio::task::spawn_blocking(work).await
        && let Ok(panic) = error.try_into_panic()
    {
        std::panic::resume_unwind(panic);
    }
}

/// A lock is held for a moment, and never across an await. An actor's panic must not spread through it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
