//! Making a session's worktree, and recording which of its files are not the worker's.

use std::path::PathBuf;

use super::context::Context;
use crate::api::Result;
use crate::host::git::attachments::Attachments;
use crate::host::git::{Manifest, Registration, SetupFiles, WorktreeRecord, copy_ignored_hooks};

pub struct Created {
    pub record: WorktreeRecord,
    checked_out: Manifest,
    /// What could not be made as it is in the checkout.
    pub notices: Vec<String>,
}

pub async fn create(context: &Context, record: WorktreeRecord) -> Result<Created> {
    context.save(&record, None).await?;
    let site = record.site();
    let created = check_out(context, record).await;
    if created.is_err() {
        // The check at the session's end deals with the branch and the record.
        site.scrap().await;
    }
    created
}

async fn check_out(context: &Context, mut record: WorktreeRecord) -> Result<Created> {
    let registration = Registration {
        site: record.site(),
        checkout: record.origin.checkout.clone(),
        commit: record.origin.base.clone(),
        branch: Some(record.branch()),
    };
    let notices = context.check_out(registration).await?;
    let checked_out = record.take_baseline(&context.config).await?;
    context.save(&record, None).await?;
    Ok(Created { record, checked_out, notices })
}

pub async fn set_up(context: &Context, created: Created, command: String) -> Result<WorktreeRecord> {
    let Created { mut record, checked_out, .. } = created;
    // It is stopped by being dropped, when its session leaves.
    let no_stop = std::future::pending::<()>();
    let workspace = record.workspace(&context.config).await?;
    record.site().set_up(&context.config, workspace, &command, &record.origin.checkout, no_stop).await?;
    let set_up = record.take_baseline(&context.config).await?;
    let made = SetupFiles::between(&checked_out, &set_up);
    record.was_set_up = !made.is_empty();
    context.save(&record, Some(made)).await?;
    Ok(record)
}

pub async fn copy_hooks(context: &Context, record: WorktreeRecord) -> Result<()> {
    let copied = copy_ignored_hooks(&context.config, &record).await?;
    record_as_brought(context, record, copied).await
}

/// Returns notices.
pub async fn bring_attachments(context: &Context, record: WorktreeRecord, missing: Attachments) -> Result<Vec<String>> {
    let record = context.reload(&record).await?;
    let copied = missing.copy_to(&record.path).await?;
    record_as_brought(context, record, copied.files).await?;
    Ok(copied.notices)
}

async fn record_as_brought(context: &Context, mut record: WorktreeRecord, files: Vec<PathBuf>) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let earlier = context.setup_files(&record).await?;
    record.brought.extend(files.iter().map(|file| file.display().to_string()));
    record.was_set_up = true;
    let setup = earlier.including(&record.path, files).await?;
    context.save(&record, Some(setup)).await
}
