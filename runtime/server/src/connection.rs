//! One client of the control plane: the handshake, its concurrent requests, and its events.
//!
//! Nothing is queued for a client that does not read. Its requests stop being taken, and its events skip ahead.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use lemon_omp_actors::{Events, Handle};
use lemon_omp_protocol::api::wire::{CONNECT, Connect, RequestFrame, ServerFrame};
use lemon_omp_protocol::api::{Class, Code, Error, Published, Result, parse_params};
use lemon_omp_transport::Transport;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::auth::Arrival;
use crate::control_plane::ControlPlane;

const MAX_IN_FLIGHT: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For the first frame of a client that will be refused.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

pub async fn serve(
    mut transport: impl Transport,
    control_plane: ControlPlane,
    arrival: Arrival,
    closing: watch::Receiver<bool>,
) {
    let served = async {
        let handshake = handshake(&mut transport, &control_plane, arrival);
        let (handle, events) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await??;
        let connection = ClientConnection { control_plane, handle: handle.clone(), requests: JoinSet::new() };
        tokio::select! {
            biased;
            () = handle.revoked() => Ok(()),
            served = connection.serve(&mut transport, events, closing) => served,
        }
    };
    log_failure(served.await);
}

/// Answers a client's first frame with an error, and takes no more.
pub async fn refuse(mut transport: impl Transport, error: Error) {
    let Ok(Some(frame)) = tokio::time::timeout(REFUSAL_TIMEOUT, transport.receive()).await else { return };
    let reply = match parse(frame) {
        Ok(request) => ServerFrame::reply(request.id, Err(error)),
        Err(_) => ServerFrame::refusal(error),
    };
    log_failure(send(&mut transport, &reply).await);
}

/// A client may leave at any time, so this stays out of the usual log.
fn log_failure(served: io::Result<()>) {
    if let Err(error) = served {
        tracing::debug!(%error, "a client's connection failed");
    }
}

fn parse(frame: Result<Vec<u8>>) -> Result<RequestFrame> {
    RequestFrame::parse(&frame?)
}

async fn send(transport: &mut impl Transport, frame: &impl Serialize) -> io::Result<()> {
    transport.send(serde_json::to_string(frame)?).await
}

/// Refuses each frame until one is a `connect` that is admitted.
async fn handshake(
    transport: &mut impl Transport,
    control_plane: &ControlPlane,
    arrival: Arrival,
) -> io::Result<(Handle, Option<Events>)> {
    loop {
        let frame = transport.receive().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        let refusal = match parse(frame) {
            Err(error) => ServerFrame::refusal(error),
            Ok(request) => match admit(control_plane, &request, arrival).await {
                Err(error) => ServerFrame::reply(request.id, Err(error)),
                Ok((connect, handle)) => {
                    // Before the greeting, so that the client misses nothing that happens after it.
                    let events = events_for(&connect, &handle);
                    transport.send(greeting(&connect, &handle)?).await?;
                    return Ok((handle, events));
                }
            },
        };
        send(transport, &refusal).await?;
    }
}

async fn admit(control_plane: &ControlPlane, request: &RequestFrame, arrival: Arrival) -> Result<(Connect, Handle)> {
    if request.method != CONNECT {
        return Err(Class::HandshakeRequired.error("the first request must be `connect`"));
    }
    let mut connect: Connect = parse_params(request.params())?;
    connect.owner = connect.owner.or(request.owner.clone());
    let handle = control_plane.admit(&connect, arrival).await?;
    Ok((connect, handle))
}

fn events_for(connect: &Connect, handle: &Handle) -> Option<Events> {
    if connect.events == Some(false) {
        return None;
    }
    let mut events = handle.events();
    if let Some(resumption) = &connect.resume {
        events.catch_up_from(resumption.since);
    }
    Some(events)
}

fn greeting(connect: &Connect, handle: &Handle) -> serde_json::Result<String> {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let number = CONNECTIONS.fetch_add(1, Ordering::Relaxed) + 1;
    serde_json::to_string(&connect.hello(handle.scopes(), &host.to_string_lossy(), number))
}

/// A client after its handshake.
struct ClientConnection {
    control_plane: ControlPlane,
    handle: Handle,
    requests: JoinSet<ServerFrame>,
}

impl ClientConnection {
    async fn serve(
        mut self,
        transport: &mut impl Transport,
        mut events: Option<Events>,
        mut closing: watch::Receiver<bool>,
    ) -> io::Result<()> {
        let mut events_sent = 0;
        let mut has_unsent = false;
        let mut is_restarting = false;
        loop {
            // Events first: a client that is busy with requests must still hear of an approval.
            let frame = tokio::select! {
                biased;
                event = next_event(&mut events) => {
                    events_sent += 1;
                    ServerFrame::event(events_sent, &event)
                }
                Some(Ok(reply)) = self.requests.join_next() => reply,
                received = transport.receive() => {
                    let Some(frame) = received else { break };
                    let Some(reply) = self.begin(frame) else { continue };
                    reply
                }
                () = until_closing(&mut closing), if !is_restarting => {
                    let Some(resumption) = self.handle.resumption() else { break };
                    // The client hangs up, so that a request which crosses this frame still gets its refusal.
                    is_restarting = true;
                    events_sent += 1;
                    ServerFrame::restarting(events_sent, &resumption)
                }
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
        self.send_last_replies(transport).await
    }

    /// Returns the reply, unless the request has to go on in a task.
    fn begin(&mut self, frame: Result<Vec<u8>>) -> Option<ServerFrame> {
        let request = match parse(frame) {
            Ok(request) => request,
            Err(error) => return Some(ServerFrame::refusal(error)),
        };
        if let Err(error) = self.check_may_run(&request) {
            return Some(ServerFrame::reply(request.id, Err(error)));
        }
        // Most are done at once, and need no task.
        let mut answering = Box::pin(answer(self.control_plane.clone(), self.handle.clone(), request));
        let reply = (&mut answering).now_or_never();
        if reply.is_none() {
            self.requests.spawn(answering);
        }
        reply
    }

    fn check_may_run(&self, request: &RequestFrame) -> Result<()> {
        if request.method == CONNECT {
            return Err(Class::AlreadyConnected.error("this connection has had its handshake"));
        }
        if self.requests.len() >= MAX_IN_FLIGHT {
            let busy = format!("{MAX_IN_FLIGHT} requests are in flight on this connection; this one was not run");
            return Err(Code::Unavailable.error(busy));
        }
        Ok(())
    }

    /// A client that has only finished writing, like `nc`, still gets its answers.
    async fn send_last_replies(&mut self, transport: &mut impl Transport) -> io::Result<()> {
        loop {
            let next = tokio::select! {
                biased;
                next = self.requests.join_next() => next,
                () = transport.abandoned() => None,
            };
            let Some(Ok(reply)) = next else { return Ok(()) };
            send(transport, &reply).await?;
        }
    }
}

async fn until_closing(closing: &mut watch::Receiver<bool>) {
    // It fails only once the daemon is gone, which is as good.
    let _ = closing.wait_for(|is_closing| *is_closing).await;
}

async fn next_event(events: &mut Option<Events>) -> Arc<Published> {
    match events {
        Some(events) => events.next_published().await,
        None => std::future::pending().await,
    }
}

async fn answer(control_plane: ControlPlane, handle: Handle, request: RequestFrame) -> ServerFrame {
    let result = call_as_owner(&control_plane, handle, &request).await;
    ServerFrame::reply(request.id, result)
}

async fn call_as_owner(
    control_plane: &ControlPlane,
    mut handle: Handle,
    request: &RequestFrame,
) -> Result<Box<RawValue>> {
    if let Some(owner) = &request.owner {
        handle = handle.for_owner(owner)?;
    }
    control_plane.call(&handle, &request.method, request.params()).await
}
