//! The server's end of a WebSocket, with its pings and its limits.

use std::io;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use futures_util::SinkExt;
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::api::{Class, Result};
use lemon_omp_transport::{Transport, too_large};
use tokio::time::{Instant, Interval, MissedTickBehavior};

const PING_INTERVAL: Duration = Duration::from_secs(25);
/// For a peer that sends nothing, and for one that takes nothing.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

pub struct ServerWebSocket {
    socket: WebSocket,
    pings: Interval,
    last_heard: Instant,
}

impl ServerWebSocket {
    pub fn new(socket: WebSocket) -> Self {
        let mut pings = tokio::time::interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { socket, pings, last_heard: Instant::now() }
    }
}

async fn with_timeout(write: impl Future<Output = Result<(), axum::Error>>) -> io::Result<()> {
    tokio::time::timeout(SILENCE_LIMIT, write).await?.map_err(io::Error::other)
}

impl Transport for ServerWebSocket {
    async fn receive(&mut self) -> Option<Result<Vec<u8>>> {
        loop {
            let message = tokio::select! {
                biased;
                message = self.socket.recv() => message?.ok()?,
                _ = self.pings.tick() => {
                    with_timeout(self.socket.send(Message::Ping(Default::default()))).await.ok()?;
                    continue;
                }
                () = tokio::time::sleep_until(self.last_heard + SILENCE_LIMIT) => return None,
            };
            self.last_heard = Instant::now();
            match message {
                Message::Text(text) if text.len() > MAX_REQUEST_BYTES => {
                    return Some(Err(too_large(MAX_REQUEST_BYTES)));
                }
                Message::Text(text) => return Some(Ok(text.as_bytes().to_vec())),
                Message::Binary(_) => return Some(Err(Class::InvalidRequest.error("frames must be text, not binary"))),
                // After a close, the next read sends ours and ends.
                Message::Ping(_) | Message::Pong(_) | Message::Close(_) => {}
            }
        }
    }

    async fn queue(&mut self, frame: String) -> io::Result<()> {
        with_timeout(self.socket.feed(Message::Text(frame.into()))).await
    }

    async fn flush(&mut self) -> io::Result<()> {
        with_timeout(self.socket.flush()).await
    }

    async fn abandoned(&mut self) {
        while self.receive().await.is_some() {}
    }
}
