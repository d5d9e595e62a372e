//! What both ends of a TLS connection agree on.

use std::net::IpAddr;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds in seconds with only a C compiler")]
pub fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// Whether a URL's host is this machine, so that it may be reached without TLS.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
