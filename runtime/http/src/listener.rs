//! A TCP listener: TLS, the limit on connections, and HTTP on each.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router, middleware};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use lemon_omp_actors::keeper;
use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_settings::NetworkSettings;
use lemon_omp_transport::{ACCEPT_PAUSE, too_many_connections, worker_refusal};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use crate::guard::{Peer, guard};
use crate::tls;

const MAX_CONNECTIONS: usize = 512;
/// Past these too, a connection is closed without a word.
const MAX_REFUSALS: usize = 64;
/// For a TLS handshake, for a request's headers, and between requests.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;

pub struct HttpListener {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl HttpListener {
    pub fn for_api(address: SocketAddr, settings: &NetworkSettings) -> Result<Self> {
        let tls = tls::acceptor(settings)?;
        if !address.ip().to_canonical().is_loopback() && tls.is_none() && !settings.behind_tls_proxy {
            return Err(failure(format!(
                "{address} is not a loopback address, and tokens would cross the network in the clear"
            ))
            .hint("give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy provides TLS"));
        }
        Ok(Self { tls, ..Self::plain(address)? })
    }

    pub fn plain(address: SocketAddr) -> Result<Self> {
        let tcp = bind(address).map_err(|error| failure(format!("cannot listen on {address}: {error}")))?;
        Ok(Self { tcp, tls: None })
    }

    /// Its address, if a browser on this machine can use it with no certificate.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.tcp.local_addr().ok().filter(|address| address.ip().is_loopback() && self.tls.is_none())
    }

    pub fn port(&self) -> Option<u16> {
        self.tcp.local_addr().ok().map(|address| address.port())
    }

    pub fn url(&self) -> String {
        let address = self.tcp.local_addr().map(|address| address.to_string()).unwrap_or_default();
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{address}")
    }

    pub async fn serve(self, routes: Router) {
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
        loop {
            let Ok((stream, _)) = self.tcp.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let peer = if let Ok(permit) = connections.clone().try_acquire_owned() {
                Peer::new(permit, None)
            } else if let Ok(permit) = refusals.clone().try_acquire_owned() {
                Peer::new(permit, Some(too_many_connections(MAX_CONNECTIONS)))
            } else {
                continue;
            };
            let connection = serve_connection(stream, self.tls.clone(), routes.clone(), peer);
            tokio::spawn(async move {
                // Any stranger can cause this, so it stays out of the usual log.
                if let Err(error) = connection.await {
                    tracing::debug!(%error, "an HTTP connection failed");
                }
            });
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let tcp = std::net::TcpListener::bind(address)?;
    tcp.set_nonblocking(true)?;
    TcpListener::from_std(tcp)
}

async fn serve_connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    routes: Router,
    mut peer: Peer,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    if peer.refusal.is_none() && is_from_worker(&stream).await? {
        peer.refusal = Some(worker_refusal());
    }
    let routes = routes.layer(middleware::from_fn(guard)).layer(Extension(peer));
    match tls {
        None => serve_http(stream, routes).await,
        Some(tls) => {
            let stream = tokio::time::timeout(READ_TIMEOUT, tls.accept(stream)).await??;
            serve_http(stream, routes).await
        }
    }
}

/// If the search crashes, the peer counts as a worker.
async fn is_from_worker(stream: &TcpStream) -> io::Result<bool> {
    let ours = stream.local_addr()?;
    let theirs = stream.peer_addr()?;
    let is_local = theirs.ip().to_canonical().is_loopback() || theirs.ip() == ours.ip();
    if !is_local {
        return Ok(false);
    }
    let search = tokio::task::spawn_blocking(move || keeper::is_worker_at(theirs, ours));
    Ok(search.await.unwrap_or(true))
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router) -> io::Result<()> {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    connection.with_upgrades().await.map_err(io::Error::other)
}
