//! The one stream of events, which every subscriber hears.

use std::sync::Arc;

use tokio::sync::broadcast;

use crate::api::{Event, Published};

/// A subscriber that is further behind skips to the present state.
const BACKLOG: usize = 1024;

#[derive(Clone)]
pub struct EventBus(broadcast::Sender<Arc<Published>>);

impl Default for EventBus {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl EventBus {
    pub fn publish(&self, event: Event) {
        if self.0.send(Published::new(event)).is_err() {
            tracing::trace!("an event had no subscriber");
        }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Published>> {
        self.0.subscribe()
    }
}
