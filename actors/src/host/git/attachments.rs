//! The files that a message names with `@`, for a worker whose worktree lacks them.
//!
//! They are copied in and count as the set-up's, so they stay out of the diff unless the worker changes them. A queued
//! task's wait in the state folder, so it gets them as they were when it was queued.

use std::io;
use std::path::{Component, Path, PathBuf};

use lemon_omp_protocol::mentions::mentions;

use super::{Origin, WorktreeRecord};
use crate::api::{Code, Error, Prompt, Result, SessionId};
use crate::host::{Config, beneath, blocking, folders};

/// For each mention.
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 256 << 20;

/// Files and folders to copy, by their paths from `source`.
pub struct Attachments {
    source: PathBuf,
    paths: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Copied {
    pub files: Vec<PathBuf>,
    /// One for each path that was too large, or that leads out of the checkout.
    pub notices: Vec<String>,
}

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
            Component::ParentDir => path = path.parent()?.to_owned(),
            Component::RootDir | Component::Prefix(_) => return None,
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
            let leads_out = !mention.path.starts_with('/') && within_checkout(&origin, mention.path).is_none();
            let from_checkout = Path::new(&origin.cwd_in(&origin.checkout)).join(mention.path);
            if leads_out && let Ok(real) = from_checkout.canonicalize() {
                text.replace_range(mention.span, &format!("@\"{}\"", real.display()));
            }
        }
        // The longer paths may make it too long for a prompt.
        text.try_into().unwrap_or(message)
    })
    .await
}

/// Those of `paths` that neither the base nor the target has. A tracked file is git's to bring, and the worker's to delete.
async fn untracked(config: &Config, origin: &Origin, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let git = origin.repository.git(config);
    paths.retain(|path| !path.to_string_lossy().contains('\n'));
    for commit in [Some(&origin.base), origin.head_ref.as_ref()].into_iter().flatten() {
        if paths.is_empty() {
            break;
        }
        let asked: String = paths.iter().map(|path| format!("{commit}:{}\n", path.display())).collect();
        let answers = git.feed(&["cat-file", "--batch-check=found"], asked.as_bytes()).await?;
        let answered = paths.into_iter().zip(answers.split(|&byte| byte == b'\n'));
        paths = answered.filter(|(_, answer)| *answer != b"found").map(|(path, _)| path).collect();
    }
    Ok(paths)
}

/// Copies a queued task's files aside. Returns notices.
pub async fn set_aside(config: &Config, id: &SessionId, origin: &Origin, message: &str) -> Result<Vec<String>> {
    let paths = untracked(config, origin, named(origin, message)).await?;
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let attachments = Attachments { source: PathBuf::from(&origin.checkout), paths };
    let aside = folders::attachments(&config.state_dir, id);
    let copy_durably = move || {
        folders::make_private(&aside)?;
        let copied = attachments.copy(&aside)?;
        folders::sync_tree(&aside)?;
        Ok(copied.notices)
    };
    blocking(copy_durably).await.map_err(not_copied)
}

pub async fn drop_aside(config: &Config, id: &SessionId) {
    if let Err(error) = folders::remove_async(folders::attachments(&config.state_dir, id)).await {
        tracing::warn!(session = %id, %error, "cannot remove a task's attachments");
    }
}

impl Attachments {
    /// Those of the `named` paths that the worktree lacks, from this session's own copies or else from the checkout.
    pub async fn find_missing(
        config: &Config,
        id: &SessionId,
        record: &WorktreeRecord,
        mut named: Vec<PathBuf>,
    ) -> Result<Self> {
        let aside = folders::attachments(&config.state_dir, id);
        let is_set_aside = folders::exists(&aside).await;
        let source = if is_set_aside { aside } else { PathBuf::from(&record.origin.checkout) };
        let root = PathBuf::from(&record.path);
        let mut missing = blocking(move || {
            named.retain(|path| root.join(path).symlink_metadata().is_err() && source.join(path).exists());
            Self { source, paths: named }
        })
        .await;
        if !is_set_aside {
            missing.paths = untracked(config, &record.origin, missing.paths).await?;
        }
        Ok(missing)
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub async fn copy_to(self, root: &str) -> Result<Copied> {
        let root = PathBuf::from(root);
        blocking(move || self.copy(&root)).await.map_err(not_copied)
    }

    fn copy(&self, root: &Path) -> io::Result<Copied> {
        let mut copied = Copied::default();
        for path in &self.paths {
            let Some(files) = folders::files_within(&self.source, path, MAX_FILES, MAX_BYTES) else {
                copied.notices.push(too_large(path));
                continue;
            };
            let mut has_link_out = false;
            for file in files {
                let Some(original) = beneath::open_in_checkout(&self.source, &file)? else {
                    has_link_out = true;
                    continue;
                };
                if folders::copy_if_new(original, root, &file)? {
                    copied.files.push(file);
                }
            }
            copied.notices.extend(has_link_out.then(|| leads_out(path)));
        }
        Ok(copied)
    }
}

fn leads_out(path: &Path) -> String {
    format!("@{} was not copied to the worktree where a link leads out of the checkout; use --attach", path.display())
}

fn too_large(path: &Path) -> String {
    let limit = format!("{MAX_FILES} files or {} MiB", MAX_BYTES >> 20);
    format!("@{} was not copied to the worktree: it has more than {limit}; name it by its full path", path.display())
}

fn not_copied(error: io::Error) -> Error {
    Code::WorktreeFailed.error(format!("cannot copy a file that the message names with @: {error}"))
}
