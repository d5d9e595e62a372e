//! The routes: `/ws`, `/rpc/METHOD` and `/healthz`.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router};
use lemon_omp_protocol::api::wire::{Auth, Connect, MAX_BUFFERED_BYTES, MAX_REQUEST_BYTES};
use lemon_omp_protocol::api::{Class, Result};
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::connection;
use super::gate::Gate;
use super::websocket::Socket;
use lemon_omp_http::{Peer, json, refusal};

const OWNER_HEADER: &str = "lemon-owner";
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Shared {
    gate: Gate,
    closing: watch::Sender<bool>,
}

pub fn routes(gate: Gate, closing: watch::Sender<bool>) -> Router {
    Router::new()
        .route("/healthz", get(async || json(StatusCode::OK, r#"{"ok":true}"#.to_owned())))
        .route("/ws", get(upgrade))
        .route("/rpc/{method}", post(rpc))
        .fallback(async || {
            refusal(&Class::MethodNotFound.error("nothing is here").hint("use /omp, /ws, or POST /rpc/METHOD"))
        })
        .with_state(Shared { gate, closing })
}

async fn upgrade(
    State(shared): State<Shared>,
    Extension(peer): Extension<Peer>,
    upgrade: WebSocketUpgrade,
) -> Response {
    // A frame a little too large gets an error and leaves the socket open, so it has to be read.
    let upgrade = upgrade
        .max_message_size(MAX_BUFFERED_BYTES)
        .max_frame_size(MAX_BUFFERED_BYTES)
        .read_buffer_size(8 << 10)
        .write_buffer_size(lemon_omp_transport::BATCH_BYTES);
    upgrade.on_upgrade(async move |socket| {
        connection::serve(Socket::new(socket), shared.gate, shared.closing.subscribe()).await;
        drop(peer);
    })
}

async fn rpc(State(shared): State<Shared>, Path(method): Path<String>, headers: HeaderMap, body: Body) -> Response {
    let _delays_the_exit = shared.closing.subscribe();
    match call(&shared.gate, &method, &headers, body).await {
        Ok(payload) => json(StatusCode::OK, format!("{payload}\n")),
        Err(error) => refusal(&error),
    }
}

async fn call(gate: &Gate, method: &str, headers: &HeaderMap, body: Body) -> Result<Box<RawValue>> {
    let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let bearer = |value: String| {
        value
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim().to_owned())
    };
    let owner = text(OWNER_HEADER).map(TryInto::try_into).transpose();
    let owner = owner.map_err(|rule| Class::InvalidParams.error(format!("the header {OWNER_HEADER} {rule}")))?;
    let auth = Some(Auth { token: text(header::AUTHORIZATION.as_str()).and_then(bearer) });
    let handle = gate.admit(&Connect { auth, owner, ..Connect::default() }).await?;

    let read = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_REQUEST_BYTES))
        .await
        .ok()
        .and_then(Result::ok);
    let body = read.ok_or_else(|| {
        Class::InvalidRequest.error(format!("the body must be at most {MAX_REQUEST_BYTES} bytes, sent within 30 s"))
    })?;
    let params: &RawValue = serde_json::from_slice(if body.trim_ascii().is_empty() { b"{}" } else { &body })
        .map_err(|error| Class::InvalidRequest.error(format!("the body is not JSON: {error}")))?;
    tokio::select! {
        biased;
        result = connection::call(&gate.web, &handle, method, params) => result,
        () = handle.revoked() => Err(Class::Unauthorized.error("the token was revoked; what this request had begun may go on")),
    }
}
