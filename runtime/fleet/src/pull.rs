//! The duty that takes tasks from the [queue](crate::queue) while this host has free slots.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{AckKind, Message};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use lemon_omp_protocol::api::{Owner, Result, SessionId};
use lemon_omp_protocol::queue::FairShare;
use tokio::time::{Instant, sleep, timeout};

use crate::claims::Offer;
use crate::errors::nats_failed;
use crate::records::Record;
use crate::state::Fleet;
use crate::store::{LANE_LIFETIME, Store};

/// A record is seen a moment before its message.
const FIRST_PAUSE: Duration = Duration::from_millis(20);

pub async fn pull(fleet: Arc<Fleet>) -> Result<()> {
    fleet.until_joined().await;
    let mut puller = Puller { fleet: &fleet, lanes: HashMap::new(), order: FairShare::default() };
    let mut records = fleet.records.subscribe();
    let mut pause = FIRST_PAUSE;
    loop {
        records.mark_unchanged();
        let free_slots = fleet.host.describe().free_slots();
        let ready = if free_slots > 0 && fleet.is_connected() { ready_lanes(&fleet).await } else { Vec::new() };
        let next_look = if ready.is_empty() { fleet.beat } else { pause };
        let has_taken_some = puller.serve_next(ready, free_slots).await?;
        if has_taken_some {
            pause = FIRST_PAUSE;
            continue;
        }
        tokio::select! {
            _ = records.changed(), if free_slots > 0 => pause = FIRST_PAUSE,
            () = fleet.freed_slot.notified() => {}
            () = sleep(next_look) => pause = (pause * 2).min(fleet.beat),
        }
    }
}

/// A lane with a task that would get a slot here now.
struct ReadyLane {
    name: String,
    /// Of the oldest such task.
    owner: Owner,
}

/// The one with the oldest task first.
async fn ready_lanes(fleet: &Fleet) -> Vec<ReadyLane> {
    let mut ready: Vec<ReadyLane> = Vec::new();
    for record in sample_tasks(fleet) {
        let Some(task) = &record.task else { continue };
        let is_known = ready.iter().any(|lane| lane.name == task.lane);
        if !is_known && fleet.host.has_room(&record.session, &task.needs, task.provider.as_deref()).await {
            ready.push(ReadyLane { name: task.lane.clone(), owner: record.session.owner.clone() });
        }
    }
    ready
}

/// Of the tasks that fit this host, each owner's oldest for each lane and provider, oldest first. Its others would
/// fare the same.
fn sample_tasks(fleet: &Fleet) -> Vec<Arc<Record>> {
    let host = fleet.host.describe();
    let records = fleet.records.borrow();
    let fits = |record: &Record| record.task.as_ref().is_some_and(|task| task.needs.are_met_by(&host));
    let mut fitting: Vec<_> = records.unclaimed().filter(|record| fits(record)).collect();
    fitting.sort_by_key(|record| record.session.started_at);
    let mut kinds = BTreeSet::new();
    let mut samples = Vec::new();
    for record in fitting {
        let provider = record.task.as_ref().and_then(|task| task.provider.as_deref());
        let is_first = kinds.insert((record.lane(), record.session.owner.key(), provider));
        if is_first {
            samples.push(record.clone());
        }
    }
    samples
}

struct Puller<'a> {
    fleet: &'a Fleet,
    lanes: HashMap<String, Lane>,
    order: FairShare,
}

impl Puller<'_> {
    /// Takes from the first lane in the order that has messages, up to its share of the slots. Returns whether any had.
    async fn serve_next(&mut self, mut ready: Vec<ReadyLane>, free_slots: usize) -> Result<bool> {
        self.forget_idle(&ready);
        let holders = self.fleet.host.slot_owners();
        ready.sort_by_cached_key(|lane| self.order.rank(&lane.owner, &holders));
        for ReadyLane { name, owner } in &ready {
            let store = self.fleet.store()?;
            let lane = match self.lanes.entry(name.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let consumer = store.lane_consumer(name, self.fleet.patience()).await?;
                    place.insert(Lane { consumer, served_at: None, empty_since: None })
                }
            };
            let messages = lane.fetch(free_slots.div_ceil(ready.len()), self.fleet.beat * 2).await?;
            if messages.is_empty() {
                lane.offer_lost_tasks(self.fleet, &store, name).await?;
                continue;
            }
            join_all(messages.into_iter().map(|message| deliver(self.fleet, &store, message))).await;
            lane.served_at = Some(Instant::now());
            lane.empty_since = None;
            self.order.serve(owner);
            return Ok(true);
        }
        Ok(false)
    }

    fn forget_idle(&mut self, ready: &[ReadyLane]) {
        let is_ready = |name: &str| ready.iter().any(|lane| lane.name == name);
        // Well before NATS removes the consumer.
        let was_served_lately = |lane: &Lane| lane.served_at.is_some_and(|at| at.elapsed() < LANE_LIFETIME / 2);
        self.lanes.retain(|name, lane| is_ready(name) || was_served_lately(lane));
        for (name, lane) in &mut self.lanes {
            if !is_ready(name) {
                lane.empty_since = None;
            }
        }
        if self.fleet.records.borrow().unclaimed().next().is_none() {
            self.order = FairShare::default();
        }
    }
}

struct Lane {
    consumer: PullConsumer,
    served_at: Option<Instant>,
    /// Since when it has had records and given no message.
    empty_since: Option<Instant>,
}

impl Lane {
    async fn fetch(&self, most: usize, limit: Duration) -> Result<Vec<Message>> {
        let fetch = async {
            let batch = self.consumer.fetch().max_messages(most).messages().await.map_err(nats_failed)?;
            batch.try_collect::<Vec<_>>().await.map_err(nats_failed)
        };
        timeout(limit, fetch).await.map_err(nats_failed)?
    }

    /// If the lane has been empty for long, and no host holds a message of it, then its records have lost theirs.
    async fn offer_lost_tasks(&mut self, fleet: &Fleet, store: &Store, name: &str) -> Result<()> {
        let empty_since = *self.empty_since.get_or_insert_with(Instant::now);
        if empty_since.elapsed() <= fleet.patience() {
            return Ok(());
        }
        self.empty_since = None;
        let state = self.consumer.info().await.map_err(nats_failed)?;
        if state.num_pending > 0 || state.num_ack_pending > 0 {
            return Ok(());
        }
        for id in waiting_in_lane(fleet, name) {
            store.offer(name, &id).await?;
        }
        Ok(())
    }
}

fn waiting_in_lane(fleet: &Fleet, name: &str) -> Vec<SessionId> {
    let records = fleet.records.borrow();
    let in_lane = records.unclaimed().filter(|record| record.lane() == Some(name));
    in_lane.map(|record| record.session.id.clone()).collect()
}

async fn deliver(fleet: &Fleet, store: &Store, message: Message) {
    let offer = match String::from_utf8_lossy(&message.payload).parse() {
        Ok(id) => fleet.take_task(store, &id).await.unwrap_or_else(|error| {
            tracing::debug!(session = %id, %error, "cannot take a task for now");
            Offer::StillOpen
        }),
        Err(_) => Offer::Settled,
    };
    let acknowledgement = match offer {
        Offer::Settled => AckKind::Ack,
        Offer::StillOpen => AckKind::Nak(Some(fleet.beat)),
    };
    if let Err(error) = message.ack_with(acknowledgement).await {
        tracing::debug!(%error, "a message of the queue will come again");
    }
}
