//! The routes for Prometheus: `/metrics` and `/healthz`, and nothing else.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use lemon_omp_actors::Supervisor;
use lemon_omp_http::HttpListener;
use lemon_omp_protocol::api::{Result, failure};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

/// In seconds: a start takes one or two, and a turn may take hours.
const BUCKETS: [f64; 13] = [0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 14_400.0];
/// Without it, samples pile up while nobody scrapes.
const UPKEEP: Duration = Duration::from_secs(5);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Exporter {
    pub listener: HttpListener,
    recorder: PrometheusHandle,
}

impl Exporter {
    /// Before the supervisor starts, so that what it does on recovery is counted.
    pub fn install(address: SocketAddr, host: Option<&str>) -> Result<Self> {
        let listener = HttpListener::plain(address)?;
        let mut builder = PrometheusBuilder::new().set_buckets(&BUCKETS).map_err(failure)?;
        if let Some(host) = host {
            builder = builder.add_global_label("host", host);
        }
        let recorder = builder.install_recorder().map_err(failure)?;
        tokio::spawn(run_upkeep(recorder.clone()));
        Ok(Self { listener, recorder })
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    pub async fn serve(self, supervisor: Arc<Supervisor>) {
        let routes = Router::new()
            .route("/metrics", get(scrape).with_state((supervisor.clone(), self.recorder)))
            .route("/healthz", get(health).with_state(supervisor));
        self.listener.serve(routes).await;
    }
}

async fn run_upkeep(recorder: PrometheusHandle) {
    loop {
        tokio::time::sleep(UPKEEP).await;
        recorder.run_upkeep();
    }
}

async fn scrape(State((supervisor, recorder)): State<(Arc<Supervisor>, PrometheusHandle)>) -> impl IntoResponse {
    supervisor.refresh_metrics().await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], recorder.render())
}

async fn health(State(supervisor): State<Arc<Supervisor>>) -> impl IntoResponse {
    let is_well = tokio::time::timeout(HEALTH_TIMEOUT, supervisor.answers()).await == Ok(true);
    let status = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, [(header::CONTENT_TYPE, "application/json")], format!(r#"{{"ok":{is_well}}}"#))
}
