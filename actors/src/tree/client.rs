//! A caller as the client of the sessions that it opens: their updates wait here, in order, until it takes them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Weak};

use tokio::sync::watch;

use crate::api::{Code, Result, SessionId, SessionUpdate, Update};

/// Millions of chunks. A worker is never slowed, so past this the client's sessions are closed.
const MAX_BYTES: usize = 256 << 20;
const PAGE_BYTES: usize = 256 << 10;

/// It lives as long as any of the caller's handles.
#[derive(Default)]
pub struct Client {
    feed: watch::Sender<Feed>,
    has_overflowed: watch::Sender<bool>,
}

#[derive(Default)]
struct Feed {
    updates: VecDeque<SessionUpdate>,
    bytes: usize,
    /// Those that may still say something. They are in the feed so that the last one's end wakes every reader.
    sessions: BTreeSet<SessionId>,
}

impl Feed {
    fn take_page(&mut self) -> Vec<SessionUpdate> {
        let mut page = Vec::new();
        let until = self.bytes.saturating_sub(PAGE_BYTES);
        while let Some(next) = self.updates.pop_front_if(|_| self.bytes > until || page.is_empty()) {
            self.bytes -= next.update.bytes();
            page.push(next);
        }
        page
    }
}

/// A session's end of it.
pub struct Attendant {
    client: Weak<Client>,
    id: SessionId,
}

impl Client {
    pub fn attendant(self: &Arc<Self>, id: SessionId) -> Attendant {
        self.feed.send_modify(|feed| _ = feed.sessions.insert(id.clone()));
        Attendant { client: Arc::downgrade(self), id }
    }

    /// Empty where no session is left to hear from.
    pub async fn take(&self) -> Result<Vec<SessionUpdate>> {
        let mut changes = self.feed.subscribe();
        loop {
            let mut page = Vec::new();
            let mut has_sessions = false;
            self.feed.send_if_modified(|feed| {
                page = feed.take_page();
                has_sessions = !feed.sessions.is_empty();
                false
            });
            if page.is_empty() && *self.has_overflowed.borrow() {
                let message = format!("this client fell {} MiB behind, so its sessions were closed", MAX_BYTES >> 20);
                return Err(Code::Unavailable.error(message).hint("connect again, and load them"));
            }
            if !page.is_empty() || !has_sessions {
                return Ok(page);
            }
            // It cannot fail: this client is the sender.
            let _ = changes.changed().await;
        }
    }
}

impl Attendant {
    pub fn tell(&self, update: Update) {
        let Some(client) = self.client.upgrade().filter(|client| !*client.has_overflowed.borrow()) else { return };
        client.feed.send_modify(|feed| {
            if matches!(&update, Update::Settled(session) if session.status.has_ended()) {
                feed.sessions.remove(&self.id);
            }
            feed.bytes += update.bytes();
            feed.updates.push_back(SessionUpdate { id: self.id.clone(), update });
            if feed.bytes > MAX_BYTES {
                client.has_overflowed.send_replace(true);
            }
        });
    }

    pub fn is(&self, client: &Arc<Client>) -> bool {
        self.client.ptr_eq(&Arc::downgrade(client))
    }

    pub fn until_gone(&self) -> impl Future<Output = ()> + use<> {
        let overflow = self.client.upgrade().map(|client| client.has_overflowed.subscribe());
        async move {
            if let Some(mut overflow) = overflow {
                let _ = overflow.wait_for(|has_overflowed| *has_overflowed).await;
            }
        }
    }
}

/// A session that is refused a slot has no last update.
impl Drop for Attendant {
    fn drop(&mut self) {
        if let Some(client) = self.client.upgrade() {
            client.feed.send_if_modified(|feed| feed.sessions.remove(&self.id));
        }
    }
}
