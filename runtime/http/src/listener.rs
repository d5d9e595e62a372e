//! A TCP listener: TLS, the limit on connections, and HTTP on each.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router, middleware};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use lemon_omp_actors::keeper;
use lemon_omp_protocol::api::{Error, Result, failure};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::guard;
use lemon_omp_settings::Network;
use lemon_omp_transport::{ACCEPT_PAUSE, cryptography, too_many, worker_refusal};

const MAX_CONNECTIONS: usize = 512;
/// Past these too, a connection is closed without a word.
const MAX_REFUSALS: usize = 64;
/// For a TLS handshake, for a request's headers, and between requests.
const PATIENCE: Duration = Duration::from_secs(10);

/// What the routes know of a connection. It holds the connection's place for as long as a WebSocket keeps it.
#[derive(Clone)]
pub struct Peer {
    pub refusal: Option<Error>,
    _place: Arc<OwnedSemaphorePermit>,
}

pub struct Listener {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub fn for_api(address: SocketAddr, settings: &Network) -> Result<Self> {
        let tls = tls(settings)?;
        if !address.ip().to_canonical().is_loopback() && tls.is_none() && !settings.behind_tls_proxy {
            return Err(failure(format!(
                "{address} is not a loopback address, and tokens would cross the network in the clear"
            ))
            .hint("give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy provides TLS"));
        }
        Ok(Self { tls, ..Self::plain(address)? })
    }

    pub fn plain(address: SocketAddr) -> Result<Self> {
        let tcp = std::net::TcpListener::bind(address)
            .and_then(|tcp| tcp.set_nonblocking(true).and_then(|()| TcpListener::from_std(tcp)));
        Ok(Self { tcp: tcp.map_err(|error| failure(format!("cannot listen on {address}: {error}")))?, tls: None })
    }

    /// Its address, if a browser on this machine can use it with no certificate.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.tcp.local_addr().ok().filter(|address| address.ip().is_loopback() && self.tls.is_none())
    }

    pub fn url(&self) -> String {
        let address = self.tcp.local_addr().map(|address| address.to_string()).unwrap_or_default();
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }

    pub async fn serve(self, routes: Router) {
        let (places, refusals) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), Arc::new(Semaphore::new(MAX_REFUSALS)));
        loop {
            let Ok((stream, _)) = self.tcp.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (place, refusal) = match places.clone().try_acquire_owned() {
                Ok(place) => (place, None),
                Err(_) if let Ok(place) = refusals.clone().try_acquire_owned() => {
                    (place, Some(too_many(MAX_CONNECTIONS)))
                }
                Err(_) => continue,
            };
            tokio::spawn(connect(stream, self.tls.clone(), routes.clone(), Peer { refusal, _place: Arc::new(place) }));
        }
    }
}

fn tls(settings: &Network) -> Result<Option<TlsAcceptor>> {
    let (certificate, key) = match (&settings.tls_cert, &settings.tls_key) {
        (None, None) => return Ok(None),
        (Some(certificate), Some(key)) => (certificate, key),
        _ => return Err(failure("TLS needs both --tls-cert and --tls-key")),
    };
    let unreadable = |path: &std::path::Path, error| {
        failure(format!("cannot read {}: {error}", path.display())).hint("it must be a PEM file")
    };
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(certificate, error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let config = ServerConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| failure(format!("cannot use {} with {}: {error}", certificate.display(), key.display())))?;
    Ok(Some(Arc::new(config).into()))
}

async fn connect(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router, mut peer: Peer) {
    let (Ok(ours), Ok(theirs), Ok(())) = (stream.local_addr(), stream.peer_addr(), stream.set_nodelay(true)) else {
        return;
    };
    let is_local = theirs.ip().to_canonical().is_loopback() || theirs.ip() == ours.ip();
    if is_local && peer.refusal.is_none() {
        let is_worker = tokio::task::spawn_blocking(move || keeper::is_worker_at(theirs, ours)).await;
        peer.refusal = is_worker.unwrap_or(true).then(worker_refusal);
    }
    let routes = routes.layer(middleware::from_fn(guard)).layer(Extension(peer));
    match tls {
        None => speak_http(stream, routes).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
                speak_http(stream, routes).await;
            }
        }
    }
}

async fn speak_http(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).with_upgrades().await;
}
