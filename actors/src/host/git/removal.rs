//! What removing a kept worktree would lose, and removing it all the same.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::command::Git;
use super::index_copy::{IndexCopy, Objects};
use super::locate::is_in_repository;
use super::{WorktreeRecord, admin, has_git_entry, nested};
use crate::api::{Code, Loss, Result};
use crate::host::git_plumbing::StatusEntry;
use crate::host::{Config, blocking, folders};
use crate::text::{Untrusted, reveal};

const MAX_LISTED: usize = 200;
/// In git's folder: what a finished commit or merge leaves, and the submodules, whose commits are listed.
const ACCOUNTED_FOR: [&str; 3] = ["COMMIT_EDITMSG", "AUTO_MERGE", "modules"];
const EVERY_FILE: [&str; 2] = ["--untracked-files=all", "--ignored=matching"];

pub async fn loss(config: &Config, record: &WorktreeRecord) -> Loss {
    let mut loss = Loss { path: record.path.clone(), branch: record.branch(), ..Loss::default() };
    let mut listings = vec![record.exchange(config).await, list_nested(config, record, &mut loss).await];
    if is_in_repository(config, record).await {
        listings.push(list_commits(config, record, &mut loss).await);
        listings.push(list_files(config, record, &mut loss).await);
    } else if record.has_folder().await {
        list_without_git(record, &mut loss).await;
    }
    for error in listings.into_iter().filter_map(Result::err) {
        loss.warnings.push(format!("this list is incomplete: {error}").into());
    }
    // Git's folder for it may be gone, and then holds nothing.
    let mut unusual = admin::changed(config, record).await.unwrap_or_default();
    unusual.retain(|name| !ACCOUNTED_FOR.contains(&name.as_str()));
    if !unusual.is_empty() {
        loss.warnings.push(format!("git holds more state for it: {}", unusual.join(", ")).into());
    }
    for list in [&mut loss.commits, &mut loss.uncommitted, &mut loss.ignored] {
        shorten(list);
    }
    loss
}

fn shorten(list: &mut Vec<Untrusted>) {
    let unlisted = list.len().saturating_sub(MAX_LISTED);
    if unlisted > 0 {
        list.truncate(MAX_LISTED);
        list.push(format!("and {unlisted} more").into());
    }
}

/// Those that only this worktree's refs and reflogs reach.
async fn list_commits(config: &Config, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
    let shared = record.shared_git(config);
    let own = record.site().refs_git(config);
    let has_admin_dir = record.presence().await.has_admin_dir;
    let mut tips = Vec::new();
    if has_admin_dir {
        tips.push(own.private_tips().await?);
    }
    tips.extend(tips_now_and_before(&shared, &record.branch_ref()).await?);
    if has_admin_dir {
        tips.extend(tips_now_and_before(&own, "HEAD").await?);
    }
    tips.retain(|lines| !lines.is_empty());
    if tips.is_empty() {
        return Ok(());
    }
    if let Some(landed) = record.landed(config).await? {
        tips.push(format!("^{}", landed.work.commit));
    }
    let not_its_own = format!("--exclude={}", record.branch());
    let log = ["log", "--format=%h %s", "--stdin", "--not", &not_its_own, "--branches", "--tags", "--remotes", "--"];
    let commits = shared.feed(&log, tips.join("\n").as_bytes()).await?;
    loss.commits.extend(String::from_utf8_lossy(&commits).lines().map(Untrusted::new));
    Ok(())
}

async fn tips_now_and_before(git: &Git<'_>, reference: &str) -> Result<Vec<String>> {
    let Some(tip) = git.resolve(reference).await? else { return Ok(Vec::new()) };
    Ok(vec![tip, git.reflog(reference).await?])
}

async fn list_files(config: &Config, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
    if !record.has_folder().await {
        return Ok(());
    }
    let index = IndexCopy::new(config, record, Objects::Scratch).await?;
    add_files(loss, Path::new(""), index.git.status(&EVERY_FILE).await?);
    loss.uncommitted.extend(index.stray_folders.iter().map(|folder| shown(&folder.join(""))));
    Ok(())
}

async fn list_nested(config: &Config, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
    for repository in nested::find(record).await {
        let commits = repository.unshared_commits(config, record).await?;
        loss.commits.extend(commits.iter().map(|line| Untrusted::new(line)));
        if repository.has_files {
            let status = repository.git(config, record).status(&EVERY_FILE).await?;
            add_files(loss, &repository.path, status);
        }
    }
    Ok(())
}

async fn list_without_git(record: &WorktreeRecord, loss: &mut Loss) {
    let checkout = &record.origin.checkout;
    loss.warnings.push(format!("its repository at {checkout} is gone, so these files may be the only copy").into());
    let root = PathBuf::from(&record.path);
    let names: BTreeSet<_> =
        blocking(move || folders::readable_entries(&root).map(|entry| entry.file_name()).collect()).await;
    loss.uncommitted.extend(names.iter().filter(|name| *name != ".git").map(|name| shown(Path::new(name))));
}

fn add_files(loss: &mut Loss, folder: &Path, status: Vec<StatusEntry>) {
    for entry in status {
        let list = if entry.is_ignored() { &mut loss.ignored } else { &mut loss.uncommitted };
        list.push(shown(&folder.join(entry.path)));
    }
}

fn shown(path: &Path) -> Untrusted {
    reveal(&path.to_string_lossy()).into()
}

/// Removes the folder and the branch, whatever they hold.
pub async fn destroy(config: &Config, record: &WorktreeRecord) -> Result<()> {
    if is_in_repository(config, record).await {
        return remove_with_git(config, record).await;
    }
    let removed = folders::remove_async(&record.path).await;
    removed.map_err(|error| Code::WorktreeFailed.error(format!("cannot remove {}: {error}", record.path)))
}

async fn remove_with_git(config: &Config, record: &WorktreeRecord) -> Result<()> {
    let git = record.shared_git(config);
    let presence = record.presence().await;
    if presence.has_admin_dir {
        record.put_back_git_file().await?;
        if presence.has_folder && !has_git_entry(&record.path).await {
            restore_git_file(&git).await?;
        }
        // One `--force` still leaves a locked worktree alone.
        git.run(&["worktree", "remove", "--force", &record.path]).await?;
    }
    // `git branch -D` replaces the file of settings, and a sandbox in the checkout would lose the mount that guards it.
    let branch = record.branch_ref();
    let worktrees = record.origin.repository.worktrees(config).await?;
    if let Some(user) = worktrees.iter().find(|worktree| worktree.branch.as_ref() == Some(&branch)) {
        let message = format!("{} stays, because it is checked out in {}", record.branch(), user.path);
        return Err(Code::WorktreeFailed.error(message).hint("switch to another branch there, and try again"));
    }
    git.run(&["update-ref", "-d", &branch]).await
}

/// Git removes no worktree whose `.git` file is missing. The repair's exit status is about all worktrees, so it is
/// the removal that tells whether ours was repaired.
async fn restore_git_file(git: &Git<'_>) -> Result<()> {
    git.output(&["worktree", "repair"], &[]).await?;
    Ok(())
}
