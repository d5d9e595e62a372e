//! The sessions of the fleet that have not ended. Each host [writes](crate::recorder) its own, and
//! [mirrors](crate::mirror) all.
//!
//! A record says where a session is, and is reported in its place while it has no host or its host is silent.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lemon_omp_protocol::api::{Name, Owner, Requirements, SessionId, Slug, Snapshot};
use serde::{Deserialize, Serialize};

const MAX_ENDED: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// Its `host` is null while it is in the queue.
    #[serde(with = "lemon_omp_protocol::stored")]
    pub session: Arc<Snapshot>,
    /// Set from when it is queued until it runs.
    pub task: Option<QueuedTask>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct QueuedTask {
    pub needs: Requirements,
    /// Known if its model was given as `provider/id`.
    pub provider: Option<String>,
    /// Its subject in the work queue.
    pub lane: String,
    /// How many keys its caller and parameters are stored in.
    pub pieces: usize,
    /// New for each attempt, so that a host whose claim got no answer can tell whether it won.
    pub claim: Option<Name>,
}

impl Record {
    pub fn is_claimed(&self) -> bool {
        self.session.host.is_some()
    }

    pub fn lane(&self) -> Option<&str> {
        self.task.as_ref().map(|task| task.lane.as_str())
    }
}

pub struct EndedSession {
    pub host: Slug,
    pub owner: Owner,
}

#[derive(Default)]
pub struct Records {
    open: BTreeMap<SessionId, Arc<Record>>,
    /// Where some of the ended ones are, which spares asking every host.
    ended: HashMap<SessionId, EndedSession>,
    /// The bucket's, at the last change that is in here.
    pub revision: u64,
}

impl Records {
    pub fn get(&self, id: &SessionId) -> Option<&Arc<Record>> {
        self.open.get(id)
    }

    pub fn ended(&self, id: &SessionId) -> Option<&EndedSession> {
        self.ended.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.open.values()
    }

    pub fn of<'a>(&'a self, host: &'a Slug) -> impl Iterator<Item = &'a Arc<Record>> {
        self.all().filter(move |record| record.session.host.as_ref() == Some(host))
    }

    pub fn unclaimed(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.all().filter(|record| !record.is_claimed())
    }

    pub fn insert(&mut self, id: SessionId, record: Record) {
        self.open.insert(id, Arc::new(record));
    }

    /// Returns the host that the session had, if that is known.
    pub fn remove(&mut self, id: &SessionId) -> Option<Slug> {
        let record = self.open.remove(id)?;
        let host = record.session.host.clone()?;
        if self.ended.len() >= MAX_ENDED {
            self.ended.clear();
        }
        self.ended.insert(id.clone(), EndedSession { host: host.clone(), owner: record.session.owner.clone() });
        Some(host)
    }
}
