//! A caller as the client of the sessions that it opens: their updates wait here, in order, until it takes them.

use std::collections::VecDeque;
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
}

/// A session's end of it.
#[derive(Clone)]
pub struct Attendant(Weak<Client>);

impl Client {
    pub fn attendant(self: &Arc<Self>) -> Attendant {
        Attendant(Arc::downgrade(self))
    }

    /// Empty where no session is left to hear from.
    pub async fn take(self: &Arc<Self>) -> Result<Vec<SessionUpdate>> {
        let mut feed = self.feed.subscribe();
        loop {
            let mut page = Vec::new();
            self.feed.send_if_modified(|Feed { updates, bytes }| {
                let until = bytes.saturating_sub(PAGE_BYTES);
                while let Some(next) = updates.pop_front_if(|_| *bytes > until || page.is_empty()) {
                    *bytes -= next.update.bytes();
                    page.push(next);
                }
                false
            });
            match () {
                () if !page.is_empty() => return Ok(page),
                () if *self.has_overflowed.borrow() => {
                    let message =
                        format!("this client fell {} MiB behind, so its sessions were closed", MAX_BYTES >> 20);
                    return Err(Code::Unavailable.error(message).hint("connect again, and load them"));
                }
                () if Arc::weak_count(self) == 0 => return Ok(page),
                () => _ = feed.changed().await,
            }
        }
    }
}

impl Attendant {
    pub fn tell(&self, id: &SessionId, update: Update) {
        let Some(client) = self.0.upgrade().filter(|client| !*client.has_overflowed.borrow()) else { return };
        client.feed.send_modify(|feed| {
            feed.bytes += update.bytes();
            feed.updates.push_back(SessionUpdate { id: id.clone(), update });
            if feed.bytes > MAX_BYTES {
                client.has_overflowed.send_replace(true);
            }
        });
    }

    pub fn is(&self, client: &Arc<Client>) -> bool {
        self.0.ptr_eq(&Arc::downgrade(client))
    }

    pub async fn until_gone(&self) {
        if let Some(mut overflow) = self.0.upgrade().map(|client| client.has_overflowed.subscribe()) {
            let _ = overflow.wait_for(|has_overflowed| *has_overflowed).await;
        }
    }
}
