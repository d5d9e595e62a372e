//! Looking at a worktree. Nothing here changes it, so nothing here waits for a turn.

use super::WorktreeRecord;
use super::capture::{Capture, Objects};
use super::fingerprint::measure;
use super::git::Git;
use crate::api::results::Changes;
use crate::api::{Code, KeptWorktree, Result};
use crate::text::Untrusted;
use crate::tree::Tree;

const MAX_PATCH_BYTES: usize = 32 << 20;

pub async fn diff(tree: &Tree, record: &WorktreeRecord, with_patch: bool) -> Result<Changes> {
    let (work, base) = (Capture::take(tree, record, Objects::Scratch).await?, &record.origin.base);
    let mut changes = Changes {
        base: base.clone(),
        files: work.changed_files(base, &work.tree).await?,
        left_out: work.left_out,
        patch: None,
    };
    if with_patch {
        let patch = work.git.bytes(&["diff-tree", "-r", "--patch", "--find-renames", base, &work.tree]).await?;
        if patch.len() > MAX_PATCH_BYTES {
            let message = format!("the patch is {} MiB, and the limit is {}", patch.len() >> 20, MAX_PATCH_BYTES >> 20);
            return Err(Code::WorktreeFailed.error(message).hint(format!("use --stat, or git in {}", record.path())));
        }
        changes.patch = Some(String::from_utf8_lossy(&patch).into_owned());
    }
    Ok(changes)
}

/// `None` for one that the user has removed with git, branch and all; its record is then dropped.
pub async fn inspect(tree: &Tree, record: &WorktreeRecord) -> Option<KeptWorktree> {
    if !record.has_folder() && record.shared_git(&tree.config).resolve(&record.branch_ref()).await == Ok(None) {
        let _ = record.forget(tree).await;
        return None;
    }
    let ((bytes, _), merged) = tokio::join!(measure(record.path()), is_merged(tree, record));
    Some(KeptWorktree {
        id: record.id.clone(),
        title: record.title.clone(),
        path: record.path(),
        branch: record.branch(),
        repo: record.origin.checkout.clone(),
        created_at: record.created_at,
        bytes,
        reason: if record.has_folder() { record.reason.clone() } else { Some(Untrusted::new("its folder is gone")) },
        merged: merged.ok(),
    })
}

/// A worktree with nothing to merge is not merged: it was kept for something that a merge cannot carry.
async fn is_merged(tree: &Tree, record: &WorktreeRecord) -> Result<bool> {
    let (work, origin) = (Capture::take(tree, record, Objects::Scratch).await?, &record.origin);
    let target = match &origin.head_ref {
        Some(branch) => branch.clone(),
        None => Git::at(&tree.config, &origin.checkout).text(&["rev-parse", "HEAD"]).await?,
    };
    let tree_of = async |commit: &str| work.git.text(&["rev-parse", &format!("{commit}^{{tree}}")]).await;
    let is_on_branch = work.git.resolve(&record.branch_ref()).await?.as_ref() == Some(&work.head);
    if !is_on_branch || !work.left_out.is_empty() || work.tree == tree_of(&origin.base).await? {
        return Ok(false);
    }
    if work.is_committed().await? && work.git.is_ancestor(&work.head, &target).await? {
        return Ok(true);
    }
    // Squashed or cherry-picked by hand: merging would change nothing.
    Ok(work.try_merge(&target).await? == Ok(tree_of(&target).await?))
}
