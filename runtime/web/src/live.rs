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
use lemon_omp_http::Peer;
use lemon_omp_protocol::api::{Result, failure};

use crate::Web;
use crate::login::Visitor;
use crate::pages::{self, Page};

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
            pushed = push(socket, &handle) => if let Err(error) = pushed {
                // The page connects again by itself.
                tracing::debug!(%error, "a page's live connection failed");
            },
            () = handle.revoked() => {}
            _ = closing.changed() => {}
        }
        drop(peer);
    })
}

/// Until the browser leaves. Its one message is the address of its page.
async fn push(mut socket: WebSocket, omp: &Handle) -> Result<()> {
    let Some(Ok(message)) = socket.recv().await else { return Ok(()) };
    let address: Uri = message.to_text().map_err(failure)?.parse().map_err(failure)?;
    let mut events = omp.events();
    let mut page = Page::open(omp, &address).await?;
    let mut shown = String::new();
    loop {
        let update = render_update(&mut page).await;
        if update != shown {
            socket.send(Message::text(&update)).await.map_err(failure)?;
            shown = update;
        }
        tokio::time::sleep(PAUSE).await;
        tokio::select! {
            event = events.next() => page.board.apply(event),
            () = tokio::time::sleep(TICK) => {}
            message = socket.recv() => if !matches!(message, Some(Ok(_))) {
                return Ok(());
            },
        }
        while let Some(event) = events.next().now_or_never() {
            page.board.apply(event);
        }
    }
}

async fn render_update(page: &mut Page<'_>) -> String {
    let mut content = None;
    if page.is_live() {
        content = Some(page.content().await.unwrap_or_else(|error| pages::error_content(&error)));
    }
    page.update(content).into_string()
}
