//! Slow work that an actor hands off.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{ActorCell, ActorRef, Message};
use tokio::task::{AbortHandle, JoinSet};

use super::post;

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
        self.spawn_boxed(work.boxed())
    }

    /// Not generic, so that the executable has tokio's code for a task once and not for each caller.
    fn spawn_boxed(&mut self, work: BoxFuture<'static, ()>) -> AbortHandle {
        while self.running.try_join_next().is_some() {}
        let owner = self.owner.clone();
        self.running.spawn(async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                owner.kill();
            }
        })
    }

    /// Does the work, and sends its result to the actor as a message.
    pub fn pipe<M: Message>(
        &mut self,
        actor: &ActorRef<M>,
        work: impl Future<Output = M> + Send + 'static,
    ) -> AbortHandle {
        let actor = actor.clone();
        self.spawn(async move { post(&actor, work.await) })
    }
}

/// Does something if a future is dropped halfway.
pub struct OnCancel<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnCancel<F> {
    pub fn new(action: F) -> Self {
        Self(Some(action))
    }

    pub fn disarm(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for OnCancel<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
