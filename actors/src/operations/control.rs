//! Operations on one open session.

use lemon_omp_protocol::session::{Command, Reply};

use super::Caller;
use super::once::once;
use crate::api::params::{Cancel, Close, Configure, SendMessage};
use crate::api::results::{Cancelled, OneSession, Receipt};
use crate::api::{Entry, Error, Prompt, Result, SendMode, Status};
use crate::clock;
use crate::invocation::{Live, recorder};
use crate::janitor::{WorktreeRecord, attachments};

pub async fn send(caller: &Caller, params: SendMessage) -> Result<Receipt> {
    caller.check_prompt(&params.message)?;
    once(caller, params.idempotency_key.clone(), params, deliver).await
}

async fn deliver(caller: Caller, params: SendMessage) -> Result<Receipt> {
    let live = caller.find_open(&params.id).await?;
    if *caller.tree.draining.borrow() {
        return Err(Error::shutting_down());
    }
    let message = with_named_files(&caller, &live, params.message).await?;
    match live.command(Command::Send(message, params.mode.unwrap_or(SendMode::Steer))).await? {
        Reply::Delivered(delivery) => {
            // So that a crash reports it as not sent. It is accepted all the same, and the ledger counts its own failure.
            recorder::save(&caller.tree, &live, live.snapshot()).await.ok();
            Ok(Receipt { accepted: true, delivery })
        }
        other => Err(other.unexpected()),
    }
}

/// Gives an isolated worker the files that the message names.
async fn with_named_files(caller: &Caller, live: &Live, message: Prompt) -> Result<Prompt> {
    let session = live.snapshot();
    let is_ready = matches!(session.status, Status::Running | Status::Idle);
    let Some(worktree) = session.worktree.as_ref().filter(|_| is_ready && message.contains('@')) else {
        return Ok(message);
    };
    let Some(mut record) = WorktreeRecord::load(&caller.tree, worktree.name()).await? else { return Ok(message) };
    record.origin.subfolder =
        session.cwd.strip_prefix(&worktree.path).unwrap_or_default().trim_start_matches('/').to_owned();
    for notice in attachments::bring(&caller.tree, &live.id, &record, &message).await? {
        live.log(Entry::Notice { text: notice.into() }, clock::unix_ms());
    }
    Ok(attachments::anchored(&record.origin, message).await)
}

pub async fn configure(caller: &Caller, params: Configure) -> Result<OneSession> {
    let live = caller.find_open(&params.id).await?;
    live.command(Command::Configure(params.model, params.thinking)).await?;
    Ok(OneSession { session: live.snapshot() })
}

pub async fn cancel(caller: &Caller, params: Cancel) -> Result<Cancelled> {
    let live = caller.find_open_in_any_mode(&params.id).await?;
    if live.snapshot().status == Status::Queued {
        live.close().await;
    } else {
        live.command(Command::Cancel).await?;
    }
    Ok(Cancelled { cancelled: true })
}

pub async fn close(caller: &Caller, params: Close) -> Result<OneSession> {
    Ok(OneSession { session: caller.find_open_in_any_mode(&params.id).await?.close().await })
}
