//! Finding a worktree and its repository again after the user has moved either.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Repository, WorktreeRecord, job, submodules};
use crate::api::{Code, Error, Result};
use crate::host::blocking;
use crate::tree::janitor::Janitor;

/// Bounds the search, which is repeated at each listing for a repository that was deleted.
const MAX_FOLDERS: usize = 5000;

/// The record, brought up to date with where things are now. `seen` is a repository that a caller has named.
pub async fn locate(tree: &Arc<Janitor>, record: WorktreeRecord, seen: Option<Repository>) -> Result<WorktreeRecord> {
    let old = record.clone();
    let Some(moved) = blocking(move || whereabouts(&old, seen)).await else { return Ok(record) };
    let shared = tree.clone();
    job(tree, vec![record.path.clone()], async move { relink(&shared, &record, moved).await }).await
}

/// Whether git still has it, or at least its branch.
pub async fn is_in_repository(tree: &Janitor, record: &WorktreeRecord) -> bool {
    let has_branch = async || record.shared_git(&tree.config).resolve(&record.branch_ref()).await != Ok(None);
    let is_repository = Path::new(&record.origin.repository.common_dir).join("HEAD").exists();
    record.admin_dir().exists() || (is_repository && !record.has_folder() && has_branch().await)
}

pub fn lost(record: &WorktreeRecord) -> Error {
    let (checkout, path) = (&record.origin.checkout, &record.path);
    let files = if record.has_folder() { format!("; the worker's files are in {path}") } else { String::new() };
    Code::NoWorktree
        .error(format!("the repository that was at {checkout} is gone, or no longer knows {}{files}", record.branch()))
        .hint(format!("if you moved it, run `lemon-omp discover` in it; otherwise `lemon-omp discard {}`", record.id))
}

/// `None` if nothing has moved, or nothing was found.
fn whereabouts(record: &WorktreeRecord, seen: Option<Repository>) -> Option<WorktreeRecord> {
    if record.admin_dir().exists() {
        // After `git worktree move`.
        let path = record.origin.repository.registered_path(&record.id).filter(|_| !record.has_folder())?;
        return Some(WorktreeRecord { path: path.into_os_string().into_string().ok()?, ..record.clone() });
    }
    let has_it = |repository: &Repository| repository.admin_dir(&record.id).is_dir();
    let repository = seen.filter(has_it).or_else(|| repaired(record).filter(has_it)).or_else(|| search(record))?;
    let (old, new) = moved_part(&record.origin.repository.common_dir, &repository.common_dir);
    let follow = |path: &str| match Path::new(path).strip_prefix(old) {
        Ok(rest) => new.join(rest).components().collect::<PathBuf>().display().to_string(),
        Err(_) => path.to_owned(),
    };
    let mut moved = record.clone();
    if !record.has_folder() {
        moved.path = follow(&record.path);
    }
    let checkout = follow(&record.origin.checkout);
    if Path::new(&checkout).is_dir() {
        moved.origin.checkout = checkout;
    }
    moved.inode = repository.admin_dir(&record.id).metadata().ok().map(|folder| folder.ino());
    moved.origin.repository = repository;
    Some(moved)
}

/// The checkout's folder before and after, or for a submodule its superproject's.
fn moved_part<'a>(old: &'a str, new: &'a str) -> (&'a Path, &'a Path) {
    let above_git = |path: &'a str| {
        let git_dir = Path::new(path).ancestors().find(|folder| folder.ends_with(".git"));
        git_dir.and_then(Path::parent).unwrap_or(Path::new(path))
    };
    (above_git(old), above_git(new))
}

/// Where the worktree's `.git` points, which `git worktree repair` brings up to date.
fn repaired(record: &WorktreeRecord) -> Option<Repository> {
    let link = std::fs::read_to_string(Path::new(&record.path).join(".git")).ok()?;
    let admin = Path::new(&record.path).join(link.strip_prefix("gitdir: ")?.trim_end()).canonicalize().ok()?;
    Some(Repository { common_dir: admin.parent()?.parent()?.to_str()?.to_owned() })
}

/// Tries each folder on the way to the repository as renamed, and as moved into a folder beside it.
fn search(record: &WorktreeRecord) -> Option<Repository> {
    let old = Path::new(&record.origin.repository.common_dir);
    let subfolders = |folder: &Path| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
    };
    let renamed = |folder: &Path| {
        let rest = old.strip_prefix(folder).unwrap_or(old).to_owned();
        let name = folder.file_name().unwrap_or_default().to_owned();
        let siblings = folder.parent().into_iter().flat_map(subfolders);
        let places = siblings.flat_map(move |sibling| [sibling.join(&name), sibling]);
        places.map(move |place| place.join(&rest).components().collect::<PathBuf>()).collect::<Vec<_>>()
    };
    let is_the_one = |common_dir: &PathBuf| {
        let admin = common_dir.join("worktrees").join(&*record.id).metadata();
        admin.is_ok_and(|admin| record.inode.is_none_or(|inode| inode == admin.ino()))
    };
    // Not the root's own folders: among them are /proc and other machines' disks.
    let folders = old.ancestors().filter(|folder| folder.components().count() > 2);
    let places = folders.flat_map(|folder| renamed(folder).into_iter().map(move |place| (folder, place)));
    let mut found = places.take(MAX_FOLDERS).filter(|(_, place)| is_the_one(place));
    let (moved_folder, common_dir) = found.next()?;
    // With no inode to go by, a copy is told from the original only by being further away.
    if record.inode.is_none() && found.next().is_some_and(|(folder, _)| folder == moved_folder) {
        return None;
    }
    Some(Repository { common_dir: common_dir.into_os_string().into_string().ok()? })
}

async fn relink(tree: &Janitor, before: &WorktreeRecord, moved: WorktreeRecord) -> Result<WorktreeRecord> {
    let current = before.reloaded(tree).await?;
    let record = WorktreeRecord { origin: moved.origin, path: moved.path, inode: moved.inode, ..current };
    if record.has_folder() {
        record.shared_git(&tree.config).bytes(&["worktree", "repair", &record.path]).await?;
        submodules::relink(&tree.config, record.path.as_ref(), &record.admin_dir()).await?;
    }
    record.save(tree, None).await?;
    let (old, new) = (before.worktree(), record.worktree());
    tree.ledger.run(move |store| store.follow_worktree(&old, &new)).await?;
    tracing::info!(worktree = %record.id, checkout = record.origin.checkout, path = record.path, "followed a move");
    Ok(record)
}
