//! Showing a worker's work, and handing it out. Nothing here changes the worktree.

use super::context::Context;
use crate::api::results::{Bundled, Changes};
use crate::api::{CommitId, KeptWorktree, Result};
use crate::host::git::{self, DiskUsage, Objects, WorktreeRecord, locate};
use crate::text::Untrusted;

pub async fn diff(context: &Context, record: WorktreeRecord, with_patch: bool) -> Result<Changes> {
    let work = context.capture(&record, Objects::Scratch).await?;
    git::review::diff(&context.config, &record, &work, with_patch).await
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
    let contents = async { if is_in_repository { contents(context, &record).await.ok() } else { None } };
    let (usage, contents) = tokio::join!(DiskUsage::of(&record.path), contents);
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
        merged: contents.map(|contents| contents == Contents::Merged),
        only_ignored: contents == Some(Contents::OnlyIgnored),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Merged,
    OnlyIgnored,
    Other,
}

async fn contents(context: &Context, record: &WorktreeRecord) -> Result<Contents> {
    let work = context.capture(record, Objects::Scratch).await?;
    if git::review::is_merged(&context.config, record, &work).await? {
        return Ok(Contents::Merged);
    }
    let is_only_ignored = git::review::holds_only_ignored(&context.config, record, &work).await?;
    Ok(if is_only_ignored { Contents::OnlyIgnored } else { Contents::Other })
}
