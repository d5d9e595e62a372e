//! The listener's certificate.

use std::path::Path;
use std::sync::Arc;

use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_settings::NetworkSettings;
use lemon_omp_transport::cryptography;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// `None` where the settings ask for no TLS. It reads files, so call it before the supervisor starts.
pub fn acceptor(settings: &NetworkSettings) -> Result<Option<TlsAcceptor>> {
    let (certificate, key) = match (&settings.tls_cert, &settings.tls_key) {
        (None, None) => return Ok(None),
        (Some(certificate), Some(key)) => (certificate, key),
        _ => return Err(failure("TLS needs both --tls-cert and --tls-key")),
    };
    let unreadable =
        |path: &Path, error| failure(format!("cannot read {}: {error}", path.display())).hint("it must be a PEM file");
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
