//! Getting a worktree for a session: a new one, or the one that it had before.

use std::path::Path;
use std::sync::Arc;

use super::fingerprint::Manifest;
use super::git::Git;
use super::repository::BRANCH_PREFIX;
use super::{Repository, WorktreeRecord, job};
use crate::api::{Code, Result, Worktree};
use crate::ledger;
use crate::tree::Tree;

/// Returns the files as they were checked out.
pub async fn create(tree: &Arc<Tree>, record: WorktreeRecord) -> Result<Manifest> {
    let shared = tree.clone();
    job(tree, vec![record.path()], async move {
        record.save(&shared, None).await?;
        let created = check_out(&shared, record.clone()).await;
        if created.is_err() {
            // No worker has seen it, so nothing in it is work. The clean-up deals with what is left.
            let _ = record.shared_git(&shared.config).bytes(&["worktree", "remove", "--force", &record.path()]).await;
        }
        created
    })
    .await
}

async fn check_out(tree: &Arc<Tree>, mut record: WorktreeRecord) -> Result<Manifest> {
    // Git fails on reading a half-written registration of another worktree, so that short step takes turns.
    let (shared, registered) = (tree.clone(), record.clone());
    let registry = format!("{}/worktrees", record.origin.repository.common_dir);
    job(tree, vec![registry], async move { register(&shared, &registered).await }).await?;
    let git = record.git(&tree.config);
    let parallel = git.maybe(&["config", "checkout.workers"]).await?.unwrap_or_else(|| "0".to_owned());
    git.bytes(&[
        "-c",
        &format!("checkout.workers={parallel}"),
        "reset",
        "--hard",
        "--quiet",
        "--no-recurse-submodules",
    ])
    .await?;
    let manifest = Manifest::take(record.path(), tree.config.git_timeout).await?;
    record.fingerprint = Some(manifest.fingerprint());
    record.save(tree, None).await?;
    Ok(manifest)
}

async fn register(tree: &Tree, record: &WorktreeRecord) -> Result<()> {
    let git = Git::at(&tree.config, &record.origin.checkout);
    // From a commit id, because a branch name makes git write the shared settings, and parallel starts collide there.
    let add = [
        "worktree",
        "add",
        "--quiet",
        "--no-checkout",
        "--no-track",
        "-b",
        &record.branch(),
        &record.path(),
        &record.origin.base,
    ];
    match git.bytes(&add).await {
        Err(_) if git.resolve(&format!("refs/heads/{BRANCH_PREFIX}")).await?.is_some() => Err(Code::WorktreeFailed
            .error(format!("a branch named {BRANCH_PREFIX} exists, so git cannot make {}", record.branch()))
            .hint(format!("rename it: git branch -m {BRANCH_PREFIX} NEW-NAME"))),
        added => added.map(drop),
    }
}

/// Makes what the set-up command did a part of the state that the worker began with.
pub async fn adopt_setup(tree: &Tree, mut record: WorktreeRecord, checked_out: Manifest) -> Result<()> {
    let manifest = Manifest::take(record.path(), tree.config.git_timeout).await?;
    let made = manifest.changes_since(&checked_out);
    (record.fingerprint, record.was_set_up) = (Some(manifest.fingerprint()), !made.is_empty());
    record.save(tree, Some(made)).await
}

/// The worktree at `folder`, if it is registered in `repository` and on its own branch.
pub async fn reusable(tree: &Tree, repository: Option<&Repository>, folder: &Path) -> Option<Worktree> {
    let repository = repository?;
    let names = repository.registered_worktree(folder)?;
    if Git::at(&tree.config, folder).head_ref().await.ok()?? != format!("refs/heads/{}", names.branch) {
        return None;
    }
    let id = folder.file_name()?.to_str()?.to_owned();
    Some(match ledger::run(tree, move |store| store.worktree(&id)).await {
        Ok(Some(record)) if record.path() == names.path => record.origin.worktree(&record.id),
        _ => Worktree::in_use(names, None, repository.common_dir.trim_end_matches("/.git").to_owned()),
    })
}
