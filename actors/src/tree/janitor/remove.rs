//! Removing kept worktrees at the user's word.
//!
//! A first call lists what would be lost and gives a token for exactly that state. A second call with the token
//! removes them, unless anything has changed in between.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::capture::{Objects, Unmasked};
use super::fingerprint::measure;
use super::locate::is_in_repository;
use super::{WorktreeRecord, admin, job, nested, users};
use crate::api::results::Removal;
use crate::api::{Code, Loss, Name, Result};
use crate::host::ids::hex;
use crate::host::{blocking, folders};
use crate::text::{Untrusted, reveal};
use crate::tree::janitor::Janitor;

const LISTED: usize = 200;
/// In git's folder: what a finished commit or merge leaves, and the submodules, whose commits are listed.
const ACCOUNTED_FOR: [&str; 3] = ["COMMIT_EDITMSG", "AUTO_MERGE", "modules"];
const EVERY_FILE: [&str; 2] = ["--untracked-files=all", "--ignored=matching"];

pub async fn remove(tree: &Arc<Janitor>, records: Vec<WorktreeRecord>, confirm: Option<Name>) -> Result<Removal> {
    let shared = tree.clone();
    job(tree, records.iter().map(|record| record.path.clone()).collect(), async move {
        run(&shared, &records, confirm).await
    })
    .await
}

async fn run(tree: &Janitor, records: &[WorktreeRecord], confirm: Option<Name>) -> Result<Removal> {
    let (mut worktrees, mut state) = (Vec::new(), Sha256::new());
    for record in records {
        check_unused(tree, record)?;
        let loss = loss(tree, record).await;
        state.update(format!("{loss:?}"));
        state.update(measure(record.path.clone()).await.1);
        worktrees.push(loss);
    }
    let token: Name = hex(&state.finalize()[..16]).parse().map_err(|error| Code::RequestFailed.error(error))?;
    match &confirm {
        None => {}
        Some(given) if *given != token => {
            return Err(Code::WorktreeChanged
                .error("something changed since it was listed, so nothing was removed")
                .hint("list it again"));
        }
        Some(_) => {
            for record in records {
                check_unused(tree, record)?;
                destroy(tree, record).await?;
            }
        }
    }
    Ok(Removal { worktrees, removed: confirm.is_some(), confirm: token })
}

fn check_unused(tree: &Janitor, record: &WorktreeRecord) -> Result<()> {
    users(tree, &record.path).next().map_or(Ok(()), |user| {
        Err(Code::SessionInUse
            .error(format!("{} still works in {}", record.name_user(&user), record.path))
            .hint("close it first"))
    })
}

async fn loss(tree: &Janitor, record: &WorktreeRecord) -> Loss {
    let mut loss = Loss { path: record.path.clone(), branch: record.branch(), ..Loss::default() };
    let mut listed = vec![list_nested(tree, record, &mut loss).await];
    if is_in_repository(tree, record).await {
        listed.push(list_commits(tree, record, &mut loss).await);
        listed.push(list_files(tree, record, &mut loss).await);
    } else if record.has_folder() {
        let checkout = &record.origin.checkout;
        loss.warnings.push(format!("its repository at {checkout} is gone, so these files may be the only copy").into());
        let entries = std::fs::read_dir(&record.path).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let names: BTreeSet<_> = entries.filter(|name| name != ".git").collect();
        loss.uncommitted.extend(names.iter().map(|name| Untrusted::from(reveal(&name.to_string_lossy()))));
    }
    let unread =
        listed.into_iter().filter_map(Result::err).map(|error| format!("this list is incomplete: {error}").into());
    loss.warnings.extend(unread);
    let mut unusual = admin::changed(&tree.config, record).await.unwrap_or_default();
    unusual.retain(|name| !ACCOUNTED_FOR.contains(&&**name));
    if !unusual.is_empty() {
        loss.warnings.push(format!("git holds more state for it: {}", unusual.join(", ")).into());
    }
    for list in [&mut loss.commits, &mut loss.uncommitted, &mut loss.ignored] {
        if list.len() > LISTED {
            let rest = list.drain(LISTED..).count();
            list.push(format!("and {rest} more").into());
        }
    }
    loss
}

async fn list_commits(tree: &Janitor, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
    let shared = record.shared_git(&tree.config);
    let mut references = vec![(shared.clone(), record.branch_ref())];
    let mut tips = Vec::new();
    if record.admin_dir().exists() {
        let own = shared.clone().with("GIT_DIR", record.admin_dir());
        tips.push(
            own.text(&["for-each-ref", "--format=%(objectname)", "refs/worktree", "refs/bisect", "refs/rewritten"])
                .await?,
        );
        references.push((own, "HEAD".to_owned()));
    }
    for (git, reference) in references {
        if let Some(tip) = git.resolve(&reference).await? {
            tips.extend([tip, git.text(&["log", "--walk-reflogs", "--format=%H", &reference, "--"]).await?]);
        }
    }
    tips.retain(|tips| !tips.is_empty());
    if !tips.is_empty() {
        let others = format!("--exclude={}", record.branch());
        let log = ["log", "--format=%h %s", "--stdin", "--not", &others, "--branches", "--tags", "--remotes", "--"];
        let commits = shared.feed(&log, tips.join("\n").as_bytes()).await?;
        loss.commits.extend(String::from_utf8_lossy(&commits).lines().map(Untrusted::new));
    }
    Ok(())
}

async fn list_files(tree: &Janitor, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
    if !record.has_folder() {
        return Ok(());
    }
    let worktree = Unmasked::new(&tree.config, record, Objects::Scratch).await?;
    let stray = worktree.stray.iter().map(|folder| (*b"??", folder.join("")));
    add_files(loss, worktree.git.status(&EVERY_FILE).await?.into_iter().chain(stray));
    Ok(())
}

async fn list_nested(tree: &Janitor, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
    for repository in nested::find(record).await {
        loss.commits
            .extend(repository.only_copies(&tree.config, record).await?.iter().map(|line| Untrusted::new(line)));
        if repository.has_files {
            let status = repository.git(&tree.config, record).status(&EVERY_FILE).await?;
            add_files(loss, status.into_iter().map(|(state, path)| (state, repository.path.join(path))));
        }
    }
    Ok(())
}

fn add_files(loss: &mut Loss, status: impl Iterator<Item = ([u8; 2], PathBuf)>) {
    for (state, path) in status {
        let list = if state == *b"!!" { &mut loss.ignored } else { &mut loss.uncommitted };
        list.push(reveal(&path.to_string_lossy()).into());
    }
}

async fn destroy(tree: &Janitor, record: &WorktreeRecord) -> Result<()> {
    if is_in_repository(tree, record).await {
        remove_with_git(tree, record).await?;
    } else {
        let folder = PathBuf::from(&record.path);
        let removed = blocking(move || folders::remove(&folder)).await;
        removed.map_err(|error| Code::WorktreeFailed.error(format!("cannot remove {}: {error}", record.path)))?;
    }
    tracing::info!(worktree = %record.id, path = record.path, "removed a worktree at the caller's word");
    record.forget(tree).await
}

async fn remove_with_git(tree: &Janitor, record: &WorktreeRecord) -> Result<()> {
    let git = record.shared_git(&tree.config);
    if record.admin_dir().exists() {
        // Git removes no worktree whose `.git` file is missing. One `--force` still leaves a locked worktree alone.
        if record.has_folder() && !Path::new(&record.path).join(".git").exists() {
            git.output(&["worktree", "repair"], &[]).await?;
        }
        git.bytes(&["worktree", "remove", "--force", &record.path]).await?;
    }
    if git.resolve(&record.branch_ref()).await?.is_some() {
        git.bytes(&["branch", "--quiet", "-D", &record.branch()]).await?;
    }
    Ok(())
}
