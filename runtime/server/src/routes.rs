//! The routes: `/ws`, `/rpc/METHOD` and `/healthz`.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router};
use lemon_omp_http::{Peer, json, refusal};
use lemon_omp_protocol::api::wire::{Auth, Connect, MAX_BUFFERED_BYTES, MAX_REQUEST_BYTES};
use lemon_omp_protocol::api::{Class, Result};
use lemon_omp_transport::BATCH_BYTES;
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::auth::Arrival;
use crate::connection;
use crate::control_plane::ControlPlane;
use crate::websocket::ServerWebSocket;

const OWNER_HEADER: &str = "lemon-owner";
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct ApiState {
    control_plane: ControlPlane,
    closing: watch::Sender<bool>,
}

pub fn api(control_plane: ControlPlane, closing: watch::Sender<bool>) -> Router {
    Router::new()
        .route("/healthz", get(async || json(StatusCode::OK, r#"{"ok":true}"#.to_owned())))
        .route("/ws", get(upgrade))
        .route("/rpc/{method}", post(rpc))
        .fallback(not_found)
        .with_state(ApiState { control_plane, closing })
}

async fn not_found() -> Response {
    refusal(&Class::MethodNotFound.error("nothing is here").hint("use /omp, /ws, or POST /rpc/METHOD"))
}

async fn upgrade(State(api): State<ApiState>, Extension(peer): Extension<Peer>, upgrade: WebSocketUpgrade) -> Response {
    // A frame a little too large gets an error and leaves the socket open, so it has to be read.
    let upgrade = upgrade
        .max_message_size(MAX_BUFFERED_BYTES)
        .max_frame_size(MAX_BUFFERED_BYTES)
        .read_buffer_size(8 << 10)
        .write_buffer_size(BATCH_BYTES);
    upgrade.on_upgrade(async move |socket| {
        let transport = ServerWebSocket::new(socket);
        connection::serve(transport, api.control_plane, Arrival::Network, api.closing.subscribe()).await;
        drop(peer);
    })
}

async fn rpc(State(api): State<ApiState>, Path(method): Path<String>, headers: HeaderMap, body: Body) -> Response {
    let _delays_the_exit = api.closing.subscribe();
    match call(&api.control_plane, &method, &headers, body).await {
        Ok(payload) => json(StatusCode::OK, format!("{payload}\n")),
        Err(error) => refusal(&error),
    }
}

async fn call(control_plane: &ControlPlane, method: &str, headers: &HeaderMap, body: Body) -> Result<Box<RawValue>> {
    let handle = control_plane.admit(&handshake_from(headers)?, Arrival::Network).await?;
    let body = read_body(body).await?;
    let json: &[u8] = if body.trim_ascii().is_empty() { b"{}" } else { &body };
    let params: &RawValue = serde_json::from_slice(json)
        .map_err(|error| Class::InvalidRequest.error(format!("the body is not JSON: {error}")))?;
    tokio::select! {
        biased;
        result = control_plane.call(&handle, method, params) => result,
        () = handle.revoked() => {
            Err(Class::Unauthorized.error("the token was revoked; what this request had begun may go on"))
        }
    }
}

fn handshake_from(headers: &HeaderMap) -> Result<Connect> {
    let owner = header_text(headers, OWNER_HEADER).map(TryInto::try_into).transpose();
    let owner = owner.map_err(|rule| Class::InvalidParams.error(format!("the header {OWNER_HEADER} {rule}")))?;
    let auth = Auth { token: bearer_token(headers) };
    Ok(Connect { auth: Some(auth), owner, ..Connect::default() })
}

fn header_text(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = headers.get(name)?;
    Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
}

fn bearer_token(headers: &HeaderMap) -> Option<String> {
    let authorization = header_text(headers, header::AUTHORIZATION.as_str())?;
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
}

async fn read_body(body: Body) -> Result<Bytes> {
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_REQUEST_BYTES)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        _ => {
            let rule = format!("the body must be at most {MAX_REQUEST_BYTES} bytes, sent within 30 s");
            Err(Class::InvalidRequest.error(rule))
        }
    }
}
