//! Showing a worker's work, and handing it out. Nothing here changes the worktree.

use super::context::Context;
use crate::api::results::{Bundled, Changes};
use crate::api::{CommitId, KeptWorktree, Result};
use crate::host::git::{self, DiskUsage, Objects, WorktreeRecord, locate};
use crate::text::Untrusted;

pub async fn diff(context: &Context, record: WorktreeRecord, with_patch: bool) -> Result<Changes> {
    let work = context.capture(&record, Objects::Scratch).await?;
    git::review::diff(&record, &work, with_patch).await
}

pub async fn bundle(context: &Context, record: WorktreeRecord, have: Vec<CommitId>) -> Result<Bundled> {
    let work = context.capture(&record, Objects::Repository).await?;
    git::bundle::write(&context.config, &record, &work, &have).await
}

pub async fn inspect(context: &Context, record: WorktreeRecord) -> Option<KeptWorktree> {
    let is_in_repository = locate::is_in_repository(&context.config, &record).await;
    if !is_in_repository && locate::was_removed_with_git(&record).await {
        match context.forget(&record).await {
            Ok(()) => tracing::info!(worktree = %record.id, "forgot a worktree that was removed with git"),
            Err(error) => tracing::warn!(worktree = %record.id, %error, "cannot forget a removed worktree"),
        }
        return None;
    }
    // Where git cannot tell, the listing says so by leaving it out.
    let merged = async { if is_in_repository { is_merged(context, &record).await.ok() } else { None } };
    let (usage, merged) = tokio::join!(DiskUsage::of(&record.path), merged);
    let reason = if !is_in_repository {
        Some(Untrusted::new("its repository is gone"))
    } else if !record.has_folder().await {
        Some(Untrusted::new("its folder is gone"))
    } else {
        record.reason.clone()
    };
    Some(KeptWorktree {
        branch: record.branch(),
        id: record.id,
        title: record.title,
        path: record.path,
        repo: record.origin.checkout,
        created_at: record.created_at,
        bytes: usage.bytes,
        reason,
        merged,
    })
}

async fn is_merged(context: &Context, record: &WorktreeRecord) -> Result<bool> {
    let work = context.capture(record, Objects::Scratch).await?;
    git::review::is_merged(&context.config, record, &work).await
}
