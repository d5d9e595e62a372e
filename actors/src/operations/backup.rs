//! Copies of the ledger.

use std::path::Path;

use super::Caller;
use crate::api::Result;
use crate::api::params::Backup;
use crate::api::results::BackedUp;
use crate::ledger;

pub async fn backup(caller: &Caller, Backup { file }: Backup) -> Result<BackedUp> {
    let bytes = ledger::back_up(&caller.tree, Path::new(&*file)).await?;
    Ok(BackedUp { file, bytes })
}
