//! Following a worktree or a repository that the user has moved.

use super::context::Context;
use crate::api::Result;
use crate::host::git::{WorktreeRecord, locate};

pub async fn run(context: &Context, before: WorktreeRecord, moved: WorktreeRecord) -> Result<WorktreeRecord> {
    let current = context.reload(&before).await?;
    let record = WorktreeRecord { origin: moved.origin, path: moved.path, inode: moved.inode, ..current };
    locate::repair_links(&context.config, &record).await?;
    context.save(&record, None).await?;
    let old = before.worktree();
    let new = record.worktree();
    context.ledger.run(move |store| store.follow_worktree(&old, &new)).await?;
    tracing::info!(worktree = %record.id, checkout = record.origin.checkout, path = record.path, "followed a move");
    Ok(record)
}
