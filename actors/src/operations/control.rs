//! Operations on one open session.

use std::sync::Arc;

use lemon_omp_protocol::session::{Command, Reply};
use lemon_omp_protocol::task::Stage;

use super::Caller;
use super::lookup::Found;
use super::once::once;
use crate::api::params::{Cancel, Close, Configure, SendMessage};
use crate::api::results::{Cancelled, OneSession, Receipt};
use crate::api::{Error, Prompt, Result, SendMode, SessionId, Snapshot, Status};
use crate::host::git::attachments;
use crate::tree::invocation::{LiveSession, exchange_git};
use crate::tree::tasks::TaskRecord;

/// `omp.sessions.send`
pub async fn send(caller: &Caller, params: SendMessage) -> Result<Receipt> {
    caller.check_prompt(&params.message)?;
    once(caller, params.idempotency_key.clone(), params, deliver).await
}

pub(super) async fn deliver(caller: Caller, params: SendMessage) -> Result<Receipt> {
    let live = caller.find_open(&params.id).await?;
    if caller.services.lifecycle.is_draining() {
        return Err(Error::shutting_down());
    }
    exchange_git(&caller.services.ledger, &caller.config, &live.snapshot()).await;
    let message = with_named_files(&caller, &live, params.message).await?;
    match live.command(Command::Send(message, params.mode.unwrap_or(SendMode::Steer))).await? {
        Reply::Delivered(delivery) => {
            // So that a crash reports it as not sent. It is accepted even if the ledger fails.
            live.record().await;
            Ok(Receipt { accepted: true, delivery })
        }
        other => Err(other.unexpected()),
    }
}

/// Gives an isolated worker the files that the message names.
async fn with_named_files(caller: &Caller, live: &LiveSession, message: Prompt) -> Result<Prompt> {
    let session = live.snapshot();
    let is_ready = matches!(session.status, Status::Running | Status::Idle) || session.parked.is_some();
    if !is_ready || !message.contains('@') {
        return Ok(message);
    }
    let Some(worktree) = &session.worktree else { return Ok(message) };
    let Some(mut record) = caller.worktree_record(worktree.name()).await? else { return Ok(message) };
    // A resumed session may work in another folder of it than the first one did.
    let subfolder = session.cwd.strip_prefix(&worktree.path).unwrap_or_default();
    record.origin.subfolder = subfolder.trim_start_matches('/').to_owned();
    let notices = caller.services.janitor.bring_attachments(&caller.config, &live.id, &record, &message).await?;
    live.log_notices(notices).await;
    Ok(attachments::anchored(&record.origin, message).await)
}

/// `omp.sessions.configure`
pub async fn configure(caller: &Caller, params: Configure) -> Result<OneSession> {
    let live = caller.find_open(&params.id).await?;
    live.command(Command::Configure(params.model, params.thinking)).await?;
    Ok(OneSession { session: live.snapshot() })
}

/// `omp.sessions.cancel`
pub async fn cancel(caller: &Caller, params: Cancel) -> Result<Cancelled> {
    let session = caller.find(&params.id).await?.snapshot();
    let is_due = |task: Arc<TaskRecord>| matches!(task.stage(), Stage::Waiting(_) | Stage::Starting(_));
    if caller.task_of(&session.id).is_some_and(is_due) {
        close_task(caller, &session.id, "it was cancelled").await?;
        return Ok(Cancelled { cancelled: true });
    }
    let live = caller.find_open_in_any_mode(&params.id).await?;
    cancel_open(caller, &live).await?;
    Ok(Cancelled { cancelled: true })
}

async fn cancel_open(caller: &Caller, live: &LiveSession) -> Result<()> {
    loop {
        live.until_steady().await;
        if live.snapshot().status == Status::Queued {
            caller.drop_task(&live.id, "it was cancelled").await?;
            live.close().await;
            return Ok(());
        }
        let answer = live.command(Command::Cancel).await;
        if !live.was_leaving(&answer) {
            return answer.map(drop);
        }
    }
}

/// `omp.sessions.close`
pub async fn close(caller: &Caller, params: Close) -> Result<OneSession> {
    let id = caller.find(&params.id).await?.snapshot().id.clone();
    if caller.task_of(&id).is_some() {
        return Ok(OneSession { session: close_task(caller, &id, "it was closed").await? });
    }
    Ok(OneSession { session: caller.find_open_in_any_mode(&id.into()).await?.close().await })
}

/// The task is dropped first, or the end of its session would lead to a check or another turn.
async fn close_task(caller: &Caller, id: &SessionId, reason: &str) -> Result<Arc<Snapshot>> {
    caller.drop_task(id, reason).await?;
    match caller.find(&id.clone().into()).await? {
        Found::Live(live) => Ok(live.close().await),
        Found::Stored(session) => Ok(session),
    }
}
