//! What the bridge can do on the installed omp.

use super::Caller;
use crate::api::Result;
use crate::api::params::CheckBridge;
use crate::api::results::BridgeReport;
use crate::catalog::CatalogMsg;
use crate::omp;

pub async fn bridge(caller: &Caller, _: CheckBridge) -> Result<BridgeReport> {
    let bin = omp::locate(&caller.tree.config)?;
    caller.tree.catalog.ask(|reply| CatalogMsg::Bridge(bin.clone(), caller.tree.config.clone(), reply)).await
}
