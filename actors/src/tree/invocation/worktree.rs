//! An isolated session's dealings with the janitor.

use std::path::Path;

use super::Context;
use crate::api::{Code, Result, Worktree};
use crate::host::blocking;
use crate::host::omp::Plan;
use crate::text::Untrusted;
use crate::tree::janitor::{self, Origin, WorktreeRecord, attachments};

/// Keeps the files that a queued task's prompt names as they are now.
pub(super) async fn set_attachments_aside(Context { session, publisher, .. }: &Context, plan: &Plan) -> Result<()> {
    if let (Some(origin), Some(prompt)) = (&plan.origin, &plan.prompt) {
        publisher.add_notices(attachments::set_aside(&session.config, &session.id, origin, prompt).await?);
    }
    Ok(())
}

pub(super) async fn make_ready(context: &Context, plan: &Plan) -> Result<()> {
    let Context { session, publisher, services, .. } = context;
    let Some(worktree) = session.snapshot().worktree.clone() else { return Ok(()) };
    let janitor = services.janitor.with_config(&session.config);
    let record = match &plan.origin {
        Some(origin) => Some(create(context, origin).await?),
        None => {
            janitor::await_turn(&janitor, &worktree.path).await?;
            WorktreeRecord::load(&janitor, worktree.name()).await?
        }
    };
    make_working_folder(context).await?;
    if let Some(record) = record {
        let prompts = format!("{}\n{}", plan.earlier_prompts, plan.prompt.as_deref().unwrap_or_default());
        publisher.add_notices(attachments::bring(&janitor, &session.id, &record, &prompts).await?);
        attachments::drop_aside(&session.config, &session.id).await;
    }
    Ok(())
}

/// Has it checked, and removed if it holds nothing. Returns what became of it.
pub(super) async fn clean_up(Context { session, services, .. }: &Context, is_swept: bool) -> Option<Worktree> {
    let snapshot = session.snapshot();
    let worktree = snapshot.worktree.as_ref()?;
    let janitor = services.janitor.with_config(&session.config);
    Some(janitor::clean_up(&janitor, &session.id, worktree, is_swept).await)
}

async fn create(Context { session, publisher, services, .. }: &Context, origin: &Origin) -> Result<WorktreeRecord> {
    let config = &session.config;
    let janitor = services.janitor.with_config(config);
    // The place for worktrees may have changed while the task was queued.
    let path = origin.place(config, &session.id).await?;
    let record = WorktreeRecord::new(&session.snapshot(), origin.clone(), path);
    publisher.update(|snapshot| {
        snapshot.cwd = origin.cwd_in(&record.path);
        snapshot.worktree = Some(record.worktree());
    });
    let mut created = janitor::create(&janitor, record).await?;
    publisher.add_notices(std::mem::take(&mut created.notices));
    if let Some(command) = &config.worktree_setup {
        publisher.update(|snapshot| snapshot.activity = Some(Untrusted::new("Setting up the worktree")));
        janitor::set_up(&janitor, &mut created, command).await?;
    }
    janitor::copy_hooks(&janitor, &created.record).await?;
    Ok(created.record)
}

/// Git does not check out a folder that is empty or untracked.
async fn make_working_folder(context: &Context) -> Result<()> {
    let session = context.session.snapshot();
    blocking(move || {
        let failure = |cause: String| Code::WorktreeFailed.error(format!("cannot work in {}: {cause}", session.cwd));
        if !session.worktree.as_ref().is_some_and(|worktree| Path::new(&worktree.path).is_dir()) {
            return Err(failure("its worktree has just been removed; resume again for a new one".to_owned()));
        }
        std::fs::create_dir_all(&session.cwd).map_err(|error| failure(error.to_string()))
    })
    .await
}
