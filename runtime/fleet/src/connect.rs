//! The connection to NATS: addresses, credentials and TLS.

use std::io;
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_settings as settings;
use lemon_omp_transport::is_loopback;

/// Far above a burst of chunks or events.
const SUBSCRIPTION_CAPACITY: usize = 1 << 16;

pub async fn connect(urls: &str, settings: &settings::FleetSettings, name: &str) -> Result<Client> {
    let servers = parse_servers(urls)?;
    let first_attempt = options(&servers, settings, name).await?;
    match first_attempt.connect(&servers[..]).await {
        Ok(client) => Ok(client),
        Err(error) if is_transient(&error) => {
            tracing::warn!(%error, "cannot reach NATS; serving this host alone until it answers");
            let in_background = options(&servers, settings, name).await?.retry_on_initial_connect();
            in_background.connect(&servers[..]).await.map_err(failure)
        }
        Err(error) => Err(failure(format!("cannot connect to NATS: {error}"))
            .hint("check the credentials and LEMON_OMP_NATS_CA; beyond loopback the server must offer TLS")),
    }
}

/// The error does not quote them, since a URL may hold a password.
fn parse_servers(urls: &str) -> Result<Vec<ServerAddr>> {
    let parsed: Result<Vec<_>, _> = urls.split(',').map(|url| url.trim().parse()).collect();
    parsed.map_err(|_| {
        failure("LEMON_OMP_NATS is not a list of URLs").hint("write it as tls://HOST:4222 or nats://127.0.0.1:4222")
    })
}

fn is_transient(error: &ConnectError) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    // rustls reports a bad certificate as invalid data.
    let is_bad_certificate = cause.is_some_and(|cause| cause.kind() == io::ErrorKind::InvalidData);
    let is_network = matches!(error.kind(), ConnectErrorKind::Io | ConnectErrorKind::TimedOut | ConnectErrorKind::Dns);
    is_network && !is_bad_certificate
}

async fn options(servers: &[ServerAddr], settings: &settings::FleetSettings, name: &str) -> Result<ConnectOptions> {
    let beat = settings.beat;
    let options = ConnectOptions::new()
        .name(format!("lemon-omp {name}"))
        .ping_interval(beat * 2)
        .request_timeout(Some(beat * 2))
        .subscription_capacity(SUBSCRIPTION_CAPACITY)
        .event_callback(async |event| match event {
            Event::Connected => tracing::info!("connected to NATS"),
            // There is one for each attempt to reconnect.
            Event::ClientError(_) => {}
            other => tracing::warn!("NATS: {other}"),
        })
        .max_reconnects(None)
        .reconnect_delay_callback(move |attempts| reconnect_delay(beat, attempts));
    let options = with_credentials(options, servers, settings).await?;
    with_tls(options, servers, settings)
}

/// None at first, and a beat at most.
fn reconnect_delay(beat: Duration, attempts: usize) -> Duration {
    let quarters = attempts.saturating_sub(1).min(4);
    beat / 4 * quarters as u32
}

async fn with_credentials(
    mut options: ConnectOptions,
    servers: &[ServerAddr],
    settings: &settings::FleetSettings,
) -> Result<ConnectOptions> {
    if let Some(server) = servers.iter().find(|server| server.has_user_pass()) {
        let user = percent_decode(server.username().unwrap_or_default());
        options = match server.password() {
            Some(password) => options.user_and_password(user, percent_decode(password)),
            None => options.token(user),
        };
    }
    let Some(file) = &settings.credentials else { return Ok(options) };
    let unusable = |error| failure(format!("cannot use the NATS credentials in {}: {error}", file.display()));
    options.credentials_file(file).await.map_err(unusable)
}

fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn with_tls(
    mut options: ConnectOptions,
    servers: &[ServerAddr],
    settings: &settings::FleetSettings,
) -> Result<ConnectOptions> {
    let are_all_local = servers.iter().all(|server| is_loopback(server.host()));
    options = match &settings.authority {
        Some(file) => options.require_tls(true).add_root_certificates(file.clone()),
        // The servers that a server names could be anywhere, and would be reached in the clear.
        None if are_all_local => options.ignore_discovered_servers(),
        None => options.require_tls(true),
    };
    match (&settings.certificate, &settings.key) {
        (Some(certificate), Some(key)) => Ok(options.add_client_certificate(certificate.clone(), key.clone())),
        (None, None) => Ok(options),
        _ => Err(failure("LEMON_OMP_NATS_CERT and LEMON_OMP_NATS_KEY go together")),
    }
}
