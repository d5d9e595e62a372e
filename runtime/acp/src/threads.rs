//! The editor's open threads, by the id that it knows each under.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use agent_client_protocol::v1::schema as acp;
use lemon_omp_client::{Client, stderr};
use lemon_omp_protocol::api::params::{Close, GetUpdates};
use lemon_omp_protocol::api::{Code, Result, SessionRef};
use tokio::sync::watch;

use crate::thread::Thread;

/// What can be reached while the thread itself is locked, waiting for a slow editor.
#[derive(Clone)]
pub struct ThreadHandle {
    pub thread: Arc<tokio::sync::Mutex<Thread>>,
    /// The connection of its latest worker, and that worker's session.
    pub client: Client,
    pub session: SessionRef,
    pub is_cancelled: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Threads(Mutex<HashMap<acp::SessionId, ThreadHandle>>);

impl Threads {
    fn handles(&self) -> MutexGuard<'_, HashMap<acp::SessionId, ThreadHandle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, thread: Thread) {
        let id = thread.id.clone();
        let handle = ThreadHandle {
            client: thread.client.clone(),
            session: thread.session.id.clone().into(),
            thread: Arc::new(tokio::sync::Mutex::new(thread)),
            is_cancelled: watch::Sender::new(false),
        };
        self.handles().insert(id, handle);
    }

    pub fn get(&self, id: &acp::SessionId) -> Result<ThreadHandle> {
        let unknown = || Code::SessionNotFound.error(format!("session {id} is not open here")).hint("load it first");
        self.handles().get(id).cloned().ok_or_else(unknown)
    }

    /// `None` unless exactly one is open.
    pub fn only_id(&self) -> Option<acp::SessionId> {
        let handles = self.handles();
        if handles.len() == 1 { handles.keys().next().cloned() } else { None }
    }

    pub fn set_worker(&self, id: &acp::SessionId, client: Client, session: SessionRef) {
        if let Some(handle) = self.handles().get_mut(id) {
            handle.client = client;
            handle.session = session;
        }
    }

    /// Call it in the order of the editor's messages, so that a cancel meets the prompt that it follows.
    pub fn set_cancelled(&self, id: &acp::SessionId, is_cancelled: bool) {
        if let Some(handle) = self.handles().get(id) {
            handle.is_cancelled.send_replace(is_cancelled);
        }
    }

    /// Passes the updates of its worker to the editor, from now until that worker has ended.
    pub fn relay_updates(&self, id: &acp::SessionId) {
        if let Some(handle) = self.handles().get(id) {
            tokio::spawn(relay_updates(Arc::downgrade(&handle.thread), handle.client.clone()));
        }
    }

    /// It returns once the worker's processes are gone.
    pub async fn close_if_open(&self, id: &acp::SessionId) {
        let Ok(ThreadHandle { client, session, .. }) = self.get(id) else { return };
        self.set_cancelled(id, true);
        // If this fails, the daemon still ends the worker once its connection is dropped.
        if let Err(error) = client.call_patiently(Close { id: session }).await
            && error.code() != Some(Code::SessionNotRunning)
        {
            stderr::log(format!("cannot close {id}: {error}"));
        }
        self.handles().remove(id);
    }

    pub async fn close_all(&self) {
        let ids: Vec<_> = self.handles().keys().cloned().collect();
        futures_util::future::join_all(ids.iter().map(|id| self.close_if_open(id))).await;
    }
}

async fn relay_updates(thread: Weak<tokio::sync::Mutex<Thread>>, client: Client) {
    loop {
        let page = client.call(GetUpdates {}).await;
        let Some(thread) = thread.upgrade() else { return };
        let mut thread = thread.lock().await;
        // An empty page says that the daemon no longer knows this client's session.
        let Some(page) = page.ok().filter(|page| !page.updates.is_empty()) else {
            thread.is_cut_off = true;
            // This tells the waiting prompt that its outcome is unknown.
            thread.turn = None;
            return;
        };
        for next in page.updates {
            thread.apply(next.update).await;
        }
        thread.flush().await;
        if thread.session.status.has_ended() {
            return;
        }
    }
}
