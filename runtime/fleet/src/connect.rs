//! The connection to NATS: addresses, credentials and TLS.

use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use lemon_omp_protocol::api::Result;

use lemon_omp_protocol::api::failure;
use lemon_omp_settings as settings;
use lemon_omp_transport::is_loopback;

/// Far above a burst of parts or events.
const SUBSCRIPTION_CAPACITY: usize = 1 << 16;

pub async fn connect(servers: &str, settings: &settings::Fleet, name: &str) -> Result<Client> {
    let bad = |_| {
        failure("LEMON_OMP_NATS is not a list of URLs").hint("write it as tls://HOST:4222 or nats://127.0.0.1:4222")
    };
    let servers =
        servers.split(',').map(|url| url.trim().parse()).collect::<Result<Vec<ServerAddr>, _>>().map_err(bad)?;
    match options(&servers, settings, name).await?.connect(&servers[..]).await {
        Ok(client) => Ok(client),
        Err(error) if is_passing(&error) => {
            tracing::warn!(%error, "cannot reach NATS; serving this host alone until it answers");
            options(&servers, settings, name)
                .await?
                .retry_on_initial_connect()
                .connect(&servers[..])
                .await
                .map_err(failure)
        }
        Err(error) => Err(failure(format!("cannot connect to NATS: {error}"))
            .hint("check the credentials and LEMON_OMP_NATS_CA; beyond loopback the server must offer TLS")),
    }
}

/// rustls reports a bad certificate as invalid data.
fn is_passing(error: &async_nats::ConnectError) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    matches!(error.kind(), ConnectErrorKind::Io | ConnectErrorKind::TimedOut | ConnectErrorKind::Dns)
        && cause.is_none_or(|cause| cause.kind() != std::io::ErrorKind::InvalidData)
}

async fn options(servers: &[ServerAddr], settings: &settings::Fleet, name: &str) -> Result<ConnectOptions> {
    let beat = settings.beat;
    let mut options = ConnectOptions::new()
        .name(format!("lemon-omp {name}"))
        .ping_interval(beat * 2)
        .request_timeout(Some(beat * 2))
        .subscription_capacity(SUBSCRIPTION_CAPACITY)
        .event_callback(async |event| match event {
            Event::Connected => tracing::info!("connected to NATS"),
            Event::ClientError(_) => {}
            other => tracing::warn!("NATS: {other}"),
        })
        .max_reconnects(None)
        .reconnect_delay_callback(move |attempts| beat / 4 * attempts.saturating_sub(1).min(4) as u32);
    options = match servers.iter().all(|server| is_loopback(server.host())) && settings.authority.is_none() {
        // Those that a server names could be anywhere, and would be reached in the clear.
        true => options.ignore_discovered_servers(),
        false => options.require_tls(true),
    };
    if let Some(server) = servers.iter().find(|server| server.has_user_pass()) {
        let [user, password] = [server.username(), server.password()]
            .map(|text| text.map(|text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()));
        options = match password {
            Some(password) => options.user_and_password(user.unwrap_or_default(), password),
            None => options.token(user.unwrap_or_default()),
        };
    }
    if let Some(file) = &settings.credentials {
        let unusable = |error| failure(format!("cannot use the NATS credentials in {}: {error}", file.display()));
        options = options.credentials_file(file).await.map_err(unusable)?;
    }
    if let Some(file) = &settings.authority {
        options = options.add_root_certificates(file.clone());
    }
    match (&settings.certificate, &settings.key) {
        (Some(certificate), Some(key)) => Ok(options.add_client_certificate(certificate.clone(), key.clone())),
        (None, None) => Ok(options),
        _ => Err(failure("LEMON_OMP_NATS_CERT and LEMON_OMP_NATS_KEY go together")),
    }
}
