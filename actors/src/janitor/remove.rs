//! Removing kept worktrees at the user's word.
//!
//! A first call lists what would be lost and gives a token for exactly that state. A second call with the token
//! removes them, unless anything has changed in between.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::capture::{Objects, Unmasked};
use super::check::unusual_admin_files;
use super::fingerprint::measure;
use super::{WorktreeRecord, job, users};
use crate::api::results::Removal;
use crate::api::{Code, Loss, Name, Result};
use crate::ids::hex;
use crate::text::{Untrusted, reveal};
use crate::tree::Tree;

const LISTED: usize = 200;
/// What a finished commit or merge leaves in git's folder.
const LEFTOVERS: [&str; 2] = ["COMMIT_EDITMSG", "AUTO_MERGE"];

pub async fn remove(tree: &Arc<Tree>, records: Vec<WorktreeRecord>, confirm: Option<Name>) -> Result<Removal> {
    let shared = tree.clone();
    job(tree, records.iter().map(WorktreeRecord::path).collect(), async move { run(&shared, &records, confirm).await })
        .await
}

async fn run(tree: &Tree, records: &[WorktreeRecord], confirm: Option<Name>) -> Result<Removal> {
    let (mut worktrees, mut state) = (Vec::new(), Sha256::new());
    for record in records {
        check_unused(tree, record)?;
        let loss = loss(tree, record).await;
        state.update(format!("{loss:?}"));
        state.update(measure(record.path()).await.1);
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

fn check_unused(tree: &Tree, record: &WorktreeRecord) -> Result<()> {
    users(tree, &record.path()).next().map_or(Ok(()), |user| {
        Err(Code::SessionInUse
            .error(format!("{} still works in {}", record.name_user(&user), record.path()))
            .hint("close it first"))
    })
}

async fn loss(tree: &Tree, record: &WorktreeRecord) -> Loss {
    let mut loss = Loss { path: record.path(), branch: record.branch(), ..Loss::default() };
    let listed = [list_commits(tree, record, &mut loss).await, list_files(tree, record, &mut loss).await];
    let unread =
        listed.into_iter().filter_map(Result::err).map(|error| format!("this list is incomplete: {error}").into());
    loss.warnings.extend(unread);
    let mut unusual = unusual_admin_files(record).unwrap_or_default();
    unusual.retain(|name| !LEFTOVERS.contains(&&**name));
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

async fn list_commits(tree: &Tree, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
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
        loss.commits = String::from_utf8_lossy(&commits).lines().map(Untrusted::new).collect();
    }
    Ok(())
}

async fn list_files(tree: &Tree, record: &WorktreeRecord, loss: &mut Loss) -> Result<()> {
    if !record.has_folder() {
        return Ok(());
    }
    let worktree = Unmasked::new(tree, record, Objects::Scratch).await?;
    let stray = worktree.stray.iter().map(|folder| (*b"??", folder.join("")));
    for (state, path) in
        worktree.git.status(&["--untracked-files=all", "--ignored=matching"]).await?.into_iter().chain(stray)
    {
        let list = if state == *b"!!" { &mut loss.ignored } else { &mut loss.uncommitted };
        list.push(reveal(&path.to_string_lossy()).into());
    }
    Ok(())
}

async fn destroy(tree: &Tree, record: &WorktreeRecord) -> Result<()> {
    let (git, path) = (record.shared_git(&tree.config), record.path());
    if record.has_folder() || record.admin_dir().exists() {
        // Git removes no worktree whose `.git` file is missing. One `--force` still leaves a locked worktree alone.
        if record.has_folder() && !std::path::Path::new(&path).join(".git").exists() {
            let _ = git.bytes(&["worktree", "repair"]).await;
        }
        git.bytes(&["worktree", "remove", "--force", &path]).await?;
    }
    if git.resolve(&record.branch_ref()).await?.is_some() {
        git.bytes(&["branch", "--quiet", "-D", &record.branch()]).await?;
    }
    record.forget(tree).await
}
