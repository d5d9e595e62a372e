//! Finding a worktree and its repository again after the user has moved either.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Repository, WorktreeRecord, submodules};
use crate::api::{Code, Remedy, Result};
use crate::host::{Config, blocking, folders};

/// Bounds the search, which is repeated at each listing for a repository that was deleted.
const MAX_FOLDERS: usize = 5000;

/// Whether git still has it, or at least its branch.
pub async fn is_in_repository(config: &Config, record: &WorktreeRecord) -> bool {
    let presence = record.presence().await;
    if presence.has_admin_dir {
        return true;
    }
    if presence.has_folder || !folders::exists(Path::new(&record.origin.repository.common_dir).join("HEAD")).await {
        return false;
    }
    // Where git cannot tell, the branch may be there.
    record.shared_git(config).resolve(&record.branch_ref()).await != Ok(None)
}

/// The same, as an error that says where the files are.
pub async fn require_in_repository(config: &Config, record: &WorktreeRecord) -> Result<()> {
    if is_in_repository(config, record).await {
        return Ok(());
    }
    let checkout = &record.origin.checkout;
    let mut message = format!("the repository that was at {checkout} is gone, or no longer knows {}", record.branch());
    if record.has_folder().await {
        message.push_str(&format!("; the worker's files are in {}", record.path));
    }
    Err(Code::NoWorktree.error(message).remedy(Remedy::DiscoverOrDiscard).session(&record.id))
}

/// For one that is not in its repository. Git leaves the folder that held it; if that is gone too, the worktree may
/// have moved with it.
pub async fn was_removed_with_git(record: &WorktreeRecord) -> bool {
    let record = record.clone();
    blocking(move || {
        let has_parent = Path::new(&record.path).parent().is_some_and(Path::exists);
        let has_repository = Path::new(&record.origin.repository.common_dir).exists();
        !record.read_presence().has_folder && has_parent && has_repository
    })
    .await
}

/// The record with the new places. `None` if nothing has moved, or nothing was found. `seen` is a repository that a
/// caller has named.
pub async fn find_moved(record: &WorktreeRecord, seen: Option<Repository>) -> Option<WorktreeRecord> {
    let record = record.clone();
    blocking(move || {
        let presence = record.read_presence();
        if !presence.has_admin_dir {
            let repository = find_repository(&record, seen)?;
            return Some(moved_with(record, repository, presence.has_folder));
        }
        if presence.has_folder {
            return None;
        }
        // After `git worktree move`.
        let path = record.origin.repository.registered_path(&record.id)?;
        Some(WorktreeRecord { path: path.into_os_string().into_string().ok()?, ..record })
    })
    .await
}

/// Makes the worktree, its submodules and git's folders for them point at each other again.
pub async fn repair_links(config: &Config, moved: &WorktreeRecord) -> Result<()> {
    if moved.has_folder().await {
        moved.put_back_git_file().await?;
        moved.shared_git(config).run(&["worktree", "repair", &moved.path]).await?;
        submodules::relink(config, Path::new(&moved.path), &moved.admin_dir()).await?;
    }
    Ok(())
}

fn find_repository(record: &WorktreeRecord, seen: Option<Repository>) -> Option<Repository> {
    let has_it = |repository: &Repository| repository.admin_dir(&record.id).is_dir();
    seen.filter(has_it).or_else(|| linked_repository(record).filter(has_it)).or_else(|| search(record))
}

/// What lay inside the folder that has moved went with it.
fn moved_with(mut record: WorktreeRecord, repository: Repository, has_folder: bool) -> WorktreeRecord {
    let old_root = folder_above_git(&record.origin.repository.common_dir).to_owned();
    let new_root = folder_above_git(&repository.common_dir).to_owned();
    let follow = |path: &str| match Path::new(path).strip_prefix(&old_root) {
        Ok(rest) => join_plainly(&new_root, rest).display().to_string(),
        Err(_) => path.to_owned(),
    };
    if !has_folder {
        record.path = follow(&record.path);
    }
    let checkout = follow(&record.origin.checkout);
    if Path::new(&checkout).is_dir() {
        record.origin.checkout = checkout;
    }
    record.origin.repository = repository;
    record.inode = record.read_inode();
    record
}

/// The checkout's folder, or for a submodule its superproject's.
fn folder_above_git(common_dir: &str) -> &Path {
    let common_dir = Path::new(common_dir);
    let git_dir = common_dir.ancestors().find(|folder| folder.ends_with(".git"));
    git_dir.and_then(Path::parent).unwrap_or(common_dir)
}

/// With no slash at the end, though `rest` be empty.
fn join_plainly(folder: &Path, rest: &Path) -> PathBuf {
    folder.join(rest).components().collect()
}

/// Where the worktree's `.git` points, which `git worktree repair` brings up to date.
fn linked_repository(record: &WorktreeRecord) -> Option<Repository> {
    let root = Path::new(&record.path);
    let link = std::fs::read_to_string(root.join(".git")).ok()?;
    let admin_dir = root.join(link.strip_prefix("gitdir: ")?.trim_end()).canonicalize().ok()?;
    Some(Repository { common_dir: admin_dir.parent()?.parent()?.to_str()?.to_owned() })
}

/// Where the repository would be if one folder on the way to it had moved.
struct Guess<'a> {
    moved_folder: &'a Path,
    common_dir: PathBuf,
}

fn search(record: &WorktreeRecord) -> Option<Repository> {
    let old = Path::new(&record.origin.repository.common_dir);
    let is_right = |guess: &Guess| {
        let admin_dir = guess.common_dir.join("worktrees").join(&*record.id).metadata();
        admin_dir.is_ok_and(|found| record.inode.is_none_or(|inode| inode == found.ino()))
    };
    // Not the root's own folders: among them are /proc and other machines' disks.
    let on_the_way = old.ancestors().filter(|folder| folder.components().count() > 2);
    let mut found = on_the_way.flat_map(|folder| guesses(old, folder)).take(MAX_FOLDERS).filter(is_right);
    let nearest = found.next()?;
    // With no inode to go by, a copy is told from the original only by being further away.
    if record.inode.is_none() && found.next().is_some_and(|next| next.moved_folder == nearest.moved_folder) {
        return None;
    }
    Some(Repository { common_dir: nearest.common_dir.into_os_string().into_string().ok()? })
}

/// Takes `moved_folder` as moved into each folder beside it, and as renamed to that folder.
fn guesses<'a>(old_common_dir: &Path, moved_folder: &'a Path) -> Vec<Guess<'a>> {
    let rest = old_common_dir.strip_prefix(moved_folder).unwrap_or(old_common_dir);
    let name = moved_folder.file_name().unwrap_or_default();
    let Some(parent) = moved_folder.parent() else { return Vec::new() };
    let mut guesses = Vec::new();
    for sibling in folders::readable_entries(parent) {
        if sibling.file_type().is_ok_and(|kind| kind.is_dir()) {
            for place in [sibling.path().join(name), sibling.path()] {
                guesses.push(Guess { moved_folder, common_dir: join_plainly(&place, rest) });
            }
        }
    }
    guesses
}
