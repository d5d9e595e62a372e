//! An isolated session's dealings with the janitor.

use std::path::Path;

use super::{Context, Services};
use crate::api::{Code, Result, SandboxLevel, Snapshot, Status, Worktree};
use crate::host::git::{Origin, Workspace, WorktreeRecord, attachments, check, worktree_around};
use crate::host::omp::Plan;
use crate::host::{Config, blocking};
use crate::text::Untrusted;
use crate::tree::ledger::Ledger;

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

/// What its sandbox is to get. A session that was started in another's worktree shares that one's private git folder.
pub(super) async fn workspace(Context { session, services, .. }: &Context) -> Result<Workspace> {
    let snapshot = session.snapshot();
    match record_around(&services.ledger, &snapshot).await? {
        Some(record) => record.workspace(&session.config).await,
        None => Workspace::in_folder(&session.config, &snapshot.cwd).await,
    }
}

/// Brings the worker's commits over after each turn.
pub(super) async fn follow_turns(Context { session, services, .. }: Context) {
    let mut snapshots = session.watch_snapshot();
    while snapshots.wait_for(|session| session.status == Status::Running).await.is_ok() {
        let turn_ended = snapshots.wait_for(|session| session.status != Status::Running).await;
        let Ok(snapshot) = turn_ended.map(|snapshot| snapshot.clone()) else { return };
        exchange_git(&services.ledger, &session.config, &snapshot).await;
    }
}

/// Makes a confined worker's git and the user's agree: it sees their branches, and they see its commits.
pub async fn exchange_git(ledger: &Ledger, config: &Config, session: &Snapshot) {
    if session.sandbox != SandboxLevel::Off
        && !session.status.has_ended()
        && let Ok(Some(record)) = record_around(ledger, session).await
    {
        record.try_exchange(config).await;
    }
}

async fn record_around(ledger: &Ledger, session: &Snapshot) -> Result<Option<WorktreeRecord>> {
    let own = session.worktree.as_ref().map(|worktree| worktree.name().to_owned());
    let visited = || worktree_around(Path::new(&session.cwd)).map(|(id, _)| id.to_string());
    let Some(name) = own.or_else(visited) else { return Ok(None) };
    let record = ledger.run(move |store| store.worktree(&name)).await?;
    Ok(record.filter(|record| record.holds(session)))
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
