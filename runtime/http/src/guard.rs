//! What is refused before any route sees it.

use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use lemon_omp_protocol::api::{Class, Error};
use tokio::sync::OwnedSemaphorePermit;

use crate::responses::refusal;

/// What the routes know of a connection. It counts against the listener's limit for as long as a WebSocket keeps this.
#[derive(Clone)]
pub struct Peer {
    /// The answer to each of its requests.
    pub(crate) refusal: Option<Error>,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl Peer {
    pub(crate) fn new(permit: OwnedSemaphorePermit, refusal: Option<Error>) -> Self {
        Self { refusal, _permit: Arc::new(permit) }
    }
}

pub async fn guard(Extension(peer): Extension<Peer>, request: Request, next: Next) -> Response {
    if let Some(error) = &peer.refusal {
        return refuse_and_close(error);
    }
    if is_cross_origin(request.headers()) {
        return refuse_and_close(&Class::Forbidden.error("a page from another origin cannot use this API"));
    }
    next.run(request).await
}

fn refuse_and_close(error: &Error) -> Response {
    ([(header::CONNECTION, "close")], refusal(error)).into_response()
}

/// A browser names the page that a request comes from, and other clients name none or our own address.
fn is_cross_origin(headers: &HeaderMap) -> bool {
    let Some(origin) = headers.get(header::ORIGIN) else { return false };
    let Ok(origin) = origin.to_str() else { return true };
    let Some((_scheme, host)) = origin.split_once("://") else { return true };
    headers.get(header::HOST).is_none_or(|ours| ours != host)
}
