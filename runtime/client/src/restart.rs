//! Following a daemon through its restart.

use std::time::{Duration, Instant};

use lemon_omp_protocol::api::params::Wait;
use lemon_omp_protocol::api::wire::Resumption;
use lemon_omp_protocol::api::{Code, Event, Operation, Result};
use lemon_omp_settings::endpoint;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{mpsc, watch};

use crate::connection::{DaemonConnection, OutgoingCall};
use crate::on_demand::START_TIMEOUT;
use crate::{Target, is_lost_answer};

/// Between two attempts to reach a daemon that restarts.
pub const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Until the daemon is gone for good, or every client is dropped.
pub async fn carry_calls(
    mut connection: DaemonConnection,
    mut calls: mpsc::UnboundedReceiver<OutgoingCall>,
    mut target: Target,
    reconnected: watch::Sender<()>,
) {
    let error = loop {
        let events = connection.events();
        let Some(resumption) = connection.run(&mut calls).await else { return };
        match reconnect(&mut target, resumption, events.as_ref()).await {
            Ok(next) => connection = next,
            Err(error) => break error,
        }
        reconnected.send_replace(());
    };
    calls.close();
    while let Some(call) = calls.recv().await {
        call.refuse(error.clone());
    }
}

async fn reconnect(
    target: &mut Target,
    resumption: Resumption,
    events: Option<&mpsc::UnboundedSender<Event>>,
) -> Result<DaemonConnection> {
    target.connect.resume = Some(resumption);
    let began = Instant::now();
    while began.elapsed() < START_TIMEOUT {
        match target.open(events).await {
            Ok(Some(connection)) => return Ok(connection),
            Ok(None) if has_died(target) => break,
            Err(refusal) if !is_lost_answer(&refusal) => return Err(refusal),
            Ok(None) | Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
    Err(Code::Unavailable
        .error("the daemon did not come back from its restart; its sessions stay parked")
        .hint("its log says why; they go on once a daemon runs again"))
}

/// A daemon keeps its lock all through a restart.
fn has_died(target: &Target) -> bool {
    target.state_dir().is_some_and(|state_dir| matches!(endpoint::try_lock(state_dir), Ok(Some(_))))
}

/// The parameters for a call's next attempt: a wait's timeout counts from the first.
pub fn with_time_left(method: &str, params: &RawValue, spent: Duration) -> Box<RawValue> {
    if method == Wait::SPEC.method
        && let Ok(mut wait) = serde_json::from_str::<Wait>(params.get())
    {
        wait.timeout_ms = wait.timeout_ms.map(|timeout| timeout.saturating_sub(spent.as_millis() as u64));
        return to_raw_value(&wait).unwrap_or_else(|_| params.to_owned());
    }
    params.to_owned()
}
