//! The client's end of a WebSocket.

use std::io;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use lemon_omp_protocol::api::Result;
use lemon_omp_transport::{Transport, cryptography, is_loopback};
use tokio::net::TcpStream;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_tungstenite::tungstenite::http::Uri;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};

use crate::{ErrorBody, unavailable};

pub struct ClientWebSocket(WebSocketStream<MaybeTlsStream<TcpStream>>);

/// `http` stands for `ws`, and no path for `/ws`.
pub fn parse_url(url: &str) -> Result<Uri> {
    let bad = |why: &str| {
        unavailable(format!("LEMON_OMP_URL {why}"))
            .hint("write it as unix:PATH, ws://127.0.0.1:4040 or wss://HOST:PORT")
    };
    let uri: Uri = url.parse().map_err(|_| bad("is not a URL"))?;
    let authority = uri.authority().ok_or_else(|| bad("names no host"))?;
    let scheme = match uri.scheme_str() {
        Some("wss" | "https") => "wss",
        Some("ws" | "http") if is_loopback(authority.host()) => "ws",
        Some("ws" | "http") => return Err(bad("would send the token across the network in the clear")),
        _ => return Err(bad("has an unknown scheme")),
    };
    let path = if uri.path() == "/" { "/ws" } else { uri.path() };
    format!("{scheme}://{authority}{path}").parse().map_err(|_| bad("is not a URL"))
}

/// Trusts the system's authorities, or those in `SSL_CERT_FILE`.
fn tls() -> Result<Connector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
    let config = builder.map_err(unavailable)?.with_root_certificates(roots).with_no_client_auth();
    Ok(Connector::Rustls(Arc::new(config)))
}

impl ClientWebSocket {
    /// `None` if nothing listens there.
    pub async fn open(url: &Uri, max_bytes: usize) -> Result<Option<Self>> {
        let connector = if url.scheme_str() == Some("wss") { tls()? } else { Connector::Plain };
        let config = WebSocketConfig::default().max_message_size(Some(max_bytes)).max_frame_size(Some(max_bytes));
        match tokio_tungstenite::connect_async_tls_with_config(url, Some(config), true, Some(connector)).await {
            Ok((socket, _)) => Ok(Some(Self(socket))),
            Err(tungstenite::Error::Io(error)) if error.kind() == io::ErrorKind::ConnectionRefused => Ok(None),
            Err(tungstenite::Error::Http(ref response))
                if let Ok(ErrorBody { error }) =
                    serde_json::from_slice(response.body().as_deref().unwrap_or_default()) =>
            {
                Err(error)
            }
            Err(error) => Err(unavailable(format!("cannot connect to {url}: {error}"))),
        }
    }
}

impl Transport for ClientWebSocket {
    async fn receive(&mut self) -> Option<Result<Vec<u8>>> {
        loop {
            let Some(Ok(message)) = self.0.next().await else { return None };
            if let Message::Text(text) = message {
                return Some(Ok(text.as_bytes().to_vec()));
            }
        }
    }

    async fn queue(&mut self, frame: String) -> io::Result<()> {
        self.0.feed(Message::text(frame)).await.map_err(io::Error::other)
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.0.flush().await.map_err(io::Error::other)
    }

    async fn abandoned(&mut self) {}
}
