//! Merging one worker's work into its target branch, at once and with no check.

use super::builder::Builder;
use super::candidate::Candidate;
use super::context::Context;
use super::landing::{self, MAX_BUILDS, Move, PostHook};
use super::recovery;
use crate::api::params::Merge;
use crate::api::results::Merged;
use crate::api::{Code, Result};
use crate::host::checkout::Step;
use crate::host::git::{Hooks, Target, WorktreeRecord};

pub async fn run(context: &Context, record: WorktreeRecord, request: Merge) -> Result<Merged> {
    let record = context.reload(&record).await?;
    let merged = merge(context, &record, &request).await;
    let id = &record.id;
    let checkout = &record.origin.checkout;
    match &merged {
        Ok(Merged { into, commit, .. }) => tracing::info!(worktree = %id, checkout, into, commit, "merged"),
        // Not its message, which may quote a hook.
        Err(error) => tracing::info!(worktree = %id, checkout, code = error.code().map(Code::as_str), "not merged"),
    }
    merged
}

async fn merge(context: &Context, record: &WorktreeRecord, request: &Merge) -> Result<Merged> {
    let work = landing::capture_to_land(context, record).await?;
    let hooks = Hooks::of(&context.config, &record.origin).await?;
    let message = request.message.as_ref().map(ToString::to_string);
    let mut merging = Merging {
        context,
        request,
        candidate: Candidate::new(context, record, &work, message).exact(request.state.is_some()),
        builder: Builder::new(context, record, &hooks),
        report: Merged {
            into: record.origin.target_name().to_owned(),
            repo: record.origin.checkout.clone(),
            branch: record.branch(),
            commit: None,
            files: Vec::new(),
            left_out: work.left_out.clone(),
            notes: Vec::new(),
        },
    };
    let landed = merging.land().await;
    let tidied = recovery::tidy_up(context, record).await;
    let updated_checkout = landed?;

    let Merging { builder, mut report, .. } = merging;
    if let Err(error) = tidied {
        report.notes.push(format!("the worktree was not brought up to date: {error}").into());
    }
    if report.commit.is_some() && builder.has_committed_work() && record.has_folder().await {
        report.notes.extend(landing::run_post_hook(context, &hooks, PostHook::Commit(record)).await);
    }
    if let Some(checkout) = updated_checkout {
        report.notes.extend(landing::run_post_hook(context, &hooks, PostHook::Merge(&checkout)).await);
    }
    Ok(report)
}

struct Merging<'a> {
    context: &'a Context,
    request: &'a Merge,
    candidate: Candidate<'a>,
    builder: Builder<'a>,
    report: Merged,
}

impl Merging<'_> {
    /// Returns the checkout whose files have moved with the target.
    async fn land(&mut self) -> Result<Option<String>> {
        for _ in 0..MAX_BUILDS {
            if let Move::Done(checkout) = self.attempt().await? {
                return Ok(checkout);
            }
        }
        Err(landing::kept_moving(self.candidate.record))
    }

    async fn attempt(&mut self) -> Result<Move> {
        let work = self.candidate.work;
        let trial = self.trial_step().await?;
        self.report.files = work.changed_files(&trial.old, &trial.new).await?;
        if self.report.files.is_empty() {
            return Ok(Move::Done(None));
        }
        self.require_shown_state()?;
        let target = Target::find(&self.context.config, &self.candidate.record.origin).await?;
        // Hooks can be slow, so it is worth asking first whether the checkout would take the result.
        if self.builder.may_run_hooks().await {
            target.try_step(trial.clone()).await?;
        }
        let built = self.candidate.merge_onto(&mut self.builder, &trial.old, &trial.new).await?;
        let step = Step { new: built.commit.clone(), ..trial };
        self.report.files = work.changed_files(&step.old, &step.new).await?;
        self.report.notes = self.candidate.carry_submodules(&step.old, &step.new).await?;

        let moved = landing::move_target(&mut self.builder, target, step, Some(built.work)).await?;
        if let Move::Done(_) = moved {
            self.report.commit = Some(built.commit);
        }
        Ok(moved)
    }

    /// From the target as it is now to the tree that the merge would give.
    async fn trial_step(&self) -> Result<Step> {
        let record = self.candidate.record;
        let old = landing::target_tip(self.context, record).await?;
        let new = self.candidate.require_clean(self.candidate.try_merge(&old).await?)?;
        let reason = format!("merge {}: by lemon-omp", record.branch());
        Ok(Step { branch: record.origin.head_ref.clone(), old, new, reason })
    }

    fn require_shown_state(&self) -> Result<()> {
        match &self.request.state {
            Some(shown) if **shown != self.candidate.work.state() => Err(Code::WorktreeChanged
                .error("nothing was merged, because the work has changed since that diff")
                .hint("read the diff again")),
            _ => Ok(()),
        }
    }
}
