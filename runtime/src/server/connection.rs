//! One client of the control plane: the handshake, its concurrent requests, and its events.
//!
//! Nothing is queued for a client that does not read. Its requests stop being taken, and its events skip ahead.

use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use lemon_omp_actors::{Events, Handle};
use lemon_omp_protocol::api::wire::{CONNECT, Connect, Request, ServerFrame};
use lemon_omp_protocol::api::{Class, Code, Result, SessionEvent, parse_params};
use serde::Serialize;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::transport::Transport;

const MAX_IN_FLIGHT: usize = 256;

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

struct Connection {
    /// Has every scope until the handshake narrows it.
    handle: Handle,
    is_connected: bool,
    events: Option<Events>,
    events_sent: u64,
    requests: JoinSet<ServerFrame>,
}

pub async fn serve(mut transport: impl Transport, handle: Handle, mut closing: watch::Receiver<bool>) {
    let mut connection =
        Connection { handle, is_connected: false, events: None, events_sent: 0, requests: JoinSet::new() };
    loop {
        let frame = tokio::select! {
            biased;
            Some(Ok(reply)) = connection.requests.join_next() => encode(&reply),
            received = transport.receive() => match received {
                Some(frame) => connection.take(frame),
                None => break,
            },
            event = next_event(&mut connection.events) => {
                connection.events_sent += 1;
                ServerFrame::event(connection.events_sent, &event).ok().as_ref().and_then(encode)
            }
            _ = closing.changed() => break,
        };
        if let Some(frame) = frame
            && transport.send(frame).await.is_err()
        {
            return;
        }
    }
    // A client that has only finished writing, like `nc`, still gets its answers.
    while let Some(Ok(reply)) =
        tokio::select! { reply = connection.requests.join_next() => reply, () = transport.abandoned() => None }
    {
        let _ = transport.send(encode(&reply).unwrap_or_default()).await;
    }
}

async fn next_event(events: &mut Option<Events>) -> SessionEvent {
    match events {
        Some(events) => events.next().await,
        None => std::future::pending().await,
    }
}

fn encode(frame: &impl Serialize) -> Option<String> {
    serde_json::to_string(frame).inspect_err(|error| tracing::error!(%error, "cannot encode a frame")).ok()
}

impl Connection {
    /// Returns the answer, if there is one at once.
    fn take(&mut self, frame: Result<Vec<u8>>) -> Option<String> {
        let request = match frame.and_then(|frame| Request::parse(&frame)) {
            Ok(request) => request,
            Err(error) => return encode(&ServerFrame::refusal(error)),
        };
        let refusal = match (request.method == CONNECT, self.is_connected) {
            (true, false) => match self.greet(&request) {
                Ok(hello) => return encode(&hello),
                Err(error) => error,
            },
            (true, true) => Class::AlreadyConnected.error("this connection has had its handshake"),
            (false, false) => Class::HandshakeRequired.error("the first request must be `connect`"),
            (false, true) if self.requests.len() >= MAX_IN_FLIGHT => Code::Unavailable
                .error(format!("{MAX_IN_FLIGHT} requests are in flight on this connection; this one was not run")),
            (false, true) => {
                self.requests.spawn(answer(self.handle.clone(), request));
                return None;
            }
        };
        encode(&ServerFrame::reply(request.id, Err(refusal)))
    }

    fn greet(&mut self, request: &Request) -> Result<impl Serialize + use<>> {
        let connect: Connect = parse_params(request.params())?;
        self.handle = self.handle.with_scopes(&connect.granted_scopes()?);
        self.events = connect.events.unwrap_or(true).then(|| self.handle.events());
        self.is_connected = true;
        let host = nix::unistd::gethostname().unwrap_or_default();
        Ok(connect.hello(
            self.handle.scopes(),
            &host.to_string_lossy(),
            CONNECTIONS.fetch_add(1, Ordering::Relaxed) + 1,
        ))
    }
}

async fn answer(handle: Handle, request: Request) -> ServerFrame {
    let call = std::panic::AssertUnwindSafe(handle.call_json(&request.method, request.params())).catch_unwind().await;
    let result = call.unwrap_or_else(|_| Err(Code::OutcomeUnknown.error("the request crashed (outcome unknown)")));
    ServerFrame::reply(request.id, result)
}
