//! What the API, the web page and the metrics share: a TCP listener, and errors as HTTP.

mod listener;

use axum::Extension;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use lemon_omp_protocol::api::{Class, Error};
pub use listener::{Listener, Peer};

pub fn json(status: StatusCode, body: String) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
        .into_response()
}

pub fn status(error: &Error) -> StatusCode {
    match error.class {
        Class::InvalidRequest | Class::InvalidParams => StatusCode::BAD_REQUEST,
        Class::Unauthorized => StatusCode::UNAUTHORIZED,
        Class::Forbidden => StatusCode::FORBIDDEN,
        Class::NotFound | Class::MethodNotFound => StatusCode::NOT_FOUND,
        // Proxies and `curl --retry` repeat a request that gets a 503.
        _ if error.details.retry_safe == Some(false) => StatusCode::CONFLICT,
        Class::Conflict => StatusCode::CONFLICT,
        Class::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub fn refusal(error: &Error) -> Response {
    json(status(error), serde_json::json!({"ok": false, "error": error}).to_string())
}

/// A browser names the page that a request comes from, and other clients name none or our own address.
async fn guard(Extension(peer): Extension<Peer>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let origin =
        headers.get(header::ORIGIN).map(|origin| origin.to_str().ok().and_then(|origin| origin.split_once("://")));
    let is_foreign = origin
        .is_some_and(|origin| origin.is_none_or(|(_, host)| headers.get(header::HOST).is_none_or(|ours| ours != host)));
    match peer
        .refusal
        .or_else(|| is_foreign.then(|| Class::Forbidden.error("a page from another origin cannot use this API")))
    {
        Some(error) => ([(header::CONNECTION, "close")], refusal(&error)).into_response(),
        None => next.run(request).await,
    }
}
