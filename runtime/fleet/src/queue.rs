//! The fleet's queue. A message only points at a record, and may come twice; whoever changes the record's host runs it.
//!
//! Tasks with the same needs and the same namespace share a *lane*: a subject with one consumer, which every host
//! that fits pulls from.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{AckKind, Message};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use lemon_omp_actors::relay::{Standing, cut_short};
use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::params::{Get, Start};
use lemon_omp_protocol::api::{Code, Error, ExitReason, Requirements, Result, SessionId, Snapshot};
use tokio::time::Instant;

use super::records::{Record, Task};
use super::store::{Store, encode, lane_subject, session_key};
use super::{Fleet, unavailable};

/// A record is seen a moment before its message.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const UNUSED_LANE: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Lane {
    consumer: Option<PullConsumer>,
    served: Option<Instant>,
    /// Since when it has had records and given no message.
    dry_since: Option<Instant>,
}

/// While it lives, calls about the task wait.
struct Claiming<'a>(&'a Fleet, SessionId);

impl Drop for Claiming<'_> {
    fn drop(&mut self) {
        self.0.claiming.send_modify(|all| _ = all.remove(&self.1));
    }
}

impl Fleet {
    pub(super) async fn enqueue(
        &self,
        here: &Handle,
        session: Snapshot,
        needs: Requirements,
        params: Start,
    ) -> Result<Arc<Snapshot>> {
        let (store, session) = (self.store()?, Arc::new(session));
        let lane = ids::digest(&serde_json::to_string(&(&needs, session.owner.namespace())).map_err(unavailable)?)
            [..24]
            .to_owned();
        let pieces = store.put_task(&session.id, &(here.standing(), params)).await?;
        let record =
            Record { session: session.clone(), task: Some(Task { needs, lane: lane.clone(), pieces, claim: None }) };
        let revision = store.put(session_key(&session.id), &record).await.map_err(|error| {
            let unknown =
                Code::OutcomeUnknown.error(format!("{error}; the task may be in the queue (outcome unknown)"));
            unknown.hint(format!("check `lemon-omp show {}` before you ask again", session.id)).session(&session.id)
        })?;
        // From here on it is in the queue: a record that has no message is offered again.
        let _ = (self.tell_of_queued(session.clone()).await, store.offer(&lane, &session.id).await);
        let _ =
            tokio::time::timeout(self.beat, self.records.subscribe().wait_for(|records| records.revision >= revision))
                .await;
        Ok(session)
    }

    fn begin_claim(&self, id: &SessionId) -> Option<Claiming<'_>> {
        self.claiming.send_if_modified(|all| all.insert(id.clone())).then(|| Claiming(self, id.clone()))
    }

    /// Whether this host has won it. It does not return until that is known.
    async fn claim(&self, record: &Record, mut revision: u64) -> Result<bool> {
        let (key, claim) = (session_key(&record.session.id), Some(ids::named("claim", 8)?));
        let session = Arc::new(Snapshot { host: Some(self.name.clone()), ..Snapshot::clone(&record.session) });
        let mine =
            encode(&Record { session, task: record.task.clone().map(|task| Task { claim: claim.clone(), ..task }) })?;
        loop {
            if let Ok(store) = self.store() {
                if store.bucket.update(&key, mine.clone(), revision).await.is_ok() {
                    return Ok(true);
                }
                match store.get::<Record>(key.clone()).await {
                    Ok(Some((now, latest))) if now.session.host.is_none() => revision = latest,
                    Ok(now) => return Ok(now.and_then(|(now, _)| now.task).is_some_and(|task| task.claim == claim)),
                    Err(_) => {}
                }
            }
            tokio::time::sleep(self.beat / 2).await;
        }
    }

    /// Ends a task that is still in the queue. `None` if a host has taken it.
    pub(super) async fn withdraw(self: &Arc<Self>, id: &SessionId) -> Result<Option<Arc<Snapshot>>> {
        let (fleet, store, wanted) = (self.clone(), self.store()?, id.clone());
        // In a task of its own: a claim must be seen through, even if its caller leaves.
        let withdrawal = tokio::spawn(async move {
            let Some(_claiming) = fleet.begin_claim(&wanted) else { return Ok(None) };
            match store.get::<Record>(session_key(&wanted)).await? {
                Some((record, revision)) if record.session.host.is_none() && fleet.claim(&record, revision).await? => {
                    fleet
                        .operator
                        .bury(cut_short(Snapshot::clone(&record.session), ExitReason::Closed, None))
                        .await
                        .map(Some)
                }
                _ => Ok(None),
            }
        });
        let outcome = tokio::time::timeout(self.patience(), withdrawal).await.ok().and_then(Result::ok);
        outcome.unwrap_or_else(|| Err(Error::outcome_unknown(id, "the withdrawal")))
    }

    /// Returns whether the message has served its purpose.
    async fn take(&self, store: &Store, id: &SessionId) -> Result<bool> {
        let Some(_claiming) = self.begin_claim(id) else { return Ok(false) };
        let (record, revision) = match store.get::<Record>(session_key(id)).await? {
            Some((record, revision)) if record.session.host.is_none() => (record, revision),
            _ => return Ok(true),
        };
        let Some(task) = &record.task else { return Ok(true) };
        let (has_room, body) =
            tokio::join!(self.operator.has_room(&record.session, &task.needs), store.get_task(id, task.pieces));
        let body = body?.unwrap_or_default();
        if !has_room || !self.claim(&record, revision).await? {
            return Ok(has_room);
        }
        let start = async {
            let (standing, params): (Standing, Start) = serde_json::from_slice(&body)
                .map_err(|error| Code::Unsupported.error(format!("{} cannot read the task: {error}", self.name)))?;
            self.operator.standing_in(standing).adopt(&record.session, params).await
        };
        let Err(refusal) = start.await else { return Ok(true) };
        let is_unknown = |error: Error| error.code() == Some(Code::SessionNotFound);
        if !self.operator.call(Get { id: id.clone().into() }).await.is_err_and(is_unknown) {
            return Ok(true);
        }
        // It began to drain or ran out of money in that very moment, so the task goes back.
        if matches!(refusal.code(), Some(Code::Unavailable | Code::BudgetExceeded)) {
            return store.put(session_key(id), &record).await.map(|_| false);
        }
        let failed = cut_short(Snapshot::clone(&record.session), ExitReason::Crashed, Some(refusal.to_string()));
        self.operator.bury(failed).await.map(|_| true)
    }

    async fn deliver(&self, store: &Store, message: Message) {
        let is_done = match String::from_utf8_lossy(&message.payload).parse() {
            Ok(id) => self.take(store, &id).await == Ok(true),
            Err(_) => true,
        };
        let _ = message.ack_with(if is_done { AckKind::Ack } else { AckKind::Nak(Some(self.beat)) }).await;
    }

    /// Returns whether there was a message.
    async fn serve_lane(&self, name: &str, lane: &mut Lane, most: usize) -> Result<bool> {
        let store = self.store()?;
        let config = pull::Config {
            durable_name: Some(name.to_owned()),
            filter_subject: lane_subject(name),
            ack_wait: self.patience(),
            max_ack_pending: -1,
            inactive_threshold: UNUSED_LANE,
            ..pull::Config::default()
        };
        let mut consumer = match lane.consumer.take() {
            Some(consumer) => consumer,
            None => store.queue.get_or_create_consumer(name, config).await.map_err(unavailable)?,
        };
        let fetch = async { consumer.fetch().max_messages(most).messages().await?.try_collect::<Vec<_>>().await };
        let messages = tokio::time::timeout(self.beat * 2, fetch).await.map_err(unavailable)?.map_err(unavailable)?;
        let has_messages = !messages.is_empty();
        join_all(messages.into_iter().map(|message| self.deliver(&store, message))).await;
        if has_messages {
            (lane.served, lane.dry_since) = (Some(Instant::now()), None);
        } else if lane.dry_since.get_or_insert_with(Instant::now).elapsed() > self.patience() {
            lane.dry_since = None;
            let state = consumer.info().await.map_err(unavailable)?;
            let in_lane = |record: &&Arc<Record>| record.task.as_ref().is_some_and(|task| task.lane == name);
            let orphans: Vec<_> = self.records.borrow().unclaimed().filter(in_lane).cloned().collect();
            for record in orphans.iter().filter(|_| state.num_pending == 0 && state.num_ack_pending == 0) {
                store.offer(name, &record.session.id).await?;
            }
        }
        lane.consumer = Some(consumer);
        Ok(has_messages)
    }

    /// The lanes that hold a task which would get a slot here now.
    async fn open_lanes(&self) -> Vec<String> {
        let host = self.operator.host();
        let samples: Vec<_> = {
            let records = self.records.borrow();
            let tasks = records.unclaimed().filter_map(|record| Some((record.task.as_ref()?, record)));
            let fit = tasks.filter(|(task, _)| task.needs.are_met_by(&host));
            let kinds: BTreeMap<_, _> =
                fit.map(|(task, record)| ((&task.lane, record.session.owner.key()), record)).collect();
            kinds.into_values().cloned().collect()
        };
        let mut lanes = Vec::new();
        for (session, task) in samples.iter().filter_map(|record| Some((&record.session, record.task.as_ref()?))) {
            if lanes.last() != Some(&task.lane) && self.operator.has_room(session, &task.needs).await {
                lanes.push(task.lane.clone());
            }
        }
        lanes
    }
}

/// The tasks that no host has claimed, as [`pull`] takes them: the oldest of each lane in turn.
pub fn in_serving_order(records: &[Arc<Record>]) -> Vec<SessionId> {
    let mut unclaimed: Vec<_> = records.iter().filter(|record| record.session.host.is_none()).collect();
    unclaimed.sort_by_key(|record| record.session.started_at);
    let mut lengths = HashMap::<_, usize>::new();
    let mut by_round = Vec::new();
    for record in unclaimed {
        let length = lengths.entry(record.task.as_ref().map(|task| &task.lane)).or_default();
        by_round.push((*length, record.session.id.clone()));
        *length += 1;
    }
    by_round.sort_by_key(|(round, _)| *round);
    by_round.into_iter().map(|(_, id)| id).collect()
}

/// Takes tasks while there are free slots, from each lane in turn.
pub async fn pull(fleet: Arc<Fleet>) -> Result<()> {
    let (mut lanes, mut records, mut pause) = (HashMap::<String, Lane>::new(), fleet.records.subscribe(), FIRST_PAUSE);
    'again: loop {
        records.mark_unchanged();
        let free = fleet.operator.host().free_slots();
        let mut open = if free > 0 && fleet.is_connected() { fleet.open_lanes().await } else { Vec::new() };
        lanes.retain(|name, lane| open.contains(name) || lane.served.is_some_and(|at| at.elapsed() < UNUSED_LANE / 2));
        lanes.iter_mut().filter(|(name, _)| !open.contains(name)).for_each(|(_, lane)| lane.dry_since = None);
        open.sort_by_key(|name| lanes.get(name).and_then(|lane| lane.served));
        for name in &open {
            if fleet.serve_lane(name, lanes.entry(name.clone()).or_default(), free.div_ceil(open.len())).await? {
                pause = FIRST_PAUSE;
                continue 'again;
            }
        }
        tokio::select! {
            _ = records.changed(), if free > 0 => pause = FIRST_PAUSE,
            () = fleet.freed_slot.notified() => {}
            () = tokio::time::sleep(if open.is_empty() { fleet.beat } else { pause }) => pause = (pause * 2).min(fleet.beat),
        }
    }
}
