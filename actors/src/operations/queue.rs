//! Holding the queue by hand. The ledger comes first, so that what is answered outlives the daemon.

use super::Caller;
use crate::api::params::{Pause, Unpause};
use crate::api::results::HoldList;
use crate::api::{Name, Result};
use crate::host::clock;

/// `omp.queue.pause`
pub async fn pause(caller: &Caller, params: Pause) -> Result<HoldList> {
    let provider = params.provider.as_ref().map(Name::to_string);
    let since = clock::unix_ms();
    let stored = provider.clone();
    caller.services.ledger.run(move |store| store.save_pause(stored.as_deref(), since)).await?;
    caller.services.admission.pause(provider, since).await?;
    list(caller).await
}

/// `omp.queue.unpause`
pub async fn unpause(caller: &Caller, params: Unpause) -> Result<HoldList> {
    let provider = params.provider.as_ref().map(Name::to_string);
    let stored = provider.clone();
    caller.services.ledger.run(move |store| store.delete_pauses(stored.as_deref())).await?;
    caller.services.admission.unpause(provider).await?;
    list(caller).await
}

async fn list(caller: &Caller) -> Result<HoldList> {
    Ok(HoldList { holds: caller.services.admission.holds(&caller.view).await?, unreachable: Vec::new() })
}
