//! JSON and errors as HTTP responses.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use lemon_omp_protocol::api::{Class, Error};

pub fn json(status: StatusCode, body: String) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (status, headers, body).into_response()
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
