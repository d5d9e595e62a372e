//! Keeping or removing the worktree of a session that has ended. Any doubt means keep.

use super::context::Context;
use crate::api::{Result, SessionId, Worktree};
use crate::host::folders;
use crate::host::git::check::{self, Counts, kept};
use crate::host::git::{DiskUsage, SetupFiles, WorktreeRecord};

pub async fn run(context: &Context, session: SessionId, worktree: Worktree, is_swept: bool) -> Result<Worktree> {
    let Some(record) = context.load(worktree.name()).await? else { return Ok(without_record(worktree).await) };
    let brought_over = bring_over(context, &session, &record).await;
    let counts = Counts::of(&context.config, &record).await;
    let worktree = Worktree {
        path: record.path.clone(),
        repo: record.origin.checkout.clone(),
        dirty: counts.dirty,
        commits: counts.commits,
        ..worktree
    };
    let verdict = match brought_over {
        Ok(()) => reason_to_keep(context, &session, &record, counts, is_swept).await,
        Err(error) => Err(error),
    };
    let reason = match verdict {
        Ok(Some(reason)) => reason,
        Err(error) => format!("it could not be checked: {error}"),
        Ok(None) => match remove(context, &record).await {
            Ok(()) => return Ok(Worktree { kept: Some(false), dirty: Some(0), commits: Some(0), ..worktree }),
            Err(error) => format!("it could not be removed: {error}"),
        },
    };
    let worktree = kept(worktree, reason);
    record_as_kept(context, record, &worktree).await;
    Ok(worktree)
}

async fn bring_over(context: &Context, session: &SessionId, record: &WorktreeRecord) -> Result<()> {
    if context.users_of(record).iter().all(|user| user.id == *session) {
        record.put_back_git_file().await?;
    }
    record.exchange(&context.config).await
}

async fn without_record(worktree: Worktree) -> Worktree {
    if folders::exists(&worktree.path).await {
        kept(worktree, "there is no record of how it began".to_owned())
    } else {
        Worktree { kept: Some(false), ..worktree }
    }
}

async fn reason_to_keep(
    context: &Context,
    session: &SessionId,
    record: &WorktreeRecord,
    counts: Counts,
    is_swept: bool,
) -> Result<Option<String>> {
    if !is_swept {
        return Ok(Some("some of the worker's processes may still run".to_owned()));
    }
    let setup = if record.brought.is_empty() { SetupFiles::default() } else { context.setup_files(record).await? };
    if let Some(reason) = check::reason_to_keep(&context.config, record, setup, counts).await? {
        return Ok(Some(reason));
    }
    // Last, so that it sees a session that came while the files were read.
    let other_user = context.users_of(record).into_iter().find(|user| user.id != *session);
    Ok(other_user.map(|user| format!("{} works in it", record.name_user(&user))))
}

async fn remove(context: &Context, record: &WorktreeRecord) -> Result<()> {
    check::remove_untouched(&context.config, record).await?;
    tracing::info!(worktree = %record.id, path = record.path, "removed an untouched worktree");
    // A record that stays is dropped at the next listing.
    if let Err(error) = context.forget(record).await {
        tracing::warn!(worktree = %record.id, %error, "cannot forget a removed worktree");
    }
    Ok(())
}

/// Only listings need this, so the session ends without it too.
async fn record_as_kept(context: &Context, mut record: WorktreeRecord, worktree: &Worktree) {
    record.reason.clone_from(&worktree.reason);
    record.kept_bytes = Some(DiskUsage::of(&record.path).await.bytes);
    if let Err(error) = context.save(&record, None).await {
        tracing::warn!(worktree = %record.id, %error, "cannot record why a worktree is kept");
    }
}
