//! JSON of any size over NATS: what passes the server's limit goes in numbered parts.

use std::collections::HashMap;

use async_nats::{Client, HeaderMap, Message};
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::Result;
use serde::Serialize;

use super::unavailable;

/// Holds the parcel's name, the part's number and the count of parts.
const HEADER: &str = "Lemon-Part";
const HEADER_ROOM: usize = 256;
/// A sender that is cut off in the middle leaves a beginning behind.
const MAX_UNFINISHED: usize = 256;

pub fn part_bytes(nats: &Client) -> usize {
    nats.max_payload().saturating_sub(HEADER_ROOM).max(HEADER_ROOM)
}

pub async fn send(nats: &Client, subject: &str, reply: Option<&str>, content: &impl Serialize) -> Result<()> {
    let (bytes, size) = (serde_json::to_vec(content).map_err(unavailable)?, part_bytes(nats));
    let count = bytes.len().div_ceil(size);
    let name = (count > 1).then(|| ids::named("parcel", 8)).transpose()?;
    for (number, part) in bytes.chunks(size).enumerate() {
        let (subject, part, mut headers) = (subject.to_owned(), part.to_vec().into(), HeaderMap::new());
        name.iter().for_each(|name| headers.insert(HEADER, format!("{name} {number} {count}")));
        let sent = match reply {
            Some(reply) => nats.publish_with_reply_and_headers(subject, reply.to_owned(), headers, part).await,
            None => nats.publish_with_headers(subject, headers, part).await,
        };
        sent.map_err(unavailable)?;
    }
    Ok(())
}

/// NATS keeps one sender's messages in order, but may lose some. A parcel with a gap is never delivered.
#[derive(Default)]
pub struct Assembler(HashMap<String, (usize, Vec<u8>)>);

impl Assembler {
    pub fn take(&mut self, message: &Message) -> Option<Vec<u8>> {
        let Some(header) = message.headers.as_ref().and_then(|headers| headers.get(HEADER)) else {
            return Some(message.payload.to_vec());
        };
        let mut words = header.as_str().split(' ');
        let (name, number, count) =
            (words.next()?, words.next()?.parse::<usize>().ok()?, words.next()?.parse::<usize>().ok()?);
        let (expected, mut bytes) = self.0.remove(name).unwrap_or_default();
        if number != expected {
            return None;
        }
        bytes.extend_from_slice(&message.payload);
        if number + 1 == count {
            return Some(bytes);
        }
        if self.0.len() >= MAX_UNFINISHED {
            self.0.clear();
        }
        self.0.insert(name.to_owned(), (number + 1, bytes));
        None
    }
}
