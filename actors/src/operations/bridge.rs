//! What the bridge can do on the installed omp.

use super::Caller;
use crate::api::Result;
use crate::api::params::CheckBridge;
use crate::api::results::BridgeReport;
use crate::host::omp::Installed;

/// `omp.bridge`
pub async fn bridge(caller: &Caller, _: CheckBridge) -> Result<BridgeReport> {
    let omp = Installed::find(&caller.config).await?;
    caller.services.catalog.check_bridge(&omp, &caller.config).await
}
