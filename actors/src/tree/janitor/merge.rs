//! Merging a worker's work into its target branch.
//!
//! ```text
//! freeze the work ─▶ record the intent ─▶ build the commits, with the hooks ─▶ move the target ─▶ tidy up
//!                                                  ▲──────── the target has moved ───┘
//! ```
//! All is built away from the checkout, which sees only the one step of [`crate::host::checkout`]. Until that step nothing
//! changes on either side, so a refusal, a timeout and a kill all leave both as they were.

use super::builder::{Builder, CommitDraft, CommitKind};
use super::context::Context;
use super::recovery;
use crate::api::params::Merge;
use crate::api::results::Merged;
use crate::api::{Code, Error, Remedy, Result};
use crate::host::checkout::{Outcome, Step};
use crate::host::git::{
    Capture, Frozen, Hooks, MergeResult, Moving, Objects, Target, WorktreeRecord, refusal, submodules, write_changes,
};

/// How often a merge is built again because its target has moved.
const MAX_BUILDS: usize = 10;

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
    recovery::tidy_up(context, record).await?;
    require_idle_worker(context, record)?;
    record.require_mergeable(&context.config).await?;
    let work = context.capture(record, Objects::Repository).await?;
    let hooks = Hooks::of(&context.config, &record.origin).await?;

    let mut landing = Landing::new(context, record, request, &work, &hooks);
    let landed = landing.land().await;
    let tidied = recovery::tidy_up(context, record).await;
    landed?;
    if let Err(error) = tidied {
        landing.report.notes.push(format!("the worktree was not brought up to date: {error}").into());
    }
    if landing.report.commit.is_some() {
        landing.run_post_hooks().await;
    }
    Ok(landing.report)
}

fn require_idle_worker(context: &Context, record: &WorktreeRecord) -> Result<()> {
    let Some(busy) = context.users_of(record).into_iter().find(|user| user.status.is_busy()) else { return Ok(()) };
    Err(refusal::new(format!("{} is still working", record.name_user(&busy)), "wait for its turn, or cancel it"))
}

struct Landing<'a> {
    context: &'a Context,
    record: &'a WorktreeRecord,
    request: &'a Merge,
    work: &'a Capture<'a>,
    hooks: &'a Hooks<'a>,
    builder: Builder<'a>,
    /// Made by the first build, and used by all later ones.
    frozen: Option<Frozen>,
    report: Merged,
    /// The checkout whose files have moved with the target.
    updated_checkout: Option<String>,
}

#[derive(PartialEq)]
enum Attempt {
    /// The work has landed, or there was nothing to merge.
    Finished,
    TargetMoved,
}

impl<'a> Landing<'a> {
    fn new(
        context: &'a Context,
        record: &'a WorktreeRecord,
        request: &'a Merge,
        work: &'a Capture<'a>,
        hooks: &'a Hooks<'a>,
    ) -> Self {
        let report = Merged {
            into: record.origin.target_name().to_owned(),
            repo: record.origin.checkout.clone(),
            branch: record.branch(),
            commit: None,
            files: Vec::new(),
            left_out: work.left_out.clone(),
            notes: Vec::new(),
        };
        let builder = Builder::new(context, record, hooks);
        Self { context, record, request, work, hooks, builder, frozen: None, report, updated_checkout: None }
    }

    async fn land(&mut self) -> Result<()> {
        for _ in 0..MAX_BUILDS {
            if self.attempt().await? == Attempt::Finished {
                return Ok(());
            }
        }
        let message = format!("nothing was merged, because {} moved {MAX_BUILDS} times meanwhile", self.report.into);
        Err(refusal::new(message, "merge again"))
    }

    async fn attempt(&mut self) -> Result<Attempt> {
        let trial = self.trial_step().await?;
        self.report.files = self.work.changed_files(&trial.old, &trial.new).await?;
        if self.report.files.is_empty() {
            return Ok(Attempt::Finished);
        }
        self.require_shown_state()?;
        let target = Target::find(&self.context.config, &self.record.origin).await?;
        // Hooks can be slow, so it is worth asking first whether the checkout would take the result.
        if self.builder.may_run_hooks().await {
            target.try_step(trial.clone()).await?;
        }
        let frozen = match self.frozen.clone() {
            Some(frozen) => frozen,
            None => self.freeze(&trial).await?,
        };
        self.frozen = Some(frozen.clone());

        let step = Step { new: self.commit_merge(&trial.old, &frozen).await?, ..trial };
        self.report.files = self.work.changed_files(&step.old, &step.new).await?;
        self.carry_submodules(&step).await?;
        self.move_target(target, step, frozen).await
    }

    /// From the target as it is now to the tree that the merge would give.
    async fn trial_step(&self) -> Result<Step> {
        let origin = &self.record.origin;
        let old = origin.target(&self.context.config).await?.ok_or_else(|| target_gone(self.record))?;
        let result = match &self.frozen {
            Some(frozen) => self.work.merge(&old, &frozen.commit).await?,
            None => self.work.try_merge(&old).await?,
        };
        let reason = format!("merge {}: by lemon-omp", self.record.branch());
        Ok(Step { branch: origin.head_ref.clone(), old, new: self.require_clean(result)?, reason })
    }

    fn require_shown_state(&self) -> Result<()> {
        match &self.request.state {
            Some(shown) if **shown != self.work.state() => Err(Code::WorktreeChanged
                .error("nothing was merged, because the work has changed since that diff")
                .hint("read the diff again")),
            _ => Ok(()),
        }
    }

    /// The work as one commit, which no later step of the worker can change.
    async fn freeze(&mut self, trial: &Step) -> Result<Frozen> {
        let work = self.work;
        let frozen_as = |commit| Frozen { head: work.head.clone(), tree: work.tree.clone(), commit };
        let Some(draft) = self.draft_of_work(trial).await? else { return Ok(frozen_as(work.head.clone())) };
        let drafted_tree = draft.tree.clone();
        let frozen = match self.builder.commit(draft).await {
            Ok(commit) => frozen_as(commit),
            Err(refused) => return Err(self.refusal_with_fixes(&drafted_tree, refused).await),
        };
        self.check_changes_by_hooks(&drafted_tree, &frozen).await?;
        Ok(frozen)
    }

    /// `None` if the worker's own last commit will do.
    async fn draft_of_work(&self, trial: &Step) -> Result<Option<CommitDraft>> {
        let work = self.work;
        let draft = |tree: &str, parents| CommitDraft {
            kind: CommitKind::Work,
            tree: tree.to_owned(),
            parents,
            message: self.chosen_message().unwrap_or_else(|| self.title()),
        };
        // In the first two cases one commit replaces the worker's, which would bring what no diff has shown.
        if work.disowned_base.is_some() {
            Ok(Some(draft(&trial.new, vec![trial.old.clone()])))
        } else if work.history_holds_setup().await? {
            Ok(Some(draft(&work.tree, work.foundation.clone())))
        } else if work.is_committed().await? {
            Ok(None)
        } else {
            Ok(Some(draft(&work.tree, vec![work.head.clone()])))
        }
    }

    async fn check_changes_by_hooks(&self, drafted_tree: &str, frozen: &Frozen) -> Result<()> {
        let changed = self.work.changed_files(drafted_tree, &frozen.commit).await?;
        let changed: Vec<_> = changed.into_iter().map(|file| file.path).collect();
        if changed.iter().any(|path| self.work.hides(path.as_ref())) {
            let what = "nothing was merged, because a hook added files of the set-up";
            return Err(refusal::with_files(Code::MergeRefused, what, changed).hint("have git ignore them"));
        }
        if !changed.is_empty() && self.request.state.is_some() {
            frozen.adopt(&self.context.config, self.record).await?;
            let what = "nothing was merged, because your hooks changed files since that diff";
            let error = refusal::with_files(Code::WorktreeChanged, what, changed);
            return Err(error.hint("read the diff again; it shows their changes"));
        }
        Ok(())
    }

    /// A formatter mends files and fails, and passes at the next try. So its changes go to the worker's files.
    async fn refusal_with_fixes(&self, drafted_tree: &str, refused: Error) -> Error {
        match self.keep_fixes(drafted_tree).await {
            Ok(true) => {
                refused.hint(format!("what it changed is now in {}; read the diff and merge again", self.record.path))
            }
            Ok(false) => refused,
            Err(error) => {
                let code = error.code().map(Code::as_str);
                tracing::debug!(worktree = %self.record.id, code, "cannot keep what a hook changed");
                refused
            }
        }
    }

    /// Returns whether there were any.
    async fn keep_fixes(&self, drafted_tree: &str) -> Result<bool> {
        let Some(fixed) = self.builder.tree_after_hooks(drafted_tree).await? else { return Ok(false) };
        if !self.record.has_folder().await {
            return Ok(false);
        }
        write_changes(&self.context.config, self.record, drafted_tree, &fixed).await?;
        Ok(true)
    }

    async fn commit_merge(&mut self, target_tip: &str, frozen: &Frozen) -> Result<String> {
        // Merged anew, since a hook may have changed the work.
        let result = self.work.merge(target_tip, &frozen.commit).await?;
        let usual_message = || format!("Merge branch '{}'\n\n{}", self.record.branch(), self.title());
        let draft = CommitDraft {
            kind: CommitKind::Merge,
            tree: self.require_clean(result)?,
            parents: vec![target_tip.to_owned(), frozen.commit.clone()],
            message: self.chosen_message().unwrap_or_else(usual_message),
        };
        self.builder.commit(draft).await
    }

    async fn carry_submodules(&mut self, step: &Step) -> Result<()> {
        let config = &self.context.config;
        self.report.notes.clear();
        for link in self.work.changed_submodules(&step.old, &step.new).await? {
            let note = submodules::carry(config, self.record, &self.work.setup, &link.path, &link.new.object).await?;
            self.report.notes.push(note.into());
        }
        Ok(())
    }

    async fn move_target(&mut self, target: Target<'_>, step: Step, frozen: Frozen) -> Result<Attempt> {
        let commit = step.new.clone();
        let moving = Moving { checkout: target.checkout.clone(), commit: commit.clone(), work: Some(frozen) };
        self.builder.record_move(moving).await?;
        let outcome = target.take_step(step).await?;
        let Outcome::Taken { is_checked_out } = outcome else {
            target.check(outcome)?;
            return Ok(Attempt::TargetMoved);
        };
        self.report.commit = Some(commit);
        if is_checked_out {
            self.updated_checkout = target.checkout;
        }
        Ok(Attempt::Finished)
    }

    /// Those that follow a commit in the worktree and a merge in the checkout. They cannot take either back.
    async fn run_post_hooks(&mut self) {
        let record = self.record;
        if self.builder.has_committed_work() && record.has_folder().await {
            self.run_post_hook(&record.path, "post-commit", &[]).await;
        }
        if let Some(checkout) = self.updated_checkout.clone() {
            self.run_post_hook(&checkout, "post-merge", &["0"]).await;
        }
    }

    async fn run_post_hook(&mut self, folder: &str, name: &str, arguments: &[&str]) {
        if let Err(said) = self.hooks.run(folder, name, arguments, self.context.lifecycle.until_stopping()).await {
            self.report.notes.push(format!("the merge stands, but the {name} hook failed: {said}").into());
        }
    }

    /// Returns the merged tree.
    fn require_clean(&self, result: MergeResult) -> Result<String> {
        let files = match result {
            MergeResult::Clean(tree) => return Ok(tree),
            MergeResult::Conflicts(files) => files,
        };
        let target = self.record.origin.target_name();
        let cure = match &self.work.disowned_base {
            Some(base) => format!("commit, run `git rebase --onto {target} {base:.12}`"),
            None => format!("merge {target} into its branch"),
        };
        Err(refusal::with_files(Code::MergeConflict, "nothing was merged, because these files conflict", files)
            .hint(format!("have the worker {cure} and resolve them, or do that in {}", self.record.path)))
    }

    fn chosen_message(&self) -> Option<String> {
        self.request.message.as_ref().map(ToString::to_string)
    }

    fn title(&self) -> String {
        match &self.record.title {
            Some(title) => title.line(72).to_string(),
            None => format!("Work of {}", self.record.id),
        }
    }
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
