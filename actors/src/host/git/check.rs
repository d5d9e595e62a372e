//! The strict check at the end of a session: a worktree is removed only if it is just as the worker found it.
//!
//! `git status` and the branch's log miss ignored files, hidden edits, commits that only a reflog holds, and
//! half-done operations. Any error or timeout means keep.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::command::Git;
use super::errors::io_failure;
use super::fingerprint::{Fingerprint, all_files};
use super::{SetupFiles, WorktreeRecord, admin, git_dirs, nested, submodules};
use crate::api::{Result, Worktree, counted, limits};
use crate::host::{Config, blocking};
use crate::text::Untrusted;

/// What git itself sees of the work. Each is `None` where git could not tell.
#[derive(Clone, Copy)]
pub struct Counts {
    pub dirty: Option<u64>,
    pub commits: Option<u64>,
}

impl Counts {
    pub async fn of(config: &Config, record: &WorktreeRecord) -> Self {
        let git = record.git(config);
        let shared_git = record.shared_git(config);
        let range = format!("{}..{}", record.origin.base, record.branch_ref());
        let count_commits = ["rev-list", "--count", &range];
        let (status, commits) = tokio::join!(git.status(&["--untracked-files=all"]), shared_git.text(&count_commits));
        let mut dirty: Option<BTreeSet<_>> = status.ok().map(|all| all.into_iter().map(|entry| entry.path).collect());
        if let Some(dirty) = &mut dirty {
            let filled = submodules::filled(config, record.path.as_ref()).await.unwrap_or_default();
            dirty.extend(nested::with_changes(config, record, filled).await);
        }
        Self {
            dirty: dirty.map(|paths| paths.len() as u64),
            commits: commits.ok().and_then(|count| count.parse().ok()),
        }
    }

    fn uncommitted_files(self) -> Option<String> {
        self.dirty.filter(|dirty| *dirty > 0).map(|dirty| counted(dirty, "uncommitted file"))
    }
}

/// The worktree as an ended session reports it.
pub fn kept(worktree: Worktree, reason: String) -> Worktree {
    Worktree { kept: Some(true), reason: Some(Untrusted::from(reason).line(limits::ERROR)), ..worktree }
}

/// `setup` is needed only for the files that the record lists as brought.
pub async fn reason_to_keep(
    config: &Config,
    record: &WorktreeRecord,
    setup: SetupFiles,
    counts: Counts,
) -> Result<Option<String>> {
    if let Some(commits @ 1..) = counts.commits {
        let commits = counted(commits, "commit");
        return Ok(Some(match counts.uncommitted_files() {
            Some(files) => format!("{commits} and {files}"),
            None => commits,
        }));
    }
    let presence = record.presence().await;
    let Some(fingerprint) = &record.fingerprint else {
        let was_begun = presence.has_folder || presence.has_admin_dir;
        return Ok(was_begun.then(|| "it was never completely checked out".to_owned()));
    };
    if !presence.has_folder {
        return Ok(Some("its folder is gone, and git may still hold work from it".to_owned()));
    }
    if !files_still_fit(config, record, fingerprint.clone(), setup).await? {
        let unlisted = || "files changed that git ignores or does not list".to_owned();
        return Ok(Some(counts.uncommitted_files().unwrap_or_else(unlisted)));
    }
    if let Some(hidden) = hidden_work(&record.git(config), record).await? {
        return Ok(Some(hidden.to_owned()));
    }
    if is_staged_in_a_submodule(config, record).await? {
        return Ok(Some("changes are staged in a submodule".to_owned()));
    }
    let changed = admin::changed(config, record).await?;
    Ok((!changed.is_empty()).then(|| format!("git holds state for it: {}", changed.join(", "))))
}

/// The brought files came after the fingerprint was taken, and do not count while they are as `setup` has them.
async fn files_still_fit(
    config: &Config,
    record: &WorktreeRecord,
    fingerprint: Fingerprint,
    setup: SetupFiles,
) -> Result<bool> {
    let root = PathBuf::from(&record.path);
    let brought: BTreeSet<_> = record.brought.iter().map(PathBuf::from).collect();
    let limit = config.git_timeout;
    let compare = move || {
        let mut paths = all_files(&root)?;
        paths.retain(|path| !brought.contains(path) || !setup.owns(&root, path));
        fingerprint.fits(&root, paths, limit)
    };
    blocking(compare).await.map_err(io_failure(&record.path))
}

/// Work that is in git and in no file.
async fn hidden_work(git: &Git<'_>, record: &WorktreeRecord) -> Result<Option<&'static str>> {
    let base = &record.origin.base;
    let branch_ref = record.branch_ref();
    if git.head_ref().await?.as_ref() != Some(&branch_ref) || git.resolve(&branch_ref).await?.as_ref() != Some(base) {
        return Ok(Some("it is no longer on its own branch at its base"));
    }
    for reference in ["HEAD", &branch_ref] {
        let visited = git.reflog(reference).await?;
        if visited.is_empty() || visited.lines().any(|commit| commit != base) {
            return Ok(Some("its reflog shows other commits, or has been cleared"));
        }
    }
    let staged = git.text(&["diff-index", "--cached", "--name-only", "--ignore-submodules=none", base, "--"]).await?;
    if !staged.is_empty() {
        return Ok(Some("changes are staged"));
    }
    if let Some(inside) = record.private_git().hidden_work().await {
        return Ok(Some(inside));
    }
    if !git.private_tips().await?.is_empty() {
        return Ok(Some("it has refs of its own"));
    }
    let stashes = git.text(&["stash", "list", "--format=%gs"]).await?;
    Ok(stashes.contains(&format!(" {}:", record.branch())).then_some("changes from it are in the stash"))
}

/// All else in a submodule's git folder is in its fingerprint.
async fn is_staged_in_a_submodule(config: &Config, record: &WorktreeRecord) -> Result<bool> {
    if !record.git_files.contains_key("modules") {
        return Ok(false);
    }
    let modules = record.admin_dir().join("modules");
    for git_dir in blocking(move || git_dirs::below(&modules)).await {
        let git = Git::at(config, &git_dir).with("GIT_DIR", &git_dir).with("GIT_WORK_TREE", &git_dir);
        let git = git.nested_in(record.private_git());
        if !git.text(&["diff-index", "--cached", "--name-only", "HEAD", "--"]).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Only for one that there is no reason to keep.
pub async fn remove_untouched(config: &Config, record: &WorktreeRecord) -> Result<()> {
    let git = record.shared_git(config);
    if record.has_folder().await {
        let mut remove = vec!["worktree", "remove"];
        // Git takes the set-up's files and any submodule for work; the fingerprints have shown that they are not.
        if record.was_set_up || !record.git_files.is_empty() || record.private_git().exists().await {
            remove.push("--force");
        }
        remove.push(&record.path);
        git.run(&remove).await?;
    }
    let branch_ref = record.branch_ref();
    if git.resolve(&branch_ref).await?.is_some() {
        // With the old value, this refuses a branch that has moved.
        git.run(&["update-ref", "-d", &branch_ref, &record.origin.base]).await?;
    }
    Ok(())
}
