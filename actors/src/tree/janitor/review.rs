//! Looking at a worktree. Nothing here changes it, so nothing here waits for a turn.

use super::capture::{Capture, Objects};
use super::fingerprint::measure;
use super::locate::is_in_repository;
use super::{WorktreeRecord, nested};
use crate::api::results::Changes;
use crate::api::{Code, KeptWorktree, Result};
use crate::text::Untrusted;
use crate::tree::janitor::Janitor;

const MAX_PATCH_BYTES: usize = 32 << 20;

/// What a merge would bring to the target. Where it would conflict, what the worker did since it last took the target in.
pub async fn diff(tree: &Janitor, record: &WorktreeRecord, with_patch: bool) -> Result<Changes> {
    let work = Capture::take(&tree.config, record, record.setup_files(tree).await?, Objects::Scratch).await?;
    let (from, to, conflicts) = match work.try_merge(&work.target).await? {
        Ok(merged) => (&work.target, merged, Vec::new()),
        Err(conflicts) => (work.disowned_base.as_ref().unwrap_or(&work.fork), work.tree.clone(), conflicts),
    };
    let mut changes = Changes {
        base: from.clone(),
        state: work.state(),
        files: work.changed_files(from, &to).await?,
        conflicts,
        left_out: work.left_out.clone(),
        patch: None,
    };
    if with_patch {
        let patch =
            work.git.bytes(&["diff-tree", "-r", "--patch", "--find-renames", "--submodule=diff", from, &to]).await?;
        if patch.len() > MAX_PATCH_BYTES {
            let message = format!("the patch is {} MiB, and the limit is {}", patch.len() >> 20, MAX_PATCH_BYTES >> 20);
            return Err(Code::WorktreeFailed.error(message).hint(format!("use --stat, or git in {}", record.path)));
        }
        changes.patch = Some(String::from_utf8_lossy(&patch).into_owned());
    }
    Ok(changes)
}

/// `None` for one that the user has removed with git, branch and all; its record is then dropped.
pub async fn inspect(tree: &Janitor, record: &WorktreeRecord) -> Option<KeptWorktree> {
    let is_known = is_in_repository(tree, record).await;
    if !is_known && was_removed_with_git(record) {
        record.forget(tree).await.ok()?;
        tracing::info!(worktree = %record.id, "forgot a worktree that was removed with git");
        return None;
    }
    let merged = async { if is_known { is_merged(tree, record).await.ok() } else { None } };
    let ((bytes, _), merged) = tokio::join!(measure(record.path.clone()), merged);
    let reason = match (is_known, record.has_folder()) {
        (false, _) => Some(Untrusted::new("its repository is gone")),
        (true, false) => Some(Untrusted::new("its folder is gone")),
        (true, true) => record.reason.clone(),
    };
    Some(KeptWorktree {
        id: record.id.clone(),
        title: record.title.clone(),
        path: record.path.clone(),
        branch: record.branch(),
        repo: record.origin.checkout.clone(),
        created_at: record.created_at,
        bytes,
        reason,
        merged,
    })
}

/// Git leaves the folder that held it. If that is gone too, the worktree may have moved with it.
fn was_removed_with_git(record: &WorktreeRecord) -> bool {
    let has_parent = std::path::Path::new(&record.path).parent().is_some_and(std::path::Path::exists);
    !record.has_folder() && has_parent && std::path::Path::new(&record.origin.repository.common_dir).exists()
}

/// A worktree with nothing to merge is not merged: it was kept for something that a merge cannot carry.
async fn is_merged(tree: &Janitor, record: &WorktreeRecord) -> Result<bool> {
    let work = Capture::take(&tree.config, record, record.setup_files(tree).await?, Objects::Scratch).await?;
    let is_on_branch = work.git.resolve(&record.branch_ref()).await?.as_ref() == Some(&work.head);
    if !is_on_branch || !work.left_out.is_empty() || work.tree == work.git.tree_of(&record.origin.base).await? {
        return Ok(false);
    }
    // Also after a squash or a cherry-pick by hand, merging would change nothing.
    let is_in_history = work.fork == work.head && work.is_committed().await?;
    if !is_in_history && work.try_merge(&work.target).await? != Ok(work.git.tree_of(&work.target).await?) {
        return Ok(false);
    }
    for repository in nested::find(record).await {
        if !repository.only_copies(&tree.config, record).await?.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}
