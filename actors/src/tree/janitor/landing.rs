//! The steps that a merge and a batch of the merge queue share.
//!
//! ```text
//! freeze the work ─▶ record the intent ─▶ build the commits, with the hooks ─▶ move the target ─▶ tidy up
//!                                                  ▲──────── the target has moved ───┘
//! ```
//! All is built away from the checkout, which sees only the one step of [`crate::host::checkout`]. Until that step nothing
//! changes on either side, so a refusal, a timeout and a kill all leave both as they were.

use super::builder::Builder;
use super::context::Context;
use super::recovery;
use crate::api::{Code, Error, Remedy, Result};
use crate::host::checkout::{Outcome, Step};
use crate::host::git::{Capture, Frozen, Hooks, Moving, Objects, Target, Workspace, WorktreeRecord, refusal};
use crate::text::Untrusted;

/// How often it is all built again because the target has moved.
pub const MAX_BUILDS: usize = 10;

pub enum Move {
    /// With the checkout whose files have moved with the target.
    Done(Option<String>),
    TargetMoved,
}

/// The work of a worktree that nobody is changing, and that is in no half-done operation.
pub async fn capture_to_land<'a>(context: &'a Context, record: &WorktreeRecord) -> Result<Capture<'a>> {
    recovery::tidy_up(context, record).await?;
    if let Some(busy) = context.users_of(record).into_iter().find(|user| user.status.is_busy()) {
        let message = format!("{} is still working", record.name_user(&busy));
        return Err(refusal::new(message, "wait for its turn, or cancel it"));
    }
    record.require_mergeable(&context.config).await?;
    context.capture(record, Objects::Repository).await
}

pub async fn target_tip(context: &Context, record: &WorktreeRecord) -> Result<String> {
    record.origin.target(&context.config).await?.ok_or_else(|| target_gone(record))
}

/// `work` is made the worker's own commit once the target has moved.
pub async fn move_target(
    builder: &mut Builder<'_>,
    target: Target<'_>,
    step: Step,
    work: Option<Frozen>,
) -> Result<Move> {
    builder.record_move(Moving { checkout: target.checkout.clone(), commit: step.new.clone(), work }).await?;
    match target.take_step(step).await? {
        Outcome::Taken { is_checked_out } => Ok(Move::Done(target.checkout.filter(|_| is_checked_out))),
        other => target.check(other).map(|()| Move::TargetMoved),
    }
}

/// It cannot take the merge back, so its failure is only a note.
pub async fn run_post_hook(context: &Context, hooks: &Hooks<'_>, hook: PostHook<'_>) -> Option<Untrusted> {
    let config = &context.config;
    let (name, arguments, folder) = match hook {
        PostHook::Commit(worktree) => ("post-commit", &[][..], &*worktree.path),
        PostHook::Merge(checkout) => ("post-merge", &["0"][..], checkout),
    };
    if !hooks.has_any(&[name]).await {
        return None;
    }
    let workspace = match hook {
        PostHook::Commit(worktree) => worktree.workspace(config).await,
        PostHook::Merge(checkout) => Workspace::in_folder(config, checkout).await,
    };
    let said = match workspace {
        Ok(workspace) => {
            hooks.run(&workspace, folder, name, arguments, context.lifecycle.until_stopping()).await.err()?
        }
        Err(error) => error.to_string(),
    };
    Some(format!("the merge stands, but the {name} hook failed: {said}").into())
}

/// Each with the place that it runs in.
#[derive(Clone, Copy)]
pub enum PostHook<'a> {
    Commit(&'a WorktreeRecord),
    Merge(&'a str),
}

pub fn kept_moving(record: &WorktreeRecord) -> Error {
    let target = record.origin.target_name();
    refusal::new(format!("nothing was merged, because {target} moved {MAX_BUILDS} times meanwhile"), "merge again")
}

fn target_gone(record: &WorktreeRecord) -> Error {
    let origin = &record.origin;
    let refuse = |cause: String, remedy| {
        Code::MergeRefused.error(format!("nothing was merged, because {cause}")).remedy(remedy).session(&record.id)
    };
    if origin.head_ref.is_some() {
        refuse(format!("the branch {} is gone", origin.target_name()), Remedy::RestoreBranchOrFetch)
    } else {
        refuse(
            format!("{} has left the commit that the worker began at", origin.checkout),
            Remedy::RestoreCommitOrFetch,
        )
    }
}
