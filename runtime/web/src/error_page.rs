//! An error, as a page of its own.

use axum::response::{Html, IntoResponse, Response};
use lemon_omp_protocol::api::Error;

use crate::pages;

pub struct ErrorPage(Error);

impl From<Error> for ErrorPage {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let document = pages::error_document(&self.0);
        (lemon_omp_http::status(&self.0), Html(document.into_string())).into_response()
    }
}
