//! The sessions of the fleet that have not ended. Each host writes its own, and mirrors all.
//!
//! A record says where a session is, and stands in for it while it has no host or its host is silent.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_nats::jetstream::kv::{Entry, Operation};
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use lemon_omp_actors::relay::cut_short;
use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::{
    Code, Event, ExitReason, Name, Owner, Requirements, Result, SessionId, Slug, Snapshot, Status,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::store::{STATES, Store, session_key};
use super::{Fleet, calls, unavailable};
use lemon_omp_present::board::Board;

const MAX_REMEMBERED: usize = 10_000;
/// Until then the mark of a deletion stays, for the hosts that are a little behind.
const BEATS_BEFORE_FORGETTING: u32 = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// Its `host` is null while it is in the queue.
    #[serde(with = "lemon_omp_protocol::stored")]
    pub session: Arc<Snapshot>,
    pub task: Option<Task>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub needs: Requirements,
    /// Its subject in the work queue.
    pub lane: String,
    pub pieces: usize,
    /// New for each attempt, so that a host whose claim got no answer can tell whether it won.
    pub claim: Option<Name>,
}

#[derive(Default)]
pub struct Records {
    open: BTreeMap<SessionId, Arc<Record>>,
    /// Where some of the ended ones are, which spares asking every host.
    ended: HashMap<SessionId, (Slug, Owner)>,
    pub revision: u64,
    to_forget: VecDeque<(Instant, SessionId)>,
}

impl Records {
    pub fn get(&self, id: &SessionId) -> Option<&Arc<Record>> {
        self.open.get(id)
    }

    pub fn home_of_ended(&self, id: &SessionId) -> Option<&(Slug, Owner)> {
        self.ended.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.open.values()
    }

    pub fn of<'a>(&'a self, host: &'a Slug) -> impl Iterator<Item = &'a Arc<Record>> {
        self.all().filter(move |record| record.session.host.as_ref() == Some(host))
    }

    pub fn unclaimed(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.all().filter(|record| record.session.host.is_none())
    }

    fn apply(&mut self, id: SessionId, record: Option<Record>, me: &Slug) {
        if let Some(record) = record {
            self.open.insert(id, Arc::new(record));
            return;
        }
        let home =
            self.open.remove(&id).and_then(|last| Some((last.session.host.clone()?, last.session.owner.clone())));
        if home.as_ref().is_none_or(|(host, _)| host == me) {
            self.to_forget.push_back((Instant::now(), id.clone()));
        }
        if self.ended.len() >= MAX_REMEMBERED {
            self.ended.clear();
        }
        self.ended.extend(home.map(|home| (id, home)));
    }
}

/// Joins, and then follows the bucket until the connection is a new one.
pub async fn mirror(fleet: Arc<Fleet>) -> Result<()> {
    let connections = || fleet.nats.statistics().connects.load(Ordering::Relaxed);
    if !fleet.is_connected() {
        return Err(unavailable("this host is not connected to it"));
    }
    if fleet.store.borrow().is_err() {
        calls::check_name_is_free(&fleet.nats, &fleet.name, fleet.beat).await?;
    }
    let (connection, store) = (connections(), Arc::new(Store::open(&fleet.nats, fleet.beat * 2).await?));
    // A watch of nothing would never say that it has caught up.
    store.put("fleet.format.state".to_owned(), &1).await?;
    let mut entries = store.bucket.watch_with_history(STATES).await.map_err(unavailable)?.ready_chunks(256);
    let mut loading = Some(Records::default());
    let mut clock = tokio::time::interval(fleet.beat);
    loop {
        let entries = tokio::select! {
            entries = entries.next() => entries.ok_or_else(|| unavailable("the watch has ended"))?,
            _ = clock.tick() => if connections() == connection { continue } else { return Ok(()) },
        };
        let entries = entries.into_iter().collect::<Result<Vec<_>, _>>().map_err(unavailable)?;
        let apply = |records: &mut Records| entries.iter().for_each(|entry| fleet.apply(records, entry));
        match &mut loading {
            Some(records) => apply(records),
            None => fleet.records.send_modify(apply),
        }
        if let Some(loaded) = loading.take_if(|_| entries.iter().any(|entry| entry.seen_current)) {
            fleet.records.send_replace(loaded);
            fleet.store.send_replace(Ok(store.clone())).ok();
        }
    }
}

impl Fleet {
    fn apply(&self, records: &mut Records, entry: &Entry) {
        let value = if entry.operation == Operation::Put { &entry.value[..] } else { b"null" };
        records.revision = entry.revision;
        match entry.key.split('.').collect::<Vec<_>>()[..] {
            ["sessions", id, _] if let Ok(id) = id.parse() => match serde_json::from_slice(value) {
                Ok(record) => records.apply(id, record, &self.name),
                Err(error) => tracing::error!(session = %id, %error, "a record of the fleet cannot be read"),
            },
            ["hosts", ..] if let Ok(copy) = serde_json::from_slice(value) => {
                self.roster.send_if_modified(|roster| {
                    roster.recall(&entry.key, copy);
                    false
                });
            }
            _ => {}
        }
    }

    /// The record in place of an answer from its host.
    pub(super) fn stand_in(&self, record: &Record) -> Arc<Snapshot> {
        let Some(host) = &record.session.host else { return record.session.clone() };
        let session = Snapshot { unreachable: true, ..Snapshot::clone(&record.session) };
        if !self.roster.borrow().is_given_up(host) {
            return Arc::new(session);
        }
        let why = format!("its host {host} is lost, and it is not run again (outcome unknown)");
        Arc::new(Snapshot { updated_at: session.updated_at, ..cut_short(session, ExitReason::Stopped, Some(why)) })
    }

    /// What the ledger says of a session that the bucket gives to this host. A task that an earlier daemon claimed,
    /// and died before it wrote down, gets its end here.
    async fn account_for(&self, id: &SessionId) -> Result<Option<Arc<Snapshot>>> {
        let record = self.store()?.get::<Record>(session_key(id)).await?;
        let mine = record.filter(|(record, _)| record.session.host.as_ref() == Some(&self.name));
        let Some((record, _)) = mine.filter(|_| !self.claiming.borrow().contains(id)) else { return Ok(None) };
        match self.operator.call(Get { id: id.clone().into() }).await {
            Err(error) if error.code() == Some(Code::SessionNotFound) => self
                .operator
                .bury(cut_short(Snapshot::clone(&record.session), ExitReason::Stopped, None))
                .await
                .map(Some),
            found => Ok(Some(found?.session)),
        }
    }

    async fn write_record(&self, session: &Snapshot) -> Result<()> {
        let (store, key) = (self.store()?, session_key(&session.id));
        if session.status.has_ended() {
            return store.bucket.delete(key).await.map_err(unavailable);
        }
        let (subagents, todos, recent_tools, active_tools, pending_approvals, notices) = Default::default();
        let (last_text, result, error, activity) = Default::default();
        let host = Some(self.name.clone());
        let brief = Snapshot {
            host,
            subagents,
            todos,
            recent_tools,
            active_tools,
            pending_approvals,
            notices,
            last_text,
            result,
            error,
            activity,
            ..session.clone()
        };
        store.put(key, &Record { session: Arc::new(brief), task: None }).await.map(drop)
    }

    async fn forget_old(&self) -> Result<()> {
        let is_due = |(at, _): &(Instant, _)| at.elapsed() > self.beat * BEATS_BEFORE_FORGETTING;
        loop {
            let mut due = None;
            self.records.send_if_modified(|records| {
                due = records.to_forget.pop_front_if(|first| is_due(first));
                false
            });
            let Some((_, id)) = due else { return Ok(()) };
            self.store()?.forget(&id).await?;
        }
    }
}

/// Writes a session's record whenever its status changes, and mends what a crash or a cut has left wrong.
pub async fn write(fleet: Arc<Fleet>) -> Result<()> {
    let (mut events, mut clock) = (fleet.operator.events(), tokio::time::interval(fleet.patience()));
    clock.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut statuses = HashMap::<SessionId, Status>::new();
    loop {
        let mut changed = BTreeMap::new();
        tokio::select! {
            mut event = events.next() => loop {
                if let Event::Session(event) = event {
                    changed.insert(event.session.id.clone(), event.session);
                }
                let Some(next) = events.next().now_or_never() else { break };
                event = next;
            },
            _ = clock.tick() => {
                let open = Board::load(&fleet.operator, 0).await?;
                let recorded: BTreeMap<_, _> = fleet.records.borrow().of(&fleet.name).map(|record| (record.session.id.clone(), record.session.status)).collect();
                changed.extend(open.ordered().into_iter().map(|session| (session.id.clone(), session.clone())));
                for id in recorded.keys().filter(|id| open.get(id).is_none()) {
                    changed.extend(fleet.account_for(id).await.ok().flatten().map(|session| (id.clone(), session)));
                }
                statuses = recorded.into_iter().collect();
                let fleet = fleet.clone();
                tokio::spawn(async move { fleet.forget_old().await });
            }
        }
        changed.retain(|id, session| {
            // The claim has said as much.
            let is_early =
                matches!(session.status, Status::Queued | Status::Starting) && fleet.records.borrow().get(id).is_some();
            statuses.insert(id.clone(), session.status) != Some(session.status) && !is_early
        });
        statuses.retain(|_, status| !status.has_ended());
        join_all(changed.values().map(|session| fleet.write_record(session))).await;
    }
}
