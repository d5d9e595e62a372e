//! An isolated session's dealings with the janitor.

use std::path::Path;

use super::{Context, Services};
use crate::api::{Code, Result, Worktree};
use crate::host::blocking;
use crate::host::git::{Origin, WorktreeRecord, attachments, check};
use crate::host::omp::Plan;
use crate::text::Untrusted;

/// Keeps the files that a queued task's prompt names as they are now.
pub(super) async fn set_attachments_aside(Context { session, publisher, .. }: &Context, plan: &Plan) -> Result<()> {
    if let (Some(origin), Some(prompt)) = (&plan.origin, &plan.prompt) {
        publisher.add_notices(attachments::set_aside(&session.config, &session.id, origin, prompt).await?);
    }
    Ok(())
}

pub(super) async fn make_ready(context: &Context, plan: &Plan) -> Result<()> {
    let Context { session, publisher, services, .. } = context;
    let config = &session.config;
    let Some(worktree) = session.snapshot().worktree.clone() else { return Ok(()) };
    let record = match &plan.origin {
        Some(origin) => Some(create(context, origin).await?),
        None => {
            services.janitor.await_turn(config, worktree.clone()).await?;
            load_record(services, &worktree).await?
        }
    };
    make_working_folder(context).await?;
    if let Some(record) = record {
        let prompt = plan.prompt.as_deref().or(plan.carryover.message.as_deref());
        let prompts = format!("{}\n{}", plan.earlier_prompts, prompt.unwrap_or_default());
        publisher.add_notices(services.janitor.bring_attachments(config, &session.id, &record, &prompts).await?);
        attachments::drop_aside(config, &session.id).await;
    }
    Ok(())
}

/// Has it checked, and removed if it holds nothing. Returns what became of it.
pub(super) async fn clean_up(context: &Context, is_swept: bool) -> Option<Worktree> {
    let worktree = context.session.snapshot().worktree.clone()?;
    let reason = tokio::select! {
        biased;
        () = context.services.lifecycle.until_hurried() => "the shutdown left no time to check it".to_owned(),
        checked = have_checked(context, &worktree, is_swept) => match checked {
            Ok(checked) => return Some(checked),
            Err(error) => format!("it could not be checked: {error}"),
        },
    };
    Some(check::kept(worktree, reason))
}

async fn have_checked(context: &Context, worktree: &Worktree, is_swept: bool) -> Result<Worktree> {
    let Context { session, services, .. } = context;
    let config = &session.config;
    attachments::drop_aside(config, &session.id).await;
    if let Some(record) = load_record(services, worktree).await? {
        services.janitor.locate(config, record, None).await?;
    }
    services.janitor.check(config, &session.id, worktree, is_swept).await
}

async fn load_record(services: &Services, worktree: &Worktree) -> Result<Option<WorktreeRecord>> {
    let name = worktree.name().to_owned();
    services.ledger.run(move |store| store.worktree(&name)).await
}

async fn create(Context { session, publisher, services, .. }: &Context, origin: &Origin) -> Result<WorktreeRecord> {
    let config = &session.config;
    let janitor = &services.janitor;
    // The place for worktrees may have changed while the task was queued.
    let path = origin.place(config, &session.id).await?;
    let record = WorktreeRecord::new(&session.snapshot(), origin.clone(), path);
    publisher.update(|snapshot| {
        snapshot.cwd = origin.cwd_in(&record.path);
        snapshot.worktree = Some(record.worktree());
    });
    let created = janitor.create(config, record).await?;
    publisher.add_notices(created.notices.clone());
    let record = match origin.setup_command(config) {
        Some(command) => {
            publisher.update(|snapshot| snapshot.activity = Some(Untrusted::new("Setting up the worktree")));
            janitor.set_up(config, created, command.clone()).await?
        }
        None => created.record,
    };
    janitor.copy_hooks(config, record.clone()).await?;
    Ok(record)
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
