//! Which handler serves each address.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Router, middleware};
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;

use crate::error_page::ErrorPage;
use crate::guard::guard;
use crate::login::{self, Visitor};
use crate::pages::{self, Page};
use crate::{Web, live, receipts};

impl Web {
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/", get(async || Redirect::to("/omp")))
            .route("/omp/", get(async || Redirect::to("/omp")))
            .route("/omp/page.css", asset("text/css; charset=utf-8", include_str!("assets/page.css")))
            .route("/omp/page.js", asset("text/javascript; charset=utf-8", include_str!("assets/page.js")))
            .route("/omp/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
            .route("/omp/login/{code}", get(login::log_in))
            .route("/omp/logout", post(login::log_out))
            .route("/omp/live", get(live::follow))
            .route("/omp/do", post(receipts::submit).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES)))
            .route("/omp", get(show))
            .route("/omp/{*page}", get(show))
            .route_layer(middleware::from_fn_with_state(self.clone(), guard))
            .with_state(self.clone())
    }
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<Web>> {
    get(async move || ([(header::CONTENT_TYPE, content_type)], text))
}

async fn show(State(web): State<Arc<Web>>, visitor: Visitor, uri: Uri) -> Result<Response, ErrorPage> {
    let mut page = Page::open(&visitor.handle, &uri).await?;
    let receipt = web.receipts.find(page.receipt_key());
    let (status, content) = match page.content().await {
        Ok(content) => (StatusCode::OK, content),
        Err(error) => (lemon_omp_http::status(&error), pages::error_content(&error)),
    };
    let document = page.whole(content, receipt.as_deref());
    Ok((status, Html(document.into_string())).into_response())
}
