//! What became of a form. Each is carried out once, and a repeat gets the first one's receipt.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use lemon_omp_protocol::api::{Error, Result};
use maud::{Markup, html};
use serde_json::json;

use crate::pages::error_sentences;

const KEPT: usize = 256;

#[derive(Clone)]
pub struct FormReceipt {
    status: StatusCode,
    message: Markup,
    /// Where the browser goes to show it, unless it stays.
    page: Option<String>,
}

impl FormReceipt {
    pub fn done(message: &str) -> Self {
        Self::with(StatusCode::OK, html! { p { (message) } })
    }

    pub fn with(status: StatusCode, message: Markup) -> Self {
        Self { status, message, page: None }
    }

    pub fn on(self, page: String) -> Self {
        Self { page: Some(page), ..self }
    }
}

impl From<Error> for FormReceipt {
    fn from(error: Error) -> Self {
        Self::with(lemon_omp_http::status(&error), error_sentences(&error))
    }
}

impl IntoResponse for FormReceipt {
    fn into_response(self) -> Response {
        let body =
            json!({"isDone": self.status == StatusCode::OK, "html": self.message.into_string(), "page": self.page});
        (self.status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
    }
}

type FutureReceipt = Shared<BoxFuture<'static, FormReceipt>>;

/// Of the latest forms, each with its key, newest first.
#[derive(Default)]
pub struct Receipts(Mutex<VecDeque<(String, FutureReceipt)>>);

impl Receipts {
    pub fn once(&self, key: String, work: impl Future<Output = Result<FormReceipt>> + Send + 'static) -> FutureReceipt {
        let mut receipts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, first)) = receipts.iter().find(|(known, _)| *known == key) {
            return first.clone();
        }
        // In a task, because the work goes on if the browser leaves.
        let result = tokio::spawn(work).map(|joined| joined.unwrap_or_else(|_| Err(Error::request_crashed())));
        let receipt = result.map(|result| result.unwrap_or_else(FormReceipt::from)).boxed().shared();
        receipts.truncate(KEPT - 1);
        receipts.push_front((key, receipt.clone()));
        receipt
    }
}
