//! What confines the workers of this host.

use super::Caller;
use crate::api::Result;
use crate::api::params::CheckSandbox;
use crate::api::results::SandboxReport;
use crate::host::{blocking, sandbox};

/// `omp.sandbox`
pub async fn sandbox(caller: &Caller, _: CheckSandbox) -> Result<SandboxReport> {
    let config = caller.config.clone();
    let owner = caller.view.owner();
    blocking(move || {
        let host = sandbox::host_level(&config)?;
        Ok(SandboxReport {
            level: sandbox::level_for(&config, &owner)?,
            host_level: host.level,
            obstacle: host.obstacle,
            level_for_owners: config.sandbox.others_level,
            network: config.sandbox.network,
        })
    })
    .await
}
