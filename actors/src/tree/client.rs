//! A caller as the client of the sessions that it opens: their updates wait here, in order, until it takes them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tokio::sync::{Notify, watch};

use super::actor::until;
use crate::api::{Code, Data, Name, Result, SessionId, SessionUpdate, Update};
use crate::host::{ids, lock};

/// Millions of chunks. A worker is never slowed, so past this the client's sessions are closed.
const MAX_BYTES: usize = 256 << 20;
const PAGE_BYTES: usize = 256 << 10;

/// It lives as long as any of the caller's handles.
#[derive(Default)]
pub struct Client {
    feed: Mutex<Feed>,
    feed_changed: Notify,
    /// Its sessions wait on this, and so also learn when the client is dropped.
    has_overflowed: watch::Sender<bool>,
    /// A secret by which it is known again after a restart.
    key: OnceLock<Name>,
}

#[derive(Default)]
struct Feed {
    updates: VecDeque<SessionUpdate>,
    bytes: usize,
    /// Those that may still say something.
    sessions: BTreeSet<SessionId>,
}

impl Feed {
    fn push(&mut self, update: SessionUpdate) {
        self.bytes += update.update.bytes();
        self.updates.push_back(update);
    }

    fn take_page(&mut self) -> Vec<SessionUpdate> {
        let mut page = Vec::new();
        let mut page_bytes = 0;
        while page_bytes < PAGE_BYTES
            && let Some(next) = self.updates.pop_front()
        {
            page_bytes += next.update.bytes();
            page.push(next);
        }
        self.bytes -= page_bytes;
        page
    }
}

/// A session's way to its client, which does not keep the client alive.
pub struct ClientLink {
    client: Weak<Client>,
    session: SessionId,
}

impl Client {
    pub fn link(self: &Arc<Self>, session: SessionId) -> ClientLink {
        lock(&self.feed).sessions.insert(session.clone());
        ClientLink { client: Arc::downgrade(self), session }
    }

    pub fn until_dropped(&self) -> impl Future<Output = ()> + use<> {
        let mut alive = self.has_overflowed.subscribe();
        async move { while alive.changed().await.is_ok() {} }
    }

    /// Empty where no session is left to hear from.
    pub async fn take(&self) -> Result<Vec<SessionUpdate>> {
        loop {
            let changed = self.feed_changed.notified();
            if let Some(page) = self.try_take()? {
                return Ok(page);
            }
            changed.await;
        }
    }

    fn try_take(&self) -> Result<Option<Vec<SessionUpdate>>> {
        let mut feed = lock(&self.feed);
        let page = feed.take_page();
        if page.is_empty() && *self.has_overflowed.borrow() {
            let message = format!("this client fell {} MiB behind, so its sessions were closed", MAX_BYTES >> 20);
            return Err(Code::Unavailable.error(message).hint("connect again, and load them"));
        }
        let must_wait = page.is_empty() && !feed.sessions.is_empty();
        Ok(if must_wait { None } else { Some(page) })
    }
}

/// Through a restart.
impl Client {
    pub fn key(&self) -> Option<Name> {
        self.key.get().cloned()
    }

    pub fn make_key(&self) -> Result<Name> {
        let fresh = ids::named("client", 16)?;
        Ok(self.key.get_or_init(|| fresh).clone())
    }

    pub fn untaken_updates(&self) -> Vec<Data> {
        lock(&self.feed).updates.iter().map(Data::of).collect()
    }

    /// An update that this version cannot read is left out.
    pub fn restored(key: Name, untaken_updates: &[Data]) -> Self {
        let mut feed = Feed::default();
        for update in untaken_updates {
            match update.read() {
                Ok(update) => feed.push(update),
                Err(error) => tracing::warn!(%error, "a client misses an update from before the restart"),
            }
        }
        Self { feed: Mutex::new(feed), key: key.into(), ..Self::default() }
    }
}

impl ClientLink {
    pub fn client(&self) -> Option<Arc<Client>> {
        self.client.upgrade()
    }

    pub fn tell(&self, update: Update) {
        let Some(client) = self.client.upgrade() else { return };
        if *client.has_overflowed.borrow() {
            return;
        }
        let mut feed = lock(&client.feed);
        if matches!(&update, Update::Settled(session) if session.status.has_ended()) {
            feed.sessions.remove(&self.session);
        }
        feed.push(SessionUpdate { id: self.session.clone(), update });
        if feed.bytes > MAX_BYTES {
            client.has_overflowed.send_replace(true);
        }
        client.feed_changed.notify_waiters();
    }

    pub fn leads_to(&self, client: &Arc<Client>) -> bool {
        self.client.ptr_eq(&Arc::downgrade(client))
    }

    pub fn until_gone(&self) -> impl Future<Output = ()> + use<> {
        let overflow = self.client.upgrade().map(|client| client.has_overflowed.subscribe());
        async move {
            if let Some(overflow) = overflow {
                until(overflow, |has_overflowed| *has_overflowed).await;
            }
        }
    }
}

/// A session that is refused a slot has no last update.
impl Drop for ClientLink {
    fn drop(&mut self) {
        if let Some(client) = self.client.upgrade() {
            lock(&client.feed).sessions.remove(&self.session);
            client.feed_changed.notify_waiters();
        }
    }
}
