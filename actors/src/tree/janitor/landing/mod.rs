//! Merging a worker's work into its target branch.
//!
//! ```text
//! freeze the work ─▶ record the intent ─▶ build the commits, with the hooks ─▶ move the target ─▶ tidy up
//!                                                  ▲──────── the target has moved ───┘
//! ```
//! All is built away from the checkout, which sees only the one step of [`crate::host::checkout`]. Until that step nothing
//! changes on either side, so a refusal, a timeout and a kill all leave both as they were.

mod builder;
mod dependencies;
mod hooks;
mod intent;
mod target;

use std::sync::Arc;

use builder::{Builder, Draft};
use hooks::Hooks;
pub use intent::recover_all;
use intent::{Frozen, Moving};

use super::capture::{Capture, Objects};
use super::origin::short;
use super::{WorktreeRecord, job, submodules, users};
use crate::api::params::Merge;
use crate::api::results::Merged;
use crate::api::{Code, Error, Result};
use crate::host::checkout::{Action, Outcome, Step, is_midway};
use crate::text::Untrusted;
use crate::tree::janitor::Janitor;

const NAMED_FILES: usize = 20;
/// How often a merge is built again because its target has moved.
const MAX_BUILDS: usize = 10;

pub async fn merge(tree: &Arc<Janitor>, record: WorktreeRecord, request: Merge) -> Result<Merged> {
    let shared = tree.clone();
    job(tree, folders(&record), async move {
        let merged = run(&shared, &record.reloaded(&shared).await?, &request).await;
        let (id, checkout) = (&record.id, &record.origin.checkout);
        match &merged {
            Ok(Merged { into, commit, .. }) => tracing::info!(worktree = %id, checkout, into, commit, "merged"),
            // Not its message, which may quote a hook.
            Err(error) => tracing::info!(worktree = %id, checkout, code = error.code().map(Code::as_str), "not merged"),
        }
        merged
    })
    .await
}

/// Merges in one repository take turns, so that none is built twice for another's sake.
fn folders(record: &WorktreeRecord) -> Vec<String> {
    vec![record.path.clone(), record.origin.repository.common_dir.clone()]
}

async fn run(tree: &Arc<Janitor>, record: &WorktreeRecord, request: &Merge) -> Result<Merged> {
    intent::recover(tree, record).await?;
    check_worker(tree, record).await?;
    let work = Capture::take(&tree.config, record, record.setup_files(tree).await?, Objects::Repository).await?;
    let hooks = Hooks::of(tree, record).await?;
    let mut landing = Landing { tree, record, request, work: &work, builder: Builder::new(tree, record, &hooks) };
    let landed = landing.land().await;
    let cleared = intent::recover(tree, record).await;
    let (mut merged, checkout) = landed?;
    if let Err(error) = cleared {
        merged.notes.push(format!("the worktree was not brought up to date: {error}").into());
    }
    if merged.commit.is_some() {
        let has_committed = landing.builder.has_committed_work() && record.has_folder();
        merged.notes.extend(hooks.announce(has_committed.then_some(&record.path), checkout.as_ref()).await);
    }
    Ok(merged)
}

async fn check_worker(tree: &Janitor, record: &WorktreeRecord) -> Result<()> {
    if let Some(busy) = users(tree, &record.path).find(|user| user.status.is_busy()) {
        let message = format!("{} is still working", record.name_user(&busy));
        return Err(refusal(message, "wait for its turn, or cancel it"));
    }
    if !record.has_folder() {
        return Ok(());
    }
    let git = record.git(&tree.config);
    if is_midway(&record.admin_dir()) || !git.bytes(&["ls-files", "--unmerged"]).await?.is_empty() {
        return Err(midway(&record.path));
    }
    let branch = git.head_ref().await?;
    if branch != Some(record.branch_ref()) {
        let message = format!("{} is on {}, not on {}", record.path, short(branch.as_deref()), record.branch());
        return Err(refusal(message, "switch back to it there, and merge the other branch into it"));
    }
    Ok(())
}

struct Landing<'a> {
    tree: &'a Arc<Janitor>,
    record: &'a WorktreeRecord,
    request: &'a Merge,
    work: &'a Capture<'a>,
    builder: Builder<'a>,
}

impl Landing<'_> {
    /// Also returns the checkout whose files it changed.
    async fn land(&mut self) -> Result<(Merged, Option<String>)> {
        let (config, record, work) = (&self.tree.config, self.record, self.work);
        let origin = &record.origin;
        let mut merged = Merged {
            into: origin.target_name().to_owned(),
            repo: origin.checkout.clone(),
            branch: record.branch(),
            commit: None,
            files: Vec::new(),
            left_out: work.left_out.clone(),
            notes: Vec::new(),
        };
        let mut frozen: Option<Frozen> = None;
        for _ in 0..MAX_BUILDS {
            let old = origin.target(config).await?.ok_or_else(|| target::gone(record))?;
            let result = match &frozen {
                Some(frozen) => work.merge(&old, &frozen.commit).await?,
                None => work.try_merge(&old).await?,
            };
            let result = result.map_err(|files| self.conflict(files))?;
            merged.files = work.changed_files(&old, &result).await?;
            if merged.files.is_empty() {
                return Ok((merged, None));
            }
            self.check_state()?;
            let checkout = target::checkout(config, origin).await?;
            let reason = format!("merge {}: by lemon-omp", record.branch());
            let step = Step { branch: origin.head_ref.clone(), old, new: result, reason };
            if self.builder.is_slow() {
                target::judge(
                    target::ask(config, origin, &checkout, Action::Try(step.clone())).await?,
                    &checkout,
                    origin,
                )?;
            }
            let commit = match &frozen {
                Some(frozen) => frozen.commit.clone(),
                None => frozen.insert(self.freeze(&step).await?).commit.clone(),
            };
            // A hook may have changed the work.
            let result = work.merge(&step.old, &commit).await?.map_err(|files| self.conflict(files))?;
            let parents = vec![step.old.clone(), commit];
            let new = self
                .builder
                .commit(Draft { tree: result, is_merge: true, parents, message: self.merge_message() })
                .await?;
            merged.files = work.changed_files(&step.old, &new).await?;
            merged.notes.clear();
            for (path, commit) in work.changed_links(&step.old, &new).await? {
                merged.notes.push(submodules::carry(config, record, &work.setup, &path, &commit).await?.into());
            }
            let moving = Moving { checkout: checkout.clone(), commit: new.clone(), work: frozen.clone() };
            self.builder.intend(moving).await?;
            let outcome = target::take(config, origin, &checkout, Step { new: new.clone(), ..step }).await?;
            if let Outcome::Taken { is_checked_out } = outcome {
                merged.commit = Some(new);
                return Ok((merged, checkout.filter(|_| is_checked_out)));
            }
            target::judge(outcome, &checkout, origin)?;
        }
        let message = format!("nothing was merged, because {} moved {MAX_BUILDS} times meanwhile", merged.into);
        Err(refusal(message, "merge again"))
    }

    fn check_state(&self) -> Result<()> {
        match &self.request.state {
            Some(shown) if **shown != self.work.state() => Err(Code::WorktreeChanged
                .error("nothing was merged, because the work has changed since that diff")
                .hint("read the diff again")),
            _ => Ok(()),
        }
    }

    /// The work as one commit, which no later step of the worker can change. `step` has its result on the target.
    async fn freeze(&mut self, step: &Step) -> Result<Frozen> {
        let work = self.work;
        let frozen = |commit| Frozen { head: work.head.clone(), tree: work.tree.clone(), commit };
        // In the first two cases one commit replaces the worker's, which would bring what no diff has shown.
        let (tree, parents) = if work.disowned_base.is_some() {
            (step.new.clone(), vec![step.old.clone()])
        } else if work.history_holds_setup().await? {
            (work.tree.clone(), work.foundation.clone())
        } else if work.is_committed().await? {
            return Ok(frozen(work.head.clone()));
        } else {
            (work.tree.clone(), vec![work.head.clone()])
        };
        let message = self.request.message.as_ref().map_or_else(|| self.title(), ToString::to_string);
        let frozen = match self.builder.commit(Draft { tree: tree.clone(), is_merge: false, parents, message }).await {
            Ok(commit) => frozen(commit),
            Err(refused) => return Err(self.keep_fixes(&tree, refused).await),
        };
        let changed = work.changed_files(&tree, &frozen.commit).await?;
        let changed: Vec<_> = changed.into_iter().map(|file| file.path).collect();
        if changed.iter().any(|path| work.setup.lists(path.as_ref()) && !work.shows(path.as_ref())) {
            let what = "nothing was merged, because a hook added files of the set-up";
            return Err(with_files(Code::MergeRefused, what, changed).hint("have git ignore them"));
        }
        if !changed.is_empty() && self.request.state.is_some() {
            frozen.adopt(self.tree, self.record).await?;
            let what = "nothing was merged, because your hooks changed files since that diff";
            return Err(
                with_files(Code::WorktreeChanged, what, changed).hint("read the diff again; it shows their changes")
            );
        }
        Ok(frozen)
    }

    /// A formatter mends files and fails, and passes at the next try. So its changes go to the worker's files.
    async fn keep_fixes(&self, tree: &str, refused: Error) -> Error {
        let keep = async {
            let Some(fixed) = self.builder.as_the_hooks_left(tree).await?.filter(|_| self.record.has_folder()) else {
                return Ok(false);
            };
            intent::write_changes(self.tree, self.record, tree, &fixed).await.map(|()| true)
        };
        match keep.await {
            Ok(true) => {
                refused.hint(format!("what it changed is now in {}; read the diff and merge again", self.record.path))
            }
            Ok(false) | Err(_) => refused,
        }
    }

    fn conflict(&self, files: Vec<String>) -> Error {
        let target = self.record.origin.target_name();
        let cure = match &self.work.disowned_base {
            Some(base) => format!("commit, run `git rebase --onto {target} {base:.12}`"),
            None => format!("merge {target} into its branch"),
        };
        with_files(Code::MergeConflict, "nothing was merged, because these files conflict", files)
            .hint(format!("have the worker {cure} and resolve them, or do that in {}", self.record.path))
    }

    fn title(&self) -> String {
        let record = self.record;
        record.title.as_ref().map_or(format!("Work of {}", record.id), |title| title.line(72).to_string())
    }

    fn merge_message(&self) -> String {
        let usual = || format!("Merge branch '{}'\n\n{}", self.record.branch(), self.title());
        self.request.message.as_ref().map_or_else(usual, ToString::to_string)
    }
}

fn midway(folder: &str) -> Error {
    let message = format!("nothing was merged, because {folder} is in the middle of a merge, rebase or the like");
    refusal(message, "finish or abort that first")
}

fn refusal(message: impl std::fmt::Display, cure: impl std::fmt::Display) -> Error {
    Code::MergeRefused.error(message).hint(cure)
}

fn with_files(code: Code, what: &str, files: Vec<String>) -> Error {
    let rest =
        if files.len() > NAMED_FILES { format!(" and {} more", files.len() - NAMED_FILES) } else { String::new() };
    let mut error = code.error(format!("{what}: {}{rest}", files[..files.len().min(NAMED_FILES)].join(", ")));
    error.details.files = files.into_iter().map(Untrusted::from).collect();
    error
}
