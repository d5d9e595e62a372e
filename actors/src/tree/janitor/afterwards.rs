//! What becomes of a task's worktree once its work has landed, or when it starts again.

use super::context::Context;
use super::{recovery, remove};
use crate::api::Result;
use crate::host::git::{Objects, Origin, WorktreeRecord, removal, rewind};

/// Removes the worktree of a landed task if nothing in it would be lost. Returns whether it stays.
pub async fn clear_away(context: &Context, record: WorktreeRecord) -> Result<bool> {
    let config = &context.config;
    let Some(record) = context.load(&record.id).await? else { return Ok(false) };
    recovery::tidy_up(context, &record).await?;
    if !context.users_of(&record).is_empty() {
        return Ok(true);
    }
    if let Some(landed) = record.landed(config).await? {
        landed.work.adopt(config, &record).await?;
    }
    let loss = removal::loss(config, &record).await;
    let would_lose = [loss.commits, loss.uncommitted, loss.ignored, loss.warnings].iter().any(|list| !list.is_empty());
    if would_lose || !context.users_of(&record).is_empty() {
        return Ok(true);
    }
    removal::destroy(config, &record).await?;
    tracing::info!(worktree = %record.id, path = record.path, "removed the worktree of a landed task");
    context.forget(&record).await?;
    Ok(false)
}

/// Puts the worktree on the base of `origin`. Returns the branch that keeps what was in it.
pub async fn start_again(context: &Context, record: WorktreeRecord, origin: Origin) -> Result<Option<String>> {
    let record = context.reload(&record).await?;
    remove::require_unused(context, &record)?;
    recovery::tidy_up(context, &record).await?;
    let work = context.capture(&record, Objects::Repository).await?;
    let kept_on = rewind::rewind(&context.config, &record, &work, &origin.base).await?;
    let origin = Origin { base: origin.base, setup: origin.setup, ..record.origin.clone() };
    // The first attempt may have had git ignore them. They count as the set-up's, so they stay out of the work.
    let leftovers = rewind::untracked_files(&context.config, &record).await?;
    let setup = context.setup_files(&record).await?.including(&record.path, leftovers).await?;
    let was_set_up = !setup.is_empty();
    context.save(&WorktreeRecord { origin, landed: None, was_set_up, ..record }, Some(setup)).await?;
    Ok(kept_on)
}
