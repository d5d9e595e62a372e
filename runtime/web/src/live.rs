//! A page's connection, over which it gets its content and then each part that has changed.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use futures_util::FutureExt;
use lemon_omp_actors::Handle;
use lemon_omp_http::Peer;
use lemon_omp_present::board::Backlog;
use lemon_omp_protocol::api::{Class, Error, Result, SessionId, failure};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep_until, timeout};

use crate::Web;
use crate::pages::{Page, Update};

/// The least time between two renderings.
const PAUSE: Duration = Duration::from_millis(150);
/// Clocks move with no event, and so do new tasks that wait for others. The page also takes silence as a lost daemon.
const TICK: Duration = Duration::from_secs(4);
const HELLO_PATIENCE: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 32 << 10;
const MAX_WAITING_REQUESTS: usize = 1024;

/// The browser's first message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hello {
    token: String,
    address: String,
    /// From an earlier connection.
    #[serde(default)]
    has_content: bool,
}

/// Each later one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    /// The same page again, with this address's query.
    Refresh(String),
    /// An entry of a log that was shown abridged.
    Whole { session: SessionId, seq: u64 },
}

pub async fn follow(
    State(web): State<Arc<Web>>,
    Extension(peer): Extension<Peer>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let mut closing = web.closing.subscribe();
    let upgrade =
        upgrade.max_message_size(MAX_REQUEST_BYTES).max_frame_size(MAX_REQUEST_BYTES).read_buffer_size(4 << 10);
    upgrade.on_upgrade(async move |socket| {
        tokio::select! {
            served = serve(&web, socket) => if let Err(error) = served {
                // The page connects again by itself.
                tracing::debug!(%error, "a page's live connection failed");
            },
            _ = closing.changed() => {}
        }
        drop(peer);
    })
}

async fn serve(web: &Web, mut socket: WebSocket) -> Result<()> {
    let Some(Ok(first)) = timeout(HELLO_PATIENCE, socket.recv()).await.map_err(failure)? else { return Ok(()) };
    let hello: Hello = serde_json::from_slice(&first.into_data()).map_err(failure)?;
    let omp = match web.visitor(&hello.token).await {
        Err(error) if error.class == Class::Unauthorized => return send(&mut socket, &Update::last(&error)).await,
        visitor => visitor?,
    };
    let page = match Page::open(omp.clone(), &hello.address, hello.has_content) {
        Ok(page) => page,
        Err(error) => return send(&mut socket, &Update::last(&error)).await,
    };
    let (requests, requested) = mpsc::channel(MAX_WAITING_REQUESTS);
    let (updates, updated) = mpsc::channel(1);
    let served = tokio::select! {
        relayed = relay(&mut socket, requests, updated) => relayed,
        rendered = keep_current(page, &omp, requested, updates) => rendered,
        () = omp.revoked() => Ok(()),
    };
    match served {
        Err(error) if error.class == Class::Forbidden => send(&mut socket, &Update::last(&error)).await,
        served => served,
    }
}

async fn send(socket: &mut WebSocket, update: &Update) -> Result<()> {
    socket.send(Message::text(serde_json::to_string(update).map_err(failure)?)).await.map_err(failure)
}

/// Until the browser leaves. It gives a sign of life also while a rendering waits for git or for another host.
async fn relay(
    socket: &mut WebSocket,
    requests: mpsc::Sender<Request>,
    mut updates: mpsc::Receiver<Update>,
) -> Result<()> {
    let mut ticks = interval(TICK);
    loop {
        tokio::select! {
            Some(update) = updates.recv() => send(socket, &update).await?,
            _ = ticks.tick() => send(socket, &Update::default()).await?,
            message = socket.recv() => match message {
                Some(Ok(Message::Text(text))) => {
                    let request = serde_json::from_str(&text).map_err(failure)?;
                    requests.try_send(request).map_err(failure)?;
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return Ok(()),
            },
        }
    }
}

async fn keep_current(
    mut page: Page,
    omp: &Handle,
    mut requests: mpsc::Receiver<Request>,
    updates: mpsc::Sender<Update>,
) -> Result<()> {
    let send = async |update: Update| updates.send(update).await.map_err(|_| Error::request_crashed());
    let mut events = omp.events();
    page.load_sessions().await?;
    loop {
        page.set_backlog(Backlog::load(omp).await?);
        let mut tasks_changed = page.board.watch_tasks().changed(omp).boxed().fuse();
        let tick = Instant::now() + TICK;
        let mut is_outdated = false;
        while !is_outdated {
            if let Some(update) = page.render().await? {
                send(update).await?;
            }
            let rested = Instant::now() + PAUSE;
            let mut due = tick;
            loop {
                tokio::select! {
                    () = sleep_until(due) => break,
                    update = page.next_of_diff() => send(update).await?,
                    event = events.next() => {
                        let is_shown = page.shows(&event);
                        is_outdated |= page.board.apply(event);
                        if !is_shown && !is_outdated {
                            continue;
                        }
                    }
                    () = &mut tasks_changed => is_outdated = true,
                    Some(request) = requests.recv() => match request {
                        Request::Whole { session, seq } => send(page.whole_entry(&session, seq).await?).await?,
                        Request::Refresh(address) => {
                            page.refresh(&address)?;
                            is_outdated = true;
                        }
                    },
                }
                due = rested;
            }
            is_outdated |= Instant::now() >= tick;
        }
    }
}
