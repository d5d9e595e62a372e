//! Slow work that an actor hands off.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use ractor::ActorCell;
use tokio::task::{AbortHandle, JoinSet};

/// Tasks that share their actor's fate: they end with its state, and a panic in one kills it.
pub struct Tasks {
    owner: ActorCell,
    running: JoinSet<()>,
}

impl Tasks {
    pub fn new(owner: ActorCell) -> Self {
        Self { owner, running: JoinSet::new() }
    }

    pub fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        while self.running.try_join_next().is_some() {}
        let owner = self.owner.clone();
        self.running.spawn(async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                owner.kill();
            }
        })
    }
}

/// Runs file or database work off the async threads. A panic there is a panic here.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Does something if a future is dropped halfway.
pub struct Unfinished<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Unfinished<F> {
    pub fn new(on_drop: F) -> Self {
        Self(Some(on_drop))
    }

    pub fn finish(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for Unfinished<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|on_drop| on_drop());
    }
}
