//! What the fleet keeps in JetStream: one key-value bucket, and one work queue.
//!
//! | key | holds |
//! |---|---|
//! | `hosts.NAME.state` | the host's announcement |
//! | `sessions.ID.state` | the record of a session that has not ended; changing its host is the claim |
//! | `sessions.ID.N` | a queued task, in pieces |
//! | `keys.DIGEST` | the host that keeps an idempotency key |
//! | `fleet.format.state` | 1, the version of this layout |

use std::time::Duration;

use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Context, kv};
use futures_util::future::try_join_all;
use lemon_omp_protocol::api::{Result, SessionId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{parcel, unavailable};

const BUCKET: &str = "lemon_omp";
const QUEUE: &str = "lemon_omp_tasks";
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
pub const STATES: &str = "*.*.state";

pub struct Store {
    nats: async_nats::Client,
    pub jetstream: Context,
    pub bucket: kv::Store,
    pub queue: Stream,
}

pub fn host_key(name: &str) -> String {
    format!("hosts.{}.state", name.replace('.', "="))
}

pub fn session_key(id: &SessionId) -> String {
    format!("sessions.{id}.state")
}

pub fn lane_subject(lane: &str) -> String {
    format!("lemon.tasks.{lane}")
}

pub fn encode(value: &impl Serialize) -> Result<axum::body::Bytes> {
    serde_json::to_vec(value).map(Into::into).map_err(unavailable)
}

impl Store {
    /// Streams that exist are used as they are.
    pub async fn open(nats: &async_nats::Client, timeout: Duration) -> Result<Self> {
        let mut jetstream = jetstream::new(nats.clone());
        jetstream.set_timeout(timeout);
        let server = nats.server_info();
        let failed =
            |error| unavailable(error).hint("JetStream must be on; a cluster needs three servers that have it");
        let shared = Config {
            num_replicas: if server.cluster.is_some() { 3 } else { 1 },
            max_age: MAX_AGE,
            ..Config::default()
        };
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
        jetstream.get_or_create_stream(bucket).await.map_err(failed)?;
        let queue = jetstream.get_or_create_stream(queue).await.map_err(failed)?;
        Ok(Self {
            nats: nats.clone(),
            bucket: jetstream.get_key_value(BUCKET).await.map_err(unavailable)?,
            jetstream,
            queue,
        })
    }

    /// With its revision.
    pub async fn get<T: DeserializeOwned>(&self, key: String) -> Result<Option<(T, u64)>> {
        let entry =
            self.bucket.entry(key).await.map_err(unavailable)?.filter(|entry| entry.operation == kv::Operation::Put);
        entry.map(|entry| Ok((serde_json::from_slice(&entry.value).map_err(unavailable)?, entry.revision))).transpose()
    }

    pub async fn put(&self, key: String, value: &impl Serialize) -> Result<u64> {
        self.bucket.put(key, encode(value)?).await.map_err(unavailable)
    }

    /// Returns the number of pieces.
    pub async fn put_task(&self, id: &SessionId, task: &impl Serialize) -> Result<usize> {
        // A read comes back in base64.
        let (bytes, size) = (encode(task)?, parcel::part_bytes(&self.nats) / 2);
        let put =
            |(number, piece): (usize, &[u8])| self.bucket.put(format!("sessions.{id}.{number}"), piece.to_vec().into());
        Ok(try_join_all(bytes.chunks(size).enumerate().map(put)).await.map_err(unavailable)?.len())
    }

    /// `None` if a piece is gone.
    pub async fn get_task(&self, id: &SessionId, pieces: usize) -> Result<Option<Vec<u8>>> {
        let pieces = try_join_all((0..pieces).map(|number| self.bucket.get(format!("sessions.{id}.{number}"))));
        Ok(pieces.await.map_err(unavailable)?.into_iter().collect::<Option<Vec<_>>>().map(|pieces| pieces.concat()))
    }

    /// Also removes the mark that a deletion leaves, which every host would otherwise load.
    pub async fn forget(&self, id: &SessionId) -> Result<()> {
        self.bucket.stream.purge().filter(format!("$KV.{BUCKET}.sessions.{id}.*")).await.map(drop).map_err(unavailable)
    }

    pub async fn offer(&self, lane: &str, id: &SessionId) -> Result<()> {
        let message = jetstream::message::PublishMessage::build().message_id(&**id).payload(id.to_string().into());
        self.jetstream
            .send_publish(lane_subject(lane), message)
            .await
            .map_err(unavailable)?
            .await
            .map(drop)
            .map_err(unavailable)
    }
}
