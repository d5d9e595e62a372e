//! The web page at `/omp`. It is rendered here, and each form is one operation of the caller's handle.

mod forms;
mod guard;
mod live;
mod login;
mod pages;
mod receipts;
mod routes;
mod values;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::Uri;
use lemon_omp_actors::{Handle, folders};
use lemon_omp_http::HttpListener;
use lemon_omp_protocol::api::params::ListTokens;
use lemon_omp_protocol::api::{Result, failure};
use login::LoginLinks;
use receipts::Receipts;
use tokio::sync::{OnceCell, watch};

pub struct Web {
    operator: Handle,
    /// What a link begins with, once there is a listener.
    base_url: OnceCell<String>,
    public_host: Option<String>,
    state_dir: PathBuf,
    links: LoginLinks,
    receipts: Receipts,
    /// Changes as the daemon stops. While a page subscribes to it, the daemon is not idle.
    closing: watch::Sender<bool>,
}

impl Web {
    /// The page shares the API's listener if a browser can use that one, directly or at `public_url`.
    pub fn new(
        operator: Handle,
        state_dir: &Path,
        api: Option<&HttpListener>,
        public_url: Option<Uri>,
        closing: watch::Sender<bool>,
    ) -> Arc<Self> {
        let public_site = api.and(public_url).and_then(|url| url.authority().cloned());
        let base_url = match &public_site {
            Some(site) => Some(format!("https://{site}")),
            None => api.and_then(HttpListener::local_address).map(|address| format!("http://{address}")),
        };
        Arc::new(Self {
            operator,
            base_url: OnceCell::new_with(base_url),
            public_host: public_site.map(|site| site.host().to_owned()),
            state_dir: state_dir.to_owned(),
            links: LoginLinks::default(),
            receipts: Receipts::default(),
            closing,
        })
    }

    /// Listens again where the last daemon did, if a browser is still logged in.
    pub async fn reopen(self: &Arc<Self>) {
        let has_listened = tokio::fs::metadata(self.port_file()).await.is_ok();
        if !has_listened || !self.has_logins().await {
            return;
        }
        if let Err(error) = self.ensure_listening().await {
            tracing::warn!(%error, "cannot serve the web page");
        }
    }

    async fn has_logins(&self) -> bool {
        let Ok(list) = self.operator.call(ListTokens {}).await else { return false };
        list.tokens.iter().any(|token| token.name.starts_with(login::TOKEN_PREFIX))
    }

    /// Returns the base URL.
    async fn ensure_listening(self: &Arc<Self>) -> Result<&String> {
        self.base_url.get_or_try_init(|| self.listen()).await
    }

    async fn listen(self: &Arc<Self>) -> Result<String> {
        const ANY_PORT: u16 = 0;
        let bind = |port| HttpListener::plain(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let last_port = self.last_port().await.unwrap_or(ANY_PORT);
        let listener = bind(last_port).or_else(|_| bind(ANY_PORT))?;
        if let Some(address) = listener.local_address() {
            tokio::fs::write(self.port_file(), address.port().to_string()).await.map_err(failure)?;
        }
        let url = listener.url();
        tokio::spawn(listener.serve(self.routes()));
        Ok(url)
    }

    /// Holds the port of the page's own listener, so that an open tab finds the next daemon.
    fn port_file(&self) -> PathBuf {
        folders::run_dir(&self.state_dir).join("web-port")
    }

    async fn last_port(&self) -> Option<u16> {
        let text = tokio::fs::read_to_string(self.port_file()).await.ok()?;
        text.parse().ok()
    }
}
