//! How a handle hands its calls to a fleet.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::broadcast;

use super::LocalCaller;
use super::events::Gap;
use crate::api::{DynHandler, Event, Millis, Published, Slug};

/// Decides where each call of a handle runs, and brings it the events of the other hosts.
pub trait Relay: Send + Sync {
    /// What takes this caller's operations. The scope of each is checked before it gets there.
    fn handler(self: Arc<Self>, caller: LocalCaller) -> Box<dyn DynHandler>;

    /// What the other hosts publish from now on. The subscriber leaves out what its caller may not see.
    fn subscribe(&self) -> broadcast::Receiver<Relayed>;

    /// [`LocalCaller::recap`] of one other host, or with `None` of all others.
    fn recap(self: Arc<Self>, caller: LocalCaller, host: Option<Slug>, gap: Gap) -> BoxFuture<'static, Vec<Event>>;
}

/// What a subscriber hears from the other hosts.
#[derive(Clone)]
pub enum Relayed {
    Event(Arc<Published>),
    /// Events of this host, or with `None` of all others, may have been lost. The subscriber asks for a recap.
    Missed {
        host: Option<Slug>,
        since: Millis,
    },
}
