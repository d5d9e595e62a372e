//! What the fleet keeps in JetStream: one key-value bucket, and one work queue.
//!
//! | key | holds |
//! |---|---|
//! | `hosts.NAME.state` | the host's announcement |
//! | `sessions.ID.state` | the record of a session that has not ended; changing its host is the claim |
//! | `sessions.ID.N` | a queued task's caller and parameters, in pieces |
//! | `keys.DIGEST` | the host that keeps an idempotency key |
//! | `fleet.format.state` | 1, the version of this layout |

use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Context, kv};
use futures_util::future::try_join_all;
use lemon_omp_protocol::api::{Result, SessionId, Slug};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::chunks::{self, encode};
use crate::errors::nats_failed;
use crate::records::Record;
use crate::roster::Announcement;

const BUCKET: &str = "lemon_omp";
const QUEUE: &str = "lemon_omp_tasks";
const FORMAT: u32 = 1;
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// NATS removes the consumer of a lane that nobody has pulled from for so long.
pub const LANE_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Store {
    nats: async_nats::Client,
    jetstream: Context,
    bucket: kv::Store,
    queue: Stream,
}

pub struct Versioned<T> {
    pub value: T,
    pub revision: u64,
}

/// A key that every host mirrors.
pub enum StateKey {
    Host(Slug),
    Session(SessionId),
}

impl StateKey {
    pub fn parse(key: &str) -> Option<Self> {
        match key.strip_suffix(".state")?.split_once('.')? {
            ("hosts", name) => name.replace('=', ".").parse().ok().map(Self::Host),
            ("sessions", id) => id.parse().ok().map(Self::Session),
            _ => None,
        }
    }
}

/// A dot would divide the key.
fn host_key(name: &str) -> String {
    format!("hosts.{}.state", name.replace('.', "="))
}

fn record_key(id: &SessionId) -> String {
    format!("sessions.{id}.state")
}

fn piece_key(id: &SessionId, number: usize) -> String {
    format!("sessions.{id}.{number}")
}

fn lane_subject(lane: &str) -> String {
    format!("lemon.tasks.{lane}")
}

impl Store {
    /// Streams that exist are used as they are.
    pub async fn open(nats: &async_nats::Client, timeout: Duration) -> Result<Self> {
        let mut jetstream = jetstream::new(nats.clone());
        jetstream.set_timeout(timeout);
        let is_cluster = nats.server_info().cluster.is_some();
        let shared = Config { num_replicas: if is_cluster { 3 } else { 1 }, max_age: MAX_AGE, ..Config::default() };
        // Made as a stream, because the library's buckets let any replica answer a read, with an old value.
        let bucket = Config {
            name: format!("KV_{BUCKET}"),
            subjects: vec![format!("$KV.{BUCKET}.>")],
            max_messages_per_subject: 1,
            allow_rollup: true,
            deny_delete: true,
            discard: DiscardPolicy::New,
            ..shared.clone()
        };
        let queue = Config {
            name: QUEUE.to_owned(),
            subjects: vec![lane_subject("*")],
            retention: RetentionPolicy::WorkQueue,
            duplicate_window: timeout * 2,
            ..shared
        };
        let no_stream =
            |error| nats_failed(error).hint("JetStream must be on; a cluster needs three servers that have it");
        jetstream.get_or_create_stream(bucket).await.map_err(no_stream)?;
        let queue = jetstream.get_or_create_stream(queue).await.map_err(no_stream)?;
        let bucket = jetstream.get_key_value(BUCKET).await.map_err(nats_failed)?;
        Ok(Self { nats: nats.clone(), jetstream, bucket, queue })
    }

    /// Every [`StateKey`] as it is now, and then each change.
    pub async fn watch_states(&self) -> Result<kv::Watch> {
        // A watch of nothing would never say that it has caught up.
        self.put("fleet.format.state", &FORMAT).await?;
        self.bucket.watch_with_history("*.*.state").await.map_err(nats_failed)
    }

    pub async fn put_announcement(&self, mut announcement: Announcement) -> Result<()> {
        if encode(&announcement)?.len() > self.max_value_bytes() {
            announcement.spent = announcement.spent.without_owners();
        }
        self.put(&host_key(&announcement.name), &announcement).await?;
        Ok(())
    }

    pub async fn record(&self, id: &SessionId) -> Result<Option<Versioned<Record>>> {
        self.get(record_key(id)).await
    }

    pub async fn unclaimed_record(&self, id: &SessionId) -> Result<Option<Versioned<Record>>> {
        Ok(self.record(id).await?.filter(|stored| !stored.value.is_claimed()))
    }

    /// Returns its revision.
    pub async fn put_record(&self, record: &Record) -> Result<u64> {
        self.put(&record_key(&record.session.id), record).await
    }

    /// Fails unless the stored record has this revision.
    pub async fn replace_record(&self, record: &Record, revision: u64) -> Result<()> {
        let json = encode(record)?;
        self.bucket.update(record_key(&record.session.id), json.into(), revision).await.map_err(nats_failed)?;
        Ok(())
    }

    pub async fn delete_record(&self, id: &SessionId) -> Result<()> {
        self.bucket.delete(record_key(id)).await.map_err(nats_failed)
    }

    /// Removes a task's pieces, and the mark that the deletion of its record leaves, which every host would load.
    /// What was written after the revision `through` stays.
    pub async fn purge_session(&self, id: &SessionId, through: u64) -> Result<()> {
        let keys = format!("$KV.{BUCKET}.sessions.{id}.*");
        self.bucket.stream.purge().filter(keys).sequence(through + 1).await.map_err(nats_failed)?;
        Ok(())
    }

    /// Returns the number of pieces.
    pub async fn put_task(&self, id: &SessionId, task: &impl Serialize) -> Result<usize> {
        let json = encode(task)?;
        let mut writes = Vec::new();
        for (number, piece) in json.chunks(self.max_value_bytes()).enumerate() {
            writes.push(self.bucket.put(piece_key(id, number), piece.to_vec().into()));
        }
        let revisions = try_join_all(writes).await.map_err(nats_failed)?;
        Ok(revisions.len())
    }

    /// `None` if a piece is gone.
    pub async fn task(&self, id: &SessionId, pieces: usize) -> Result<Option<Vec<u8>>> {
        let reads = (0..pieces).map(|number| self.bucket.get(piece_key(id, number)));
        let pieces: Option<Vec<_>> = try_join_all(reads).await.map_err(nats_failed)?.into_iter().collect();
        Ok(pieces.map(|pieces| pieces.concat()))
    }

    /// Gives an idempotency key to this host, unless one has it already. Returns the host that has it.
    pub async fn register_key(&self, digest: &str, host: &Slug) -> Result<Slug> {
        let key = format!("keys.{digest}");
        let created = self.bucket.create(&key, encode(host)?.into()).await;
        if let Some(holder) = self.get(key).await? {
            return Ok(holder.value);
        }
        created.map_err(nats_failed)?;
        Ok(host.clone())
    }

    /// Puts a message that points at the task into its lane.
    pub async fn offer(&self, lane: &str, id: &SessionId) -> Result<()> {
        let message = PublishMessage::build().message_id(&**id).payload(id.to_string().into());
        let acknowledgement = self.jetstream.send_publish(lane_subject(lane), message).await.map_err(nats_failed)?;
        acknowledgement.await.map_err(nats_failed)?;
        Ok(())
    }

    /// A message that is not acknowledged within `ack_wait` is delivered again.
    pub async fn lane_consumer(&self, lane: &str, ack_wait: Duration) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(lane.to_owned()),
            filter_subject: lane_subject(lane),
            ack_wait,
            max_ack_pending: -1,
            inactive_threshold: LANE_LIFETIME,
            ..pull::Config::default()
        };
        self.queue.get_or_create_consumer(lane, config).await.map_err(nats_failed)
    }

    /// A read comes back in base64, and must fit in one message too.
    fn max_value_bytes(&self) -> usize {
        chunks::max_bytes(&self.nats) / 2
    }

    async fn get<T: DeserializeOwned>(&self, key: String) -> Result<Option<Versioned<T>>> {
        let entry = self.bucket.entry(key).await.map_err(nats_failed)?;
        let Some(entry) = entry.filter(|entry| entry.operation == kv::Operation::Put) else { return Ok(None) };
        let value = serde_json::from_slice(&entry.value).map_err(nats_failed)?;
        Ok(Some(Versioned { value, revision: entry.revision }))
    }

    async fn put(&self, key: &str, value: &impl Serialize) -> Result<u64> {
        self.bucket.put(key, encode(value)?.into()).await.map_err(nats_failed)
    }
}
