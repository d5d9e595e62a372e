//! The web page at `/omp`. It is rendered here, and each form is one operation of the caller's handle.

mod actions;
mod live;
mod login;
mod pages;
mod receipts;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use lemon_omp_actors::{Handle, folders};
use lemon_omp_protocol::api::params::ListTokens;
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::api::{Class, Error, Result};
use login::{Links, Visitor};
use pages::Page;
use receipts::Receipts;
use tokio::sync::watch;

use lemon_omp_http::{self as http, Listener};
use lemon_omp_protocol::api::failure;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Web {
    operator: Handle,
    /// What a link begins with, once there is a listener.
    base: OnceLock<String>,
    public_host: Option<String>,
    /// Holds the port of the page's own listener, so that an open tab finds the next daemon.
    port_file: PathBuf,
    links: Links,
    receipts: Receipts,
    closing: watch::Sender<bool>,
}

impl Web {
    pub fn new(
        operator: Handle,
        state_dir: &Path,
        api: Option<&Listener>,
        public: Option<Uri>,
        closing: watch::Sender<bool>,
    ) -> Arc<Self> {
        let public = public.filter(|_| api.is_some()).and_then(|url| url.authority().cloned());
        let local = || Some(format!("http://{}", api?.local_address()?));
        let base = public.as_ref().map(|site| format!("https://{site}")).or_else(local);
        Arc::new(Self {
            operator,
            base: base.map(OnceLock::from).unwrap_or_default(),
            public_host: public.map(|site| site.host().to_owned()),
            port_file: folders::run_dir(state_dir).join("web-port"),
            links: Links::default(),
            receipts: Receipts::default(),
            closing,
        })
    }

    /// Listens again where the last daemon did, if a browser is still logged in.
    pub async fn reopen(self: &Arc<Self>) {
        if self.port_file.exists()
            && let Ok(list) = self.operator.call(ListTokens {}).await
            && list.tokens.iter().any(|token| token.name.starts_with(login::TOKEN_PREFIX))
            && let Err(error) = self.listen()
        {
            tracing::warn!(%error, "cannot serve the web page");
        }
    }

    fn listen(self: &Arc<Self>) -> Result<&str> {
        if let Some(base) = self.base.get() {
            return Ok(base);
        }
        let bind = |port| Listener::plain(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let last = std::fs::read_to_string(&self.port_file).ok().and_then(|port| port.parse().ok());
        let listener = bind(last.unwrap_or(0)).or_else(|_| bind(0))?;
        if let Some(address) = listener.local_address() {
            std::fs::write(&self.port_file, address.port().to_string()).map_err(failure)?;
        }
        let base = self.base.get_or_init(|| listener.url());
        tokio::spawn(listener.serve(self.routes()));
        Ok(base)
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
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

    /// Any other name may be one that a stranger has pointed at this machine.
    fn is_ours(&self, host: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || [Some("localhost"), self.public_host.as_deref()]
                .into_iter()
                .flatten()
                .any(|ours| ours.eq_ignore_ascii_case(host))
    }
}

/// The listener has already refused a request that names another origin. A form must also name ours.
async fn guard(State(web): State<Arc<Web>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let mut response = if !host.is_some_and(|host| web.is_ours(host.host())) {
        let error = Class::Forbidden.error("this is not a name of this daemon");
        Refusal(error.hint("use the link from `lemon-omp web`, or set LEMON_OMP_WEB_URL")).into_response()
    } else if !request.method().is_safe() && !request.headers().contains_key(header::ORIGIN) {
        Refusal(Class::Forbidden.error("the form does not say which page it comes from")).into_response()
    } else {
        next.run(request).await
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn show(State(web): State<Arc<Web>>, visitor: Visitor, uri: Uri) -> Result<Response, Refusal> {
    let mut page = Page::open(&visitor.handle, &uri).await?;
    let receipt = web.receipts.find(page.receipt());
    let (status, content) = match page.content().await {
        Ok(content) => (StatusCode::OK, content),
        Err(error) => (http::status(&error), pages::trouble(&error)),
    };
    Ok((status, Html(page.whole(content, receipt.as_deref()).into_string())).into_response())
}

/// An error, as a page of its own.
pub struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (http::status(&self.0), Html(pages::refusal(&self.0).into_string())).into_response()
    }
}
