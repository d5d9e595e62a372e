//! Looking at a worker's work. Nothing here changes it.

use super::capture::{Capture, MergeResult};
use super::private::{STASHES, WORKERS_REFS};
use super::{WorktreeRecord, nested, removal, submodules};
use crate::api::results::Changes;
use crate::api::{Code, Remedy, Result};
use crate::host::Config;
use crate::host::git_plumbing::{RAW_DIFF, differences};

const MAX_PATCH_BYTES: usize = 32 << 20;

/// What a merge would bring to the target. Where it would conflict, what the worker did since it last took the target in.
pub async fn diff(config: &Config, record: &WorktreeRecord, work: &Capture<'_>, with_patch: bool) -> Result<Changes> {
    let result = work.try_merge(&work.target).await?;
    let (from, to) = match &result {
        MergeResult::Clean(merged) => (&work.target, merged),
        MergeResult::Conflicts(_) => (work.starting_point(), &work.tree),
    };
    let files = work.changed_files(from, to).await?;
    let patch = if with_patch { Some(patch(config, record, work, from, to).await?) } else { None };
    let base = from.clone();
    let conflicts = match result {
        MergeResult::Clean(_) => Vec::new(),
        MergeResult::Conflicts(files) => files,
    };
    Ok(Changes { base, state: work.state(), files, conflicts, left_out: work.left_out.clone(), patch })
}

async fn patch(config: &Config, record: &WorktreeRecord, work: &Capture<'_>, from: &str, to: &str) -> Result<String> {
    let of_files = ["diff-tree", "-r", "--patch", "--find-renames", "--ignore-submodules=all", from, to];
    let mut patch = work.git.bytes(&of_files).await?;
    let all = [&["diff-tree", "-r", "--ignore-submodules=none"], &RAW_DIFF[..], &[from, to]].concat();
    for change in differences(&work.git.bytes(&all).await?) {
        if change.old.is_submodule() || change.new.is_submodule() {
            patch.extend(submodules::patch(config, record, &change).await);
        }
    }
    if patch.len() > MAX_PATCH_BYTES {
        let message = format!("the patch is {} MiB, and the limit is {}", patch.len() >> 20, MAX_PATCH_BYTES >> 20);
        return Err(Code::WorktreeFailed
            .error(format!("{message}; the worktree is {}", record.path))
            .remedy(Remedy::DiffOnlyNames));
    }
    Ok(String::from_utf8_lossy(&patch).into_owned())
}

/// A worktree with nothing to merge is not merged: it was kept for something that a merge cannot carry.
pub async fn is_merged(config: &Config, record: &WorktreeRecord, work: &Capture<'_>) -> Result<bool> {
    let is_on_branch = work.git.resolve(&record.branch_ref()).await?.as_ref() == Some(&work.head);
    if !is_on_branch || !work.left_out.is_empty() || work.tree == work.git.tree_of(&record.origin.base).await? {
        return Ok(false);
    }
    let is_in_history = work.fork == work.head && work.is_committed().await?;
    let was_squashed = record.landed(config).await?.is_some_and(|landed| work.is_still(&landed.work));
    if !is_in_history && !was_squashed && !would_change_nothing(work).await? {
        return Ok(false);
    }
    if has_side_work(config, record, &work.head).await? {
        return Ok(false);
    }
    for repository in nested::find(record).await {
        if !repository.unshared_commits(config, record).await?.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A confined worker's other branches and stashes go with its worktree.
async fn has_side_work(config: &Config, record: &WorktreeRecord, head: &str) -> Result<bool> {
    if !record.private_git().exists().await {
        return Ok(false);
    }
    let [branches, stashes] = [WORKERS_REFS, STASHES].map(|prefix| format!("--glob={prefix}*"));
    let unshared = ["rev-list", "-1", &branches, &stashes, "--not", head, "--branches", "--tags", "--remotes", "--"];
    Ok(!record.site().refs_git(config).text(&unshared).await?.is_empty())
}

/// Whether removing it would lose nothing but files that git ignores.
pub async fn holds_only_ignored(config: &Config, record: &WorktreeRecord, work: &Capture<'_>) -> Result<bool> {
    if work.head != record.origin.base || !work.is_committed().await? {
        return Ok(false);
    }
    let loss = removal::loss(config, record).await;
    Ok(!loss.ignored.is_empty() && loss.commits.is_empty() && loss.uncommitted.is_empty() && loss.warnings.is_empty())
}

/// As after a squash or a cherry-pick by hand.
async fn would_change_nothing(work: &Capture<'_>) -> Result<bool> {
    let result = work.try_merge(&work.target).await?;
    Ok(result == MergeResult::Clean(work.git.tree_of(&work.target).await?))
}
