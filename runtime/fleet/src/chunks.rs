//! JSON of any size over NATS: what passes the server's limit goes in numbered chunks.

use std::collections::HashMap;

use async_nats::{Client, HeaderMap, Message};
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::Result;
use serde::Serialize;

use crate::errors::nats_failed;

/// Holds a [`Label`]. What fits in one message has none.
const HEADER: &str = "Lemon-Part";
const HEADER_ROOM: usize = 256;
/// A sender that is cut off in the middle leaves a beginning behind.
const MAX_UNFINISHED: usize = 256;

struct Label<'a> {
    /// The same in all chunks of one whole.
    name: &'a str,
    number: usize,
    count: usize,
}

impl<'a> Label<'a> {
    fn parse(header: &'a str) -> Option<Self> {
        let mut words = header.split(' ');
        let name = words.next()?;
        let number = words.next()?.parse().ok()?;
        let count = words.next()?.parse().ok()?;
        Some(Self { name, number, count })
    }

    fn header(&self) -> String {
        format!("{} {} {}", self.name, self.number, self.count)
    }
}

pub fn max_bytes(nats: &Client) -> usize {
    nats.max_payload().saturating_sub(HEADER_ROOM).max(HEADER_ROOM)
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(nats_failed)
}

pub async fn send(nats: &Client, subject: &str, reply: Option<&str>, content: &impl Serialize) -> Result<()> {
    let bytes = encode(content)?;
    let size = max_bytes(nats);
    if bytes.len() <= size {
        return publish(nats, subject, reply, HeaderMap::new(), bytes).await;
    }
    let name = ids::named("chunks", 8)?;
    let count = bytes.len().div_ceil(size);
    for (number, chunk) in bytes.chunks(size).enumerate() {
        let mut headers = HeaderMap::new();
        headers.insert(HEADER, Label { name: &name, number, count }.header());
        publish(nats, subject, reply, headers, chunk.to_vec()).await?;
    }
    Ok(())
}

async fn publish(nats: &Client, subject: &str, reply: Option<&str>, headers: HeaderMap, bytes: Vec<u8>) -> Result<()> {
    let subject = subject.to_owned();
    let sent = match reply {
        Some(reply) => nats.publish_with_reply_and_headers(subject, reply.to_owned(), headers, bytes.into()).await,
        None => nats.publish_with_headers(subject, headers, bytes.into()).await,
    };
    sent.map_err(nats_failed)
}

/// NATS keeps one sender's messages in order, but may lose some. A whole with a gap is never delivered.
#[derive(Default)]
pub struct Assembler {
    unfinished: HashMap<String, Unfinished>,
}

#[derive(Default)]
struct Unfinished {
    chunks: usize,
    bytes: Vec<u8>,
}

impl Assembler {
    /// Returns the whole, if this message completes one.
    pub fn add(&mut self, message: &Message) -> Option<Vec<u8>> {
        let Some(header) = message.headers.as_ref().and_then(|headers| headers.get(HEADER)) else {
            return Some(message.payload.to_vec());
        };
        let label = Label::parse(header.as_str())?;
        let mut whole = self.unfinished.remove(label.name).unwrap_or_default();
        if label.number != whole.chunks {
            return None;
        }
        whole.bytes.extend_from_slice(&message.payload);
        whole.chunks += 1;
        if whole.chunks == label.count {
            return Some(whole.bytes);
        }
        if self.unfinished.len() >= MAX_UNFINISHED {
            self.unfinished.clear();
        }
        self.unfinished.insert(label.name.to_owned(), whole);
        None
    }
}
