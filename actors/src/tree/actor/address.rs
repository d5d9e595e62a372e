//! How actors find each other across restarts.

use std::time::Duration;

use ractor::rpc::CallResult;
use ractor::{ActorRef, Message, RpcReplyPort};
use tokio::sync::watch;

use super::post;
use crate::api::{Code, Result};

const ATTEMPTS: usize = 3;
const RESTART_WAIT: Duration = Duration::from_secs(2);

/// Whichever actor now plays a part. A restart makes a new `ActorRef`, and the old one stays dead.
pub struct Address<M>(watch::Sender<Option<ActorRef<M>>>);

impl<M> Default for Address<M> {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Message> Address<M> {
    pub fn set(&self, actor: ActorRef<M>) {
        self.0.send_replace(Some(actor));
    }

    pub fn current(&self) -> Option<ActorRef<M>> {
        self.0.borrow().clone()
    }

    /// For news that a restarted actor learns in some other way.
    pub fn tell(&self, message: M) {
        if let Some(actor) = self.current() {
            post(&actor, message);
        }
    }

    /// Completes when the present actor has ended.
    pub async fn until_gone(&self) {
        if let Some(actor) = self.current()
            && let Err(error) = actor.wait(None).await
        {
            tracing::warn!(%error, "cannot wait for an actor");
        }
    }

    /// Lets the actor work off its mailbox, and then end. Any other way to stop drops the mailbox.
    pub fn drain(&self) {
        if self.current().is_some_and(|actor| actor.drain().is_err()) {
            tracing::trace!("an actor was gone before it could be drained");
        }
    }

    /// Asks once. `None` if the actor died first, which leaves open how far it got.
    pub async fn ask_once<T: Send + 'static>(&self, message: impl FnOnce(RpcReplyPort<T>) -> M) -> Option<T> {
        match self.current()?.call(message, None).await {
            Ok(CallResult::Success(answer)) => Some(answer),
            _ => None,
        }
    }

    /// Asks again after a restart, so the message must be harmless to repeat.
    pub async fn ask<T: Send + 'static>(&self, message: impl Fn(RpcReplyPort<Result<T>>) -> M) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let mut restarts = self.0.subscribe();
            if let Some(answer) = self.ask_once(&message).await {
                return answer;
            }
            if tokio::time::timeout(RESTART_WAIT, restarts.changed()).await.is_err() {
                break;
            }
        }
        Err(Code::Unavailable.error("a part of the supervisor is not running"))
    }
}
