//! The host's own proxy. Its address and its log-in stay out here.

use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use lemon_omp_protocol::network::Destination;
use tokio::net::TcpStream;
use tower_service::Service;

use super::dial::{Purpose, causes};
use crate::host::Config;

/// An error where a variable cannot be read: going round the host's proxy is never right.
pub(super) struct Upstream(Result<Matcher, String>);

impl Upstream {
    pub fn of(config: &Config) -> Self {
        let variable = |name: &str| {
            let value = config.variable(name).or_else(|| config.variable(&name.to_uppercase()));
            value.unwrap_or_default().to_string_lossy().into_owned()
        };
        let matcher = Matcher::builder()
            .all(variable("all_proxy"))
            .http(variable("http_proxy"))
            .https(variable("https_proxy"))
            .no(variable("no_proxy"))
            .build_strict();
        Self(matcher.map_err(|error| format!("the host's proxy variables cannot be used: {error}")))
    }

    /// `None` where it is to be dialled directly.
    pub fn proxy_for(&self, destination: &Destination, purpose: Purpose) -> Result<Option<Intercept>, String> {
        let matcher = self.0.as_ref()?;
        Ok(matcher.intercept(&uri_of(destination, purpose)?))
    }
}

/// Whether it takes plain requests as they are, with no tunnel.
pub(super) fn speaks_http(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str() == Some("http")
}

/// To the proxy itself.
pub(super) async fn connect(proxy: &Intercept) -> Result<TcpStream, String> {
    let stream = connector().call(proxy.uri().clone()).await;
    stream.map(|stream| stream.into_inner()).map_err(failure)
}

/// Through the proxy. It is given the name, since such proxies have their own rules for names.
pub(super) async fn tunnel(proxy: &Intercept, destination: &Destination) -> Result<TcpStream, String> {
    let target = uri_of(destination, Purpose::Tunnel)?;
    let stream = match proxy.uri().scheme_str().unwrap_or_default() {
        "http" => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), connector());
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            tunnel.call(target).await.map_err(failure)?
        }
        "socks5" | "socks5h" => {
            let mut socks = SocksV5::new(proxy.uri().clone(), connector());
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks.call(target).await.map_err(failure)?
        }
        scheme => return Err(format!("the host's proxy is {scheme}://, but only http:// and socks5:// can be used")),
    };
    Ok(stream.into_inner())
}

fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

fn uri_of(destination: &Destination, purpose: Purpose) -> Result<Uri, String> {
    let scheme = match purpose {
        Purpose::Tunnel => "https",
        Purpose::Request => "http",
    };
    format!("{scheme}://{destination}").parse().map_err(|error| causes(&error))
}

fn failure(error: impl std::error::Error) -> String {
    format!("the host's own proxy failed: {}", causes(&error))
}
