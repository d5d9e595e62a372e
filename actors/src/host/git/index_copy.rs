//! A worktree seen through a copy of its index, in which no flag hides an edit. The worker's own is never touched.

use std::io;
use std::path::{Path, PathBuf};

use super::WorktreeRecord;
use super::command::Git;
use super::repository::borrow_objects;
use crate::api::{Code, Result};
use crate::host::Scratch;
use crate::host::git_plumbing::{SUBMODULE_MODE, copy_index, fields, listing, path};
use crate::host::{Config, blocking};

/// Where the objects of uncommitted files go.
#[derive(Clone, Copy, PartialEq)]
pub enum Objects {
    /// They vanish with the copy, so looking leaves nothing in the repository.
    Scratch,
    Repository,
}

pub struct IndexCopy<'a> {
    pub git: Git<'a>,
    /// Without the worktree's folder the index is empty.
    pub has_folder: bool,
    /// Folders of submodules that are not checked out, and not empty either.
    pub stray_folders: Vec<PathBuf>,
    pub filled_submodules: Vec<PathBuf>,
    pub scratch: Scratch,
}

impl<'a> IndexCopy<'a> {
    pub async fn new(config: &'a Config, record: &WorktreeRecord, objects: Objects) -> Result<Self> {
        let failed = |error| Code::WorktreeFailed.error(format!("cannot copy the index of {}: {error}", record.path));
        let scratch = Scratch::new(config).await.map_err(failed)?;
        let owned_record = record.clone();
        // The thread owns the folder while it writes, so a caller that leaves cannot remove it too early.
        let fill = move || -> io::Result<_> {
            let has_folder = fill_scratch(scratch.path(), &owned_record, objects)?;
            Ok((scratch, has_folder))
        };
        let (scratch, has_folder) = blocking(fill).await.map_err(failed)?;

        let mut git = if has_folder { record.git(config) } else { record.shared_git(config) };
        git = git.with("GIT_INDEX_FILE", scratch.path().join("index"));
        if objects == Objects::Scratch {
            git = git.with("GIT_OBJECT_DIRECTORY", scratch.path().join("objects"));
        }
        let Hidden { stray_folders, filled_submodules, .. } =
            if has_folder { clear_flags(&git, &record.path).await? } else { Hidden::default() };
        Ok(Self { git, has_folder, stray_folders, filled_submodules, scratch })
    }
}

/// Returns whether the worktree has its folder.
fn fill_scratch(scratch: &Path, record: &WorktreeRecord, objects: Objects) -> io::Result<bool> {
    if objects == Objects::Scratch {
        borrow_objects(scratch, &record.origin.repository)?;
    }
    let has_folder = record.read_presence().has_folder;
    if has_folder {
        copy_index(&record.admin_dir().join("index"), &scratch.join("index"))?;
    }
    Ok(has_folder)
}

async fn clear_flags(git: &Git<'_>, root: &str) -> Result<Hidden> {
    let rows = git.bytes(&["ls-files", "-z", "-v", "--stage"]).await?;
    let root = PathBuf::from(root);
    let hidden = blocking(move || Hidden::find(&root, &rows)).await;
    for (flag, paths) in [("--no-assume-unchanged", &hidden.assumed), ("--no-skip-worktree", &hidden.skipped)] {
        if !paths.is_empty() {
            git.feed(&["update-index", flag, "-z", "--stdin"], &listing(paths)).await?;
        }
    }
    Ok(hidden)
}

/// The entries of an index that `git status` does not look at.
#[derive(Default)]
struct Hidden {
    assumed: Vec<PathBuf>,
    skipped: Vec<PathBuf>,
    stray_folders: Vec<PathBuf>,
    filled_submodules: Vec<PathBuf>,
}

impl Hidden {
    /// Each row is a letter for the flags, the mode, the object and the stage; then a tab and the path.
    fn find(root: &Path, rows: &[u8]) -> Self {
        let mut hidden = Self::default();
        for row in fields(rows) {
            let Some(tab) = memchr::memchr(b'\t', row) else { continue };
            let letter = row[0];
            let name = path(&row[tab + 1..]);
            if letter.is_ascii_lowercase() {
                hidden.assumed.push(name.to_owned());
            }
            // A file that a sparse checkout left out is not deleted.
            if letter.eq_ignore_ascii_case(&b's') && root.join(name).symlink_metadata().is_ok() {
                hidden.skipped.push(name.to_owned());
            }
            if row.get(2..8) != Some(SUBMODULE_MODE.as_bytes()) || root.join(name).is_symlink() {
                continue;
            }
            if root.join(name).join(".git").exists() {
                hidden.filled_submodules.push(name.to_owned());
            } else if root.join(name).read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                hidden.stray_folders.push(name.to_owned());
            }
        }
        hidden
    }
}
