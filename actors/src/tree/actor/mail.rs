//! Sending to someone who may be gone. That is no failure: a caller may stop waiting, and a dead actor's successor
//! learns what it needs as it starts.

use std::sync::Arc;

use ractor::{ActorRef, Message, RpcReplyPort};
use tokio::sync::watch;

pub fn post<M: Message>(actor: &ActorRef<M>, message: M) {
    if actor.cast(message).is_err() {
        tracing::trace!(actor = %actor.get_id(), "a message found its actor gone");
    }
}

pub fn answer<T>(caller: RpcReplyPort<T>, value: T) {
    if caller.send(value).is_err() {
        tracing::trace!("an answer found its caller gone");
    }
}

/// Waits until the value is as wanted, or its writer is gone and it will never change.
pub async fn until<T>(mut value: watch::Receiver<T>, is_wanted: impl FnMut(&T) -> bool) {
    if value.wait_for(is_wanted).await.is_err() {
        tracing::trace!("a wait found its writer gone");
    }
}

/// A way to report to an actor above, without knowing it.
pub struct Port<T>(Arc<dyn Fn(T) + Send + Sync>);

impl<T> Port<T> {
    pub fn new(deliver: impl Fn(T) + Send + Sync + 'static) -> Self {
        Self(Arc::new(deliver))
    }

    pub fn send(&self, report: T) {
        (self.0)(report);
    }
}

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
