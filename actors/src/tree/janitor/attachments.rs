//! The files that a message names with `@`, for a worker whose worktree lacks them.
//!
//! They are copied in and count as the set-up's, so they stay out of the diff unless the worker changes them. A queued
//! task's wait in the state folder, so it gets them as they were when it was queued.

use std::path::{Component, Path, PathBuf};

use lemon_omp_protocol::omp::mentions::mentions;

use super::create::adopt_copies;
use super::{Origin, WorktreeRecord, job};
use crate::api::{Code, Prompt, Result, SessionId};
use crate::host::{Config, blocking, folders};
use crate::tree::janitor::Janitor;

/// For each mention.
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 256 << 20;

/// What the message names inside the checkout, from its root. Nothing says that they exist.
pub fn named(origin: &Origin, message: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        mentions(message).iter().filter_map(|mention| within_checkout(origin, mention.path)).collect();
    paths.retain(|path| path.file_name().is_some() && !path.iter().any(|part| part == ".git"));
    paths.sort();
    paths.dedup();
    paths
}

fn within_checkout(origin: &Origin, mentioned: &str) -> Option<PathBuf> {
    let mut path = PathBuf::from(&origin.subfolder);
    for part in Path::new(mentioned).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}

/// A relative path that leads out of the checkout would lead elsewhere from the worktree, so it is made absolute.
pub async fn anchored(origin: &Origin, message: Prompt) -> Prompt {
    if !message.contains("../") {
        return message;
    }
    let origin = origin.clone();
    blocking(move || {
        let mut text = message.to_string();
        for mention in mentions(&message).into_iter().rev() {
            let leaves = !mention.path.starts_with('/') && within_checkout(&origin, mention.path).is_none();
            let from_checkout = Path::new(&origin.cwd_in(&origin.checkout)).join(mention.path);
            if leaves && let Ok(real) = from_checkout.canonicalize() {
                text.replace_range(mention.span, &format!("@\"{}\"", real.display()));
            }
        }
        text.try_into().unwrap_or(message)
    })
    .await
}

/// Those of `paths` that neither the base nor the target has. A tracked file is git's to bring, and the worker's to delete.
async fn untracked(config: &Config, origin: &Origin, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    paths.retain(|path| !path.to_string_lossy().contains('\n'));
    for commit in [Some(&origin.base), origin.head_ref.as_ref()].into_iter().flatten() {
        if paths.is_empty() {
            break;
        }
        let asked: String = paths.iter().map(|path| format!("{commit}:{}\n", path.display())).collect();
        let answers =
            origin.repository.git(config).feed(&["cat-file", "--batch-check=found"], asked.as_bytes()).await?;
        let mut answers = answers.split(|&byte| byte == b'\n');
        paths.retain(|_| answers.next() != Some(b"found"));
    }
    Ok(paths)
}

/// Copies a queued task's files aside. Returns notices, as the others here do.
pub async fn set_aside(config: &Config, id: &SessionId, origin: &Origin, message: &str) -> Result<Vec<String>> {
    let paths = untracked(config, origin, named(origin, message)).await?;
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let aside = folders::attachments(&config.state_dir, id);
    folders::make_private(&aside).map_err(not_copied)?;
    let (_, notices) = copy(origin.checkout.clone().into(), aside.clone(), paths).await?;
    blocking(move || folders::sync_tree(&aside)).await.map_err(not_copied)?;
    Ok(notices)
}

pub async fn drop_aside(config: &Config, id: &SessionId) {
    let aside = folders::attachments(&config.state_dir, id);
    if let Err(error) = blocking(move || folders::remove(&aside)).await {
        tracing::warn!(session = %id, %error, "cannot remove a task's attachments");
    }
}

/// Copies into the worktree what the message of this session names and the worktree lacks.
pub async fn bring(
    tree: &std::sync::Arc<Janitor>,
    id: &SessionId,
    record: &WorktreeRecord,
    message: &str,
) -> Result<Vec<String>> {
    let paths = named(&record.origin, message);
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let aside = folders::attachments(&tree.config.state_dir, id);
    let (root, checkout) = (PathBuf::from(&record.path), PathBuf::from(&record.origin.checkout));
    let (source, is_set_aside, mut paths) = blocking(move || {
        let is_set_aside = aside.exists();
        let source = if is_set_aside { aside } else { checkout };
        let is_wanted = |path: &PathBuf| root.join(path).symlink_metadata().is_err() && source.join(path).exists();
        let paths: Vec<_> = paths.into_iter().filter(is_wanted).collect();
        (source, is_set_aside, paths)
    })
    .await;
    if !is_set_aside {
        paths = untracked(&tree.config, &record.origin, paths).await?;
    }
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let (shared, record) = (tree.clone(), record.clone());
    job(tree, vec![record.path.clone()], async move {
        let record = record.reloaded(&shared).await?;
        let (copied, notices) = copy(source, record.path.clone().into(), paths).await?;
        adopt_copies(&shared, record, copied).await?;
        Ok(notices)
    })
    .await
}

/// Returns the files that were copied, and a notice for each path that was too large.
async fn copy(from: PathBuf, to: PathBuf, paths: Vec<PathBuf>) -> Result<(Vec<PathBuf>, Vec<String>)> {
    blocking(move || {
        let (mut copied, mut notices) = (Vec::new(), Vec::new());
        for path in paths {
            match folders::files_within(&from, &path, MAX_FILES, MAX_BYTES) {
                Some(files) => copied.extend(folders::copy_new(&from, &to, &files).map_err(not_copied)?),
                None => notices.push(format!(
                    "@{} was not copied to the worktree: it has more than {MAX_FILES} files or {} MiB; name it by its full path",
                    path.display(),
                    MAX_BYTES >> 20
                )),
            }
        }
        Ok((copied, notices))
    })
    .await
}

fn not_copied(error: std::io::Error) -> crate::api::Error {
    Code::WorktreeFailed.error(format!("cannot copy a file that the message names with @: {error}"))
}
