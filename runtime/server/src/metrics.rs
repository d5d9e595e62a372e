//! The routes for Prometheus: `/metrics` and `/healthz`, and nothing else.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use lemon_omp_actors::Supervisor;
use lemon_omp_protocol::api::Result;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::failure;

/// In seconds: a start takes one or two, and a turn may take hours.
const BUCKETS: [f64; 13] = [0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 14_400.0];
/// Without it, samples pile up while nobody scrapes.
const UPKEEP: Duration = Duration::from_secs(5);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

/// Before the supervisor starts, so that what it does on recovery is counted.
pub fn install(host: Option<&str>) -> Result<PrometheusHandle> {
    let recorder = host
        .into_iter()
        .fold(PrometheusBuilder::new(), |builder, host| builder.add_global_label("host", host))
        .set_buckets(&BUCKETS)
        .and_then(PrometheusBuilder::install_recorder)
        .map_err(failure)?;
    let kept = recorder.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP).await;
            kept.run_upkeep();
        }
    });
    Ok(recorder)
}

pub fn routes(recorder: PrometheusHandle, supervisor: Arc<Supervisor>) -> Router {
    let watched = supervisor.clone();
    let scrape = move || async move {
        supervisor.refresh_metrics().await;
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], recorder.render())
    };
    let health = move || async move {
        let is_well = tokio::time::timeout(HEALTH_TIMEOUT, watched.answers()).await == Ok(true);
        let status = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, [(header::CONTENT_TYPE, "application/json")], format!(r#"{{"ok":{is_well}}}"#))
    };
    Router::new().route("/metrics", get(scrape)).route("/healthz", get(health))
}
