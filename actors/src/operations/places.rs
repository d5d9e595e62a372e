//! The folders that callers name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Caller;
use crate::api::{Code, Folder, Result};
use crate::host::blocking;

pub struct WorkingFolder {
    /// With symlinks resolved, as omp records it.
    pub path: String,
    /// The checkout that holds it, or else the folder itself.
    pub repo: String,
}

impl WorkingFolder {
    /// Refuses one that is out of the caller's bounds. Whether such a one exists is not told.
    pub async fn resolve(caller: &Caller, folder: &Folder) -> Result<Self> {
        let found = Self::find(folder).await;
        caller.require_folder(found.as_ref().map_or(&**folder, |found| &found.path)).await?;
        found
    }

    /// Whoever may work there.
    pub async fn find(folder: &Folder) -> Result<Self> {
        let given = folder.to_string();
        let resolved = blocking(move || real_path(&given).map(|path| Self { repo: checkout_of(&path), path }));
        resolved.await.map_err(|problem| {
            Code::InvalidParams
                .error(format!("cannot work in {folder}: {problem}"))
                .field("cwd")
                .hint("name a folder that exists")
        })
    }
}

/// The checkout that holds a folder, or else the folder.
pub async fn repo_of(folder: &str) -> String {
    let folder = folder.to_owned();
    blocking(move || checkout_of(&folder)).await
}

fn checkout_of(folder: &str) -> String {
    checkout_around(Path::new(folder)).display().to_string()
}

/// This and the functions below block.
pub fn checkout_around(folder: &Path) -> PathBuf {
    folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder).to_owned()
}

/// The git folder elsewhere that a checkout's `.git` leads to. A worker can make that lead anywhere, so only a
/// repository that itself lists the checkout as its worktree is not foreign.
pub fn foreign_git_folder(checkout: &Path) -> Option<PathBuf> {
    let entry = checkout.join(".git");
    let own = if entry.is_dir() { entry.canonicalize().ok()? } else { target_of(&entry, "gitdir: ")? };
    let common = target_of(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
    let is_listed =
        own.parent() == Some(&common.join("worktrees")) && target_of(&own.join("gitdir"), "") == Some(entry);
    (!is_listed && !common.starts_with(checkout)).then_some(common)
}

/// The real path that one of git's small files names.
fn target_of(file: &Path, prefix: &str) -> Option<PathBuf> {
    /// Git reads no larger one.
    const MAX_BYTES: u64 = 1 << 20;
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_BYTES)?;
    let bytes = std::fs::read(file).ok()?;
    let line = bytes.strip_prefix(prefix.as_bytes())?.split(|byte| *byte == 0).next()?;
    let length = line.iter().rposition(|byte| !b"\r\n".contains(byte))? + 1;
    file.parent()?.join(OsStr::from_bytes(&line[..length])).canonicalize().ok()
}

fn real_path(folder: &str) -> Result<String, String> {
    let path = std::fs::canonicalize(folder).map_err(|error| error.to_string())?;
    if !path.is_dir() {
        return Err("it is not a folder".to_owned());
    }
    path.into_os_string().into_string().map_err(|_| "its real path is not UTF-8".to_owned())
}
