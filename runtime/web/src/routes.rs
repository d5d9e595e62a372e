//! Which handler serves each address.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::header;
use axum::response::{Html, Redirect};
use axum::routing::{get, post};
use axum::{Router, middleware};

use crate::guard::guard;
use crate::{Web, forms, live, login, pages};

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const ASSETS: [(&str, &str, &str); 14] = [
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("base.css", CSS, include_str!("assets/base.css")),
    ("board.css", CSS, include_str!("assets/board.css")),
    ("task.css", CSS, include_str!("assets/task.css")),
    ("page.js", SCRIPT, include_str!("assets/page.js")),
    ("attachments.js", SCRIPT, include_str!("assets/attachments.js")),
    ("board.js", SCRIPT, include_str!("assets/board.js")),
    ("comments.js", SCRIPT, include_str!("assets/comments.js")),
    ("drafts.js", SCRIPT, include_str!("assets/drafts.js")),
    ("forms.js", SCRIPT, include_str!("assets/forms.js")),
    ("live.js", SCRIPT, include_str!("assets/live.js")),
    ("merge.js", SCRIPT, include_str!("assets/merge.js")),
    ("notifications.js", SCRIPT, include_str!("assets/notifications.js")),
    ("steady.js", SCRIPT, include_str!("assets/steady.js")),
];

impl Web {
    pub fn routes(self: &Arc<Self>) -> Router {
        // Other assets have another folder, so a browser may keep these for good.
        let folder = format!("/omp/assets/{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(ASSETS));
        let shell = pages::shell(&folder, ASSETS.map(|(name, ..)| name).as_slice()).into_string();
        let shell = get(async move || Html(shell));
        let mut routes = Router::new();
        for (name, content_type, text) in ASSETS {
            let headers =
                [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
            routes = routes.route(&format!("{folder}/{name}"), get(async move || (headers, text)));
        }
        routes
            .route("/", get(async || Redirect::to("/omp")))
            .route("/omp/", get(async || Redirect::to("/omp")))
            .route("/omp/login/{code}", shell.clone().post(login::log_in))
            .route("/omp/logout", post(login::log_out))
            .route("/omp/live", get(live::follow))
            .route("/omp/do/{action}", post(forms::submit).layer(DefaultBodyLimit::max(forms::MAX_BYTES)))
            .route("/omp", shell.clone())
            .route("/omp/{*page}", shell)
            .route_layer(middleware::from_fn_with_state(self.clone(), guard))
            .with_state(self.clone())
    }
}
