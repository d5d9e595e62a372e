//! Operations on the supervisor and on omp as a whole.

use super::Caller;
use super::restart::merges_under_way;
use crate::api::params::{GetStatus, Health, ListHosts, Models, Shutdown};
use crate::api::results::{Healthy, HostList, HostStatus, ModelList, Stopping, Unusable};
use crate::api::{Code, Error, Result};
use crate::host::omp::Installed;
use crate::text::Untrusted;
use crate::tree::lifecycle::Stage;

/// `health`
pub async fn health(caller: &Caller, _: Health) -> Result<Healthy> {
    Ok(Healthy { ok: true, uptime_ms: caller.services.started_at.elapsed().as_millis() as u64 })
}

/// `omp.status`
pub async fn status(caller: &Caller, _: GetStatus) -> Result<HostStatus> {
    let services = &caller.services;
    let (omp, ledger) = tokio::join!(Installed::find(&caller.config), services.ledger.health());
    let version = match &omp {
        Ok(omp) => services.catalog.version(omp, &caller.config).await,
        Err(missing) => Err(missing.clone()),
    };
    let host = services.host();
    Ok(HostStatus {
        available: version.is_ok(),
        reason: version.as_ref().err().map(why_unusable),
        problem: version.as_ref().err().map(with_cure),
        version: version.ok(),
        bin: omp.ok().map(|omp| omp.path.display().to_string()),
        live: host.open,
        max_sessions: host.slots,
        queued: host.queued,
        draining: services.lifecycle.is_draining(),
        pid: std::process::id(),
        ledger,
        holds: services.admission.holds(&caller.view).await?,
    })
}

fn why_unusable(error: &Error) -> Unusable {
    if error.code() == Some(Code::NotInstalled) { Unusable::NotInstalled } else { Unusable::NotRunnable }
}

fn with_cure(error: &Error) -> Untrusted {
    format!("{error}; {}", error.details.hint.as_deref().unwrap_or("try again")).into()
}

/// `omp.hosts`
pub async fn hosts(caller: &Caller, _: ListHosts) -> Result<HostList> {
    Ok(HostList { hosts: vec![caller.services.host()], queued: 0, problem: None })
}

/// `omp.shutdown`
pub async fn shutdown(caller: &Caller, params: Shutdown) -> Result<Stopping> {
    let services = &caller.services;
    let live = services.board.open().count();
    let merging = merges_under_way(services).await;
    services.restarts.call_off();
    services.root.advance(if params.drain == Some(true) { Stage::Draining } else { Stage::Stopping });
    Ok(Stopping { pid: std::process::id(), live, merging })
}

/// `omp.models`
pub async fn models(caller: &Caller, filter: Models) -> Result<ModelList> {
    let omp = Installed::find(&caller.config).await?;
    let catalog = caller.services.catalog.models(&omp, &caller.config).await?;
    Ok(ModelList { models: catalog.search(&filter) })
}
