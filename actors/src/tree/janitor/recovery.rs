//! Tidying up after a merge, by the intent that it recorded. The same steps recover from a kill.

use super::context::Context;
use crate::api::Result;
use crate::host::git::{Moving, Site, Target, WorktreeRecord};
use crate::host::{blocking, folders, keeper};

/// For a merge that an earlier supervisor or janitor left unfinished.
pub async fn run(context: &Context, record: WorktreeRecord) {
    match tidy_up(context, &record).await {
        Ok(()) => tracing::info!(worktree = %record.id, "tidied up after a merge that was cut short"),
        Err(error) => tracing::warn!(worktree = %record.id, %error, "cannot tidy up after a merge that was cut short"),
    }
}

/// The intent stays on record for as long as it is unknown what became of the step.
pub async fn tidy_up(context: &Context, record: &WorktreeRecord) -> Result<()> {
    let config = &context.config;
    let id = record.id.clone();
    let Some(intent) = context.ledger.run(move |store| store.landing(&id)).await? else { return Ok(()) };
    if let Some(stage) = &intent.stage {
        scrap(context, stage).await;
    }
    let mut settled = Ok(());
    let mut adopted = Ok(());
    if let Some(Moving { checkout, commit, work }) = intent.moving {
        let target = Target { config, origin: &record.origin, checkout: if_still_there(checkout).await };
        let outcome = target.recover().await?;
        settled = target.check(outcome);
        if let Some(work) = work
            && target.has_landed(&commit).await?
        {
            adopted = work.adopt(config, record).await;
        }
    }
    let id = record.id.clone();
    context.ledger.run(move |store| store.forget_landing(&id)).await?;
    settled?;
    adopted
}

/// After a kill, a check or a set-up command may still be writing there, so its keeper is waited for.
pub async fn scrap(context: &Context, stage: &Site) {
    let proof = stage.keeper_record(&context.config);
    keeper::await_report(&proof).await;
    stage.scrap().await;
    blocking(move || folders::discard_file(&proof)).await;
}

async fn if_still_there(checkout: Option<String>) -> Option<String> {
    let checkout = checkout?;
    folders::is_dir(&checkout).await.then_some(checkout)
}
