//! This host's copy of the bucket. Loading it is what it means to join.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::jetstream::kv::{self, Entry};
use futures_util::StreamExt;
use futures_util::stream::ReadyChunks;
use lemon_omp_protocol::api::{Result, SessionId};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, Interval};

use crate::errors::{nats_failed, not_connected};
use crate::records::Records;
use crate::requests;
use crate::state::Fleet;
use crate::store::{StateKey, Store};
use crate::sync::lock;

const ENTRIES_AT_ONCE: usize = 256;
/// Until then the mark of a deletion stays, for the hosts that are a little behind.
const BEATS_BEFORE_PURGE: u32 = 30;

/// The duty that joins, and then follows the bucket until the connection is a new one.
pub async fn follow(fleet: Arc<Fleet>) -> Result<()> {
    let outcome = load_and_follow(&fleet).await;
    if let Err(error) = &outcome
        && !fleet.has_joined()
    {
        fleet.joined.send_modify(|joined| *joined = Err(error.clone()));
    }
    outcome
}

async fn load_and_follow(fleet: &Fleet) -> Result<()> {
    if !fleet.is_connected() {
        return Err(not_connected());
    }
    if !fleet.has_joined() {
        requests::check_name_is_free(&fleet.nats, &fleet.name, fleet.beat).await?;
    }
    let connection = fleet.connection_number();
    let store = Store::open(&fleet.nats, fleet.beat * 2).await?;
    let watch = store.watch_states().await?.ready_chunks(ENTRIES_AT_ONCE);
    let mut changes = Changes { fleet, watch, connection, clock: tokio::time::interval(fleet.beat) };

    // Loaded aside, so that nobody sees half of the records.
    let mut loaded = Records::default();
    loop {
        let Some(entries) = changes.next().await? else { return Ok(()) };
        apply(fleet, &mut loaded, &entries);
        if entries.iter().any(|entry| entry.seen_current) {
            break;
        }
    }
    fleet.records.send_replace(loaded);
    fleet.joined.send_modify(|joined| *joined = Ok(Arc::new(store)));

    while let Some(entries) = changes.next().await? {
        fleet.records.send_modify(|records| apply(fleet, records, &entries));
    }
    Ok(())
}

/// The entries of the bucket, as far as one connection brings them.
struct Changes<'a> {
    fleet: &'a Fleet,
    watch: ReadyChunks<kv::Watch>,
    connection: u64,
    clock: Interval,
}

impl Changes<'_> {
    /// `None` once the connection is a new one.
    async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        loop {
            tokio::select! {
                entries = self.watch.next() => {
                    let entries = entries.ok_or_else(|| nats_failed("the watch has ended"))?;
                    let entries: Result<Vec<_>, _> = entries.into_iter().collect();
                    return entries.map(Some).map_err(nats_failed);
                }
                _ = self.clock.tick() => {
                    if self.fleet.connection_number() != self.connection {
                        return Ok(None);
                    }
                }
            }
        }
    }
}

fn apply(fleet: &Fleet, records: &mut Records, entries: &[Entry]) {
    for entry in entries {
        records.revision = entry.revision;
        if let Err(error) = apply_entry(fleet, records, entry) {
            tracing::error!(key = entry.key, %error, "a record of the fleet cannot be read");
        }
    }
}

fn apply_entry(fleet: &Fleet, records: &mut Records, entry: &Entry) -> serde_json::Result<()> {
    match StateKey::parse(&entry.key) {
        Some(StateKey::Session(id)) => match value_of(entry)? {
            Some(record) => records.insert(id, record),
            None => {
                let host = records.remove(&id);
                // Each host purges its own, and any host those that it does not know to be another's.
                if host.is_none_or(|host| host == fleet.name) {
                    fleet.tombstones.add((id, entry.revision));
                }
            }
        },
        Some(StateKey::Host(name)) => match value_of(entry)? {
            Some(announcement) => fleet.roster.add_stored(announcement),
            None => fleet.roster.remove(&name),
        },
        None => {}
    }
    Ok(())
}

/// `None` for a deletion.
fn value_of<T: DeserializeOwned>(entry: &Entry) -> serde_json::Result<Option<T>> {
    match entry.operation {
        kv::Operation::Put => serde_json::from_slice(&entry.value),
        kv::Operation::Delete | kv::Operation::Purge => Ok(None),
    }
}

/// The deleted records whose keys this host is to purge.
#[derive(Default)]
pub struct Tombstones(Mutex<HashMap<Deletion, Instant>>);

/// A session, and the revision that deleted its record. It may have been queued again since, and have a new one.
type Deletion = (SessionId, u64);

impl Tombstones {
    fn add(&self, deletion: Deletion) {
        lock(&self.0).entry(deletion).or_insert_with(Instant::now);
    }

    fn older_than(&self, age: Duration) -> Vec<Deletion> {
        lock(&self.0).iter().filter(|(_, seen)| seen.elapsed() > age).map(|(deletion, _)| deletion.clone()).collect()
    }

    fn remove(&self, deletion: &Deletion) {
        lock(&self.0).remove(deletion);
    }
}

/// The duty that removes what ended sessions leave in the bucket.
pub async fn purge_tombstones(fleet: Arc<Fleet>) -> Result<()> {
    loop {
        tokio::time::sleep(fleet.patience()).await;
        for (id, revision) in fleet.tombstones.older_than(fleet.beat * BEATS_BEFORE_PURGE) {
            fleet.store()?.purge_session(&id, revision).await?;
            fleet.tombstones.remove(&(id, revision));
        }
    }
}
