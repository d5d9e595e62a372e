//! Operations on the supervisor and on omp as a whole.

use super::Caller;
use crate::api::params::{GetStatus, Health, ListHosts, Models, Shutdown};
use crate::api::results::{Healthy, HostList, HostStatus, ModelList, Stopping, Unusable};
use crate::api::{Code, Error, Result};
use crate::catalog::CatalogMsg;
use crate::omp;
use crate::root::RootMsg;

pub async fn health(caller: &Caller, _: Health) -> Result<Healthy> {
    Ok(Healthy { ok: true, uptime_ms: caller.tree.born.elapsed().as_millis() as u64 })
}

pub async fn status(caller: &Caller, _: GetStatus) -> Result<HostStatus> {
    let tree = &caller.tree;
    let bin = omp::locate(&tree.config);
    let version = match &bin {
        Ok(bin) => tree.catalog.ask(|reply| CatalogMsg::Version(bin.clone(), tree.config.clone(), reply)).await,
        Err(missing) => Err(missing.clone()),
    };
    let reason = |error: &Error| {
        if error.code() == Some(Code::NotInstalled) { Unusable::NotInstalled } else { Unusable::NotRunnable }
    };
    let problem = |error: &Error| format!("{error}; {}", error.details.hint.as_deref().unwrap_or("try again")).into();
    let ledger = crate::ledger::health(tree).await;
    let host = tree.host();
    Ok(HostStatus {
        available: version.is_ok(),
        reason: version.as_ref().err().map(reason),
        problem: version.as_ref().err().map(problem),
        version: version.ok(),
        bin: bin.ok().map(|path| path.display().to_string()),
        live: host.open,
        max_sessions: host.slots,
        queued: host.queued,
        draining: *tree.draining.borrow(),
        pid: std::process::id(),
        ledger,
    })
}

pub async fn hosts(caller: &Caller, _: ListHosts) -> Result<HostList> {
    Ok(HostList { hosts: vec![caller.tree.host()], queued: 0, problem: None })
}

pub async fn shutdown(caller: &Caller, params: Shutdown) -> Result<Stopping> {
    let live = caller.tree.open_sessions().count();
    let merging =
        crate::ledger::run(&caller.tree, |store| store.worktrees_being_landed()).await.map_or(0, |all| all.len());
    caller.tree.root.tell(if params.drain == Some(true) { RootMsg::Drain } else { RootMsg::Shutdown });
    Ok(Stopping { pid: std::process::id(), live, merging })
}

pub async fn models(caller: &Caller, filter: Models) -> Result<ModelList> {
    let bin = omp::locate(&caller.tree.config)?;
    let catalog =
        caller.tree.catalog.ask(|reply| CatalogMsg::Models(bin.clone(), caller.tree.config.clone(), reply)).await?;
    Ok(ModelList { models: catalog.search(&filter) })
}
