//! Pushes a page to its browser again whenever it has changed.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{State, WebSocketUpgrade};
use axum::http::Uri;
use axum::response::Response;
use futures_util::FutureExt;
use lemon_omp_actors::Handle;

use super::Web;
use super::login::Visitor;
use super::pages::{self, Page};
use lemon_omp_http::Peer;

/// The least time between two pushes.
const PAUSE: Duration = Duration::from_millis(150);
/// Clocks and samples move with no event.
const TICK: Duration = Duration::from_secs(5);
const MAX_ADDRESS_BYTES: usize = 32 << 10;

pub async fn follow(
    State(web): State<Arc<Web>>,
    Extension(peer): Extension<Peer>,
    Visitor { handle, .. }: Visitor,
    upgrade: WebSocketUpgrade,
) -> Response {
    let mut closing = web.closing.subscribe();
    let upgrade =
        upgrade.max_message_size(MAX_ADDRESS_BYTES).max_frame_size(MAX_ADDRESS_BYTES).read_buffer_size(4 << 10);
    upgrade.on_upgrade(async move |socket| {
        tokio::select! {
            _ = push(socket, &handle) => {}
            () = handle.revoked() => {}
            _ = closing.changed() => {}
        }
        drop(peer);
    })
}

/// The browser's one message is the address of its page.
async fn push(mut socket: WebSocket, omp: &Handle) -> Option<()> {
    let address: Uri = socket.recv().await?.ok()?.to_text().ok()?.parse().ok()?;
    let mut events = omp.events();
    let (mut page, mut shown) = (Page::open(omp, &address).await.ok()?, String::new());
    loop {
        let content = match page.is_live() {
            true => Some(page.content().await.unwrap_or_else(|error| pages::trouble(&error))),
            false => None,
        };
        let update = page.update(content).into_string();
        if update != shown {
            socket.send(Message::text(&update)).await.ok()?;
            shown = update;
        }
        tokio::time::sleep(PAUSE).await;
        tokio::select! {
            event = events.next() => page.board.hear(event),
            () = tokio::time::sleep(TICK) => {}
            message = socket.recv() => drop(message?.ok()?),
        }
        while let Some(event) = events.next().now_or_never() {
            page.board.hear(event);
        }
    }
}
