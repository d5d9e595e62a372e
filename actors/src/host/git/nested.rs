//! The repositories inside a worktree: its submodules, and whatever the worker cloned or began.
//!
//! Their commits go with the worktree, whatever the outer repository has committed or ignores.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::command::Git;
use super::{WorktreeRecord, git_dirs, has_git_entry};
use crate::api::Result;
use crate::host::{Config, blocking};

/// Only for a git that is confined.
const RECURSIVE: &str = "--ignore-submodules=none";

pub struct NestedRepository {
    /// From the worktree's root. For a submodule whose folder is gone or emptied, its name.
    pub path: PathBuf,
    pub git_dir: PathBuf,
    pub has_files: bool,
}

pub async fn find(record: &WorktreeRecord) -> Vec<NestedRepository> {
    let root = PathBuf::from(&record.path);
    let modules = record.admin_dir().join("modules");
    blocking(move || {
        let mut all = with_files(&root);
        for git_dir in git_dirs::below(&modules) {
            if !all.iter().any(|known| known.git_dir == git_dir) {
                let path = git_dir.strip_prefix(&modules).unwrap_or(&git_dir).to_owned();
                all.push(NestedRepository { path, git_dir, has_files: false });
            }
        }
        all
    })
    .await
}

/// Those of these submodules that have uncommitted content, at any depth, or that git cannot read.
pub async fn with_changes(config: &Config, record: &WorktreeRecord, submodules: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut changed = Vec::new();
    for path in submodules {
        let status = record.nested_git(config, &path).status(&["--untracked-files=normal", RECURSIVE]).await;
        if !status.is_ok_and(|entries| entries.is_empty()) {
            changed.push(path);
        }
    }
    changed
}

/// Every `.git` below the root's own.
fn git_entries_below(root: &Path) -> Vec<PathBuf> {
    let is_in_git_dir =
        |entry: &walkdir::DirEntry| entry.path().parent().is_some_and(|parent| parent.ends_with(".git"));
    let entries = WalkDir::new(root).into_iter().filter_entry(|entry| entry.depth() == 0 || !is_in_git_dir(entry));
    let links = entries.flatten().filter(|entry| entry.depth() > 1 && entry.file_name() == ".git");
    links.map(walkdir::DirEntry::into_path).collect()
}

fn with_files(root: &Path) -> Vec<NestedRepository> {
    git_entries_below(root).iter().filter_map(|git_entry| repository_of(root, git_entry)).collect()
}

/// A `.git` is the git folder itself, or a file that names it.
fn repository_of(root: &Path, git_entry: &Path) -> Option<NestedRepository> {
    let folder = git_entry.parent()?;
    let git_dir = if git_entry.is_file() {
        folder.join(std::fs::read_to_string(git_entry).ok()?.strip_prefix("gitdir: ")?.trim_end())
    } else {
        git_entry.to_owned()
    };
    let git_dir = git_dir.canonicalize().ok().filter(|git_dir| git_dir.join("HEAD").is_file())?;
    Some(NestedRepository { path: folder.strip_prefix(root).ok()?.to_owned(), git_dir, has_files: true })
}

impl NestedRepository {
    pub fn git<'a>(&self, config: &'a Config, record: &WorktreeRecord) -> Git<'a> {
        let folder = if self.has_files { Path::new(&record.path).join(&self.path) } else { self.git_dir.clone() };
        Git::at(config, &folder)
            .with("GIT_DIR", &self.git_dir)
            .with("GIT_WORK_TREE", folder)
            .nested_in(record.private_git())
    }

    /// Its commits that neither a remote nor the repository at the same place in the checkout has, one to a line.
    pub async fn unshared_commits(&self, config: &Config, record: &WorktreeRecord) -> Result<Vec<String>> {
        let counterpart = Path::new(&record.origin.checkout).join(&self.path);
        let elsewhere = if has_git_entry(&counterpart).await {
            Git::at(config, counterpart).offline().excluded_tips().await?
        } else {
            String::new()
        };
        // A clone brings tags of commits that are on no branch. A commit that was made here is in a reflog.
        let own = ["--exclude=refs/tags/*", "--all", "--reflog"];
        let log = [&["log", "--format=%h %s", "--ignore-missing"], &own[..], &["--stdin", "--not", "--remotes", "--"]];
        let commits = self.git(config, record).feed(&log.concat(), elsewhere.as_bytes()).await?;
        Ok(String::from_utf8_lossy(&commits).lines().map(|line| format!("{}: {line}", self.path.display())).collect())
    }
}
