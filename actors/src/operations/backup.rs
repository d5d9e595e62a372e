//! Copies of the ledger.

use std::path::Path;

use super::Caller;
use crate::api::Result;
use crate::api::params::Backup;
use crate::api::results::BackedUp;

/// `omp.backup`
pub async fn backup(caller: &Caller, Backup { file }: Backup) -> Result<BackedUp> {
    caller.require_unbound("a backup")?;
    let bytes = caller.services.ledger.back_up(Path::new(&*file)).await?;
    Ok(BackedUp { file, bytes })
}
