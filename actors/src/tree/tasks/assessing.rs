//! The jobs that have the janitor look at one task's worktree.

use lemon_omp_protocol::task::{Assessment, Leftover};

use super::TaskRecord;
use super::context::Context;
use crate::api::Result;
use crate::tree::janitor::{Assess, Depth};

pub async fn assess(context: &Context, record: &TaskRecord, has_turn_failed: bool) -> Result<Assessment> {
    // A worktree in which nothing was done has gone with its session.
    let Some(worktree) = context.worktree_of(record).await? else { return Ok(Assessment::default()) };
    let depth = match (has_turn_failed, record.progress.was_sent_back()) {
        (true, _) => Depth::OnlyMeasure,
        (false, false) => Depth::Check,
        (false, true) => Depth::CheckMerged,
    };
    let order = Assess { check: record.check().cloned(), setup: record.project.setup.clone(), depth };
    context.arguments.janitor.assess(&context.config_of(record), &worktree, &order).await
}

/// Any doubt means keep.
pub async fn clear_away(context: &Context, record: &TaskRecord) -> Leftover {
    let stays = match context.worktree_of(record).await {
        Ok(Some(worktree)) => context.arguments.janitor.clear_away(&context.config_of(record), &worktree).await,
        Ok(None) => Ok(false),
        Err(error) => Err(error),
    };
    match stays {
        Ok(false) => Leftover::Removed,
        Ok(true) => Leftover::Kept,
        Err(error) => {
            tracing::warn!(task = %record.id, code = error.code().map(|code| code.as_str()), "its worktree is kept");
            Leftover::Kept
        }
    }
}
