//! One client of the control plane: the handshake, its concurrent requests, and its events.
//!
//! Nothing is queued for a client that does not read. Its requests stop being taken, and its events skip ahead.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use lemon_omp_actors::{Events, Handle};
use lemon_omp_protocol::api::wire::{CONNECT, Connect, RequestFrame, ServerFrame, WEB_LINK};
use lemon_omp_protocol::api::{Class, Code, Error, Published, Result, parse_params};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::gate::Gate;
use lemon_omp_transport::Transport;
use lemon_omp_web::Web;

const MAX_IN_FLIGHT: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

pub async fn serve(mut transport: impl Transport, gate: Gate, mut closing: watch::Receiver<bool>) {
    let Ok(Ok((handle, events))) = tokio::time::timeout(HANDSHAKE_TIMEOUT, greet(&mut transport, &gate)).await else {
        return;
    };
    tokio::select! {
        biased;
        () = handle.revoked() => {}
        _ = converse(&mut transport, &gate, &handle, events, &mut closing) => {}
    }
}

/// Answers a client's first frame with an error, and takes no more.
pub async fn refuse(mut transport: impl Transport, error: Error) {
    if let Ok(Some(frame)) = tokio::time::timeout(Duration::from_secs(1), transport.receive()).await {
        let reply = match frame.and_then(|frame| RequestFrame::parse(&frame)) {
            Ok(request) => ServerFrame::reply(request.id, Err(error)),
            Err(_) => ServerFrame::refusal(error),
        };
        let _ = send(&mut transport, &reply).await;
    }
}

async fn send(transport: &mut impl Transport, frame: &impl Serialize) -> io::Result<()> {
    transport.send(serde_json::to_string(frame)?).await
}

async fn greet(transport: &mut impl Transport, gate: &Gate) -> io::Result<(Handle, Option<Events>)> {
    loop {
        let frame = transport.receive().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        let refusal = match frame.and_then(|frame| RequestFrame::parse(&frame)) {
            Err(error) => ServerFrame::refusal(error),
            Ok(request) if request.method != CONNECT => ServerFrame::reply(
                request.id,
                Err(Class::HandshakeRequired.error("the first request must be `connect`")),
            ),
            Ok(request) => match admit(gate, &request).await {
                Err(error) => ServerFrame::reply(request.id, Err(error)),
                Ok((connect, handle)) => {
                    let events = connect.events.unwrap_or(true).then(|| handle.events());
                    let (host, number) = (
                        nix::unistd::gethostname().unwrap_or_default(),
                        CONNECTIONS.fetch_add(1, Ordering::Relaxed) + 1,
                    );
                    let hello =
                        serde_json::to_string(&connect.hello(handle.scopes(), &host.to_string_lossy(), number))?;
                    return transport.send(hello).await.map(|()| (handle, events));
                }
            },
        };
        send(transport, &refusal).await?;
    }
}

async fn admit(gate: &Gate, request: &RequestFrame) -> Result<(Connect, Handle)> {
    let mut connect: Connect = parse_params(request.params())?;
    connect.owner = connect.owner.or(request.owner.clone());
    gate.admit(&connect).await.map(|handle| (connect, handle))
}

async fn converse(
    transport: &mut impl Transport,
    gate: &Gate,
    handle: &Handle,
    mut events: Option<Events>,
    closing: &mut watch::Receiver<bool>,
) -> io::Result<()> {
    let (mut requests, mut events_sent, mut has_unsent) = (JoinSet::new(), 0, false);
    loop {
        // Events first: a client that is busy with requests must still hear of an approval.
        let frame = tokio::select! {
            biased;
            event = next_event(&mut events) => {
                events_sent += 1;
                ServerFrame::event(events_sent, &event)
            }
            Some(Ok(reply)) = requests.join_next() => reply,
            received = transport.receive() => match received.map(|frame| RequestFrame::parse(&frame?)) {
                None => break,
                Some(Err(error)) => ServerFrame::refusal(error),
                Some(Ok(request)) if request.method == CONNECT => {
                    ServerFrame::reply(request.id, Err(Class::AlreadyConnected.error("this connection has had its handshake")))
                }
                Some(Ok(request)) if requests.len() >= MAX_IN_FLIGHT => {
                    let busy = format!("{MAX_IN_FLIGHT} requests are in flight on this connection; this one was not run");
                    ServerFrame::reply(request.id, Err(Code::Unavailable.error(busy)))
                }
                Some(Ok(request)) => {
                    // Most are done at once, and need no task.
                    let mut answering = Box::pin(answer(gate.web.clone(), handle.clone(), request));
                    let Some(reply) = (&mut answering).now_or_never() else {
                        requests.spawn(answering);
                        continue;
                    };
                    reply
                }
            },
            _ = closing.changed() => break,
            // Last, so that all that is ready goes out in one write.
            () = std::future::ready(()), if has_unsent => {
                has_unsent = false;
                transport.flush().await?;
                continue;
            }
        };
        has_unsent = true;
        transport.queue(serde_json::to_string(&frame)?).await?;
    }
    transport.flush().await?;
    // A client that has only finished writing, like `nc`, still gets its answers.
    while let Some(Ok(reply)) =
        tokio::select! { biased; reply = requests.join_next() => reply, () = transport.abandoned() => None }
    {
        send(transport, &reply).await?;
    }
    Ok(())
}

async fn next_event(events: &mut Option<Events>) -> Arc<Published> {
    match events {
        Some(events) => events.next_published().await,
        None => std::future::pending().await,
    }
}

async fn answer(web: Arc<Web>, handle: Handle, request: RequestFrame) -> ServerFrame {
    let result = async {
        let handle = request.owner.as_ref().map_or(Ok(handle.clone()), |owner| handle.for_owner(owner))?;
        call(&web, &handle, &request.method, request.params()).await
    };
    let result = result.await;
    ServerFrame::reply(request.id, result)
}

/// A panic costs only this request.
pub async fn call(web: &Arc<Web>, handle: &Handle, method: &str, params: &RawValue) -> Result<Box<RawValue>> {
    if method == WEB_LINK {
        return to_raw_value(&web.link(handle)?).map_err(super::failure);
    }
    let called = std::panic::AssertUnwindSafe(handle.call_json(method, params)).catch_unwind().await;
    called.unwrap_or_else(|_| Err(Error::request_crashed()))
}
