//! Removing kept worktrees at the user's word.
//!
//! A first call lists what would be lost and gives a token for exactly that state. A second call with the token
//! removes them, unless anything has changed in between.

use sha2::{Digest, Sha256};

use super::context::Context;
use crate::api::results::Removal;
use crate::api::{Code, Name, Result};
use crate::host::git::{DiskUsage, WorktreeRecord, removal};
use crate::host::ids::hex;

pub async fn run(context: &Context, records: Vec<WorktreeRecord>, confirm: Option<Name>) -> Result<Removal> {
    let listed = list(context, &records).await?;
    let Some(token) = confirm else { return Ok(listed) };
    if token != listed.confirm {
        return Err(Code::WorktreeChanged
            .error("something changed since it was listed, so nothing was removed")
            .hint("list it again"));
    }
    for record in &records {
        require_unused(context, record)?;
        removal::destroy(&context.config, record).await?;
        tracing::info!(worktree = %record.id, path = record.path, "removed a worktree at the caller's word");
        context.forget(record).await?;
    }
    Ok(Removal { removed: true, ..listed })
}

async fn list(context: &Context, records: &[WorktreeRecord]) -> Result<Removal> {
    let mut worktrees = Vec::new();
    let mut state = Sha256::new();
    for record in records {
        require_unused(context, record)?;
        let loss = removal::loss(&context.config, record).await;
        state.update(format!("{loss:?}"));
        state.update(DiskUsage::of(&record.path).await.stamp);
        worktrees.push(loss);
    }
    let confirm = hex(&state.finalize()[..16]).parse().map_err(|rule| Code::RequestFailed.error(rule))?;
    Ok(Removal { worktrees, removed: false, confirm })
}

pub fn require_unused(context: &Context, record: &WorktreeRecord) -> Result<()> {
    match context.users_of(record).first() {
        None => Ok(()),
        Some(user) => Err(Code::SessionInUse
            .error(format!("{} still works in {}", record.name_user(user), record.path))
            .hint("close it first")),
    }
}
