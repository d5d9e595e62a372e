//! The repository that a folder belongs to, and the names of our worktrees in it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::command::Git;
use crate::api::{Code, Error, Remedy, Result, SessionId, WorktreeName};
use crate::host::git_plumbing::{self, fields};
use crate::host::{Config, folders};

pub const BRANCH_PREFIX: &str = "lemon-omp";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    /// Git's common directory, with symlinks resolved.
    pub common_dir: String,
}

/// A worktree of the user's or of ours.
pub struct ListedWorktree {
    pub path: String,
    /// The full name of the branch that it has checked out.
    pub branch: Option<String>,
}

impl Repository {
    pub async fn containing(config: &Config, folder: &str) -> Result<Self> {
        // In English, so that the usual refusal can be told from the rare ones.
        let git = Git::at(config, folder).with("LC_ALL", "C");
        let output = git.output(&["rev-parse", "--path-format=absolute", "--git-common-dir"], &[]).await?;
        let found = output.success().map_err(|said| unusable_folder(folder, &said))?;
        Ok(Self { common_dir: git_plumbing::text(&found) })
    }

    /// Git for refs and objects, which works when every work tree is gone.
    pub fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        Git::at(config, &self.common_dir).with("GIT_DIR", &self.common_dir)
    }

    pub async fn worktrees(&self, config: &Config) -> Result<Vec<ListedWorktree>> {
        let listing = self.git(config).bytes(&["worktree", "list", "--porcelain", "-z"]).await?;
        let mut all: Vec<ListedWorktree> = Vec::new();
        for line in fields(&listing).map(String::from_utf8_lossy) {
            if let Some(path) = line.strip_prefix("worktree ") {
                all.push(ListedWorktree { path: path.to_owned(), branch: None });
            } else if let Some(branch) = line.strip_prefix("branch ")
                && let Some(last) = all.last_mut()
            {
                last.branch = Some(branch.to_owned());
            }
        }
        Ok(all)
    }

    /// The worktree of ours that holds `folder`. A session's header is trusted only if git's own files point back.
    pub fn registered_worktree(&self, folder: &Path) -> Option<WorktreeName> {
        let (id, root) = worktree_around(folder)?;
        let is_there = self.registered_path(&id)? == root && root.is_dir();
        is_there.then(|| WorktreeName { path: root.display().to_string(), branch: branch_of(&id) })
    }

    /// Where git believes the worktree with this name to be.
    pub(super) fn registered_path(&self, name: &str) -> Option<PathBuf> {
        let admin = self.admin_dir(name);
        let back_link = fs::read_to_string(admin.join("gitdir")).ok()?;
        let git_file = admin.join(back_link.trim_end_matches('\n'));
        git_file.parent()?.canonicalize().ok()
    }

    /// Git names it after the worktree's folder, and that name is unique.
    pub fn admin_dir(&self, name: &str) -> PathBuf {
        Path::new(&self.common_dir).join("worktrees").join(name)
    }
}

/// Makes `objects` in `scratch` a store that takes new objects, and sees those of the repository.
pub fn borrow_objects(scratch: &Path, repository: &Repository) -> io::Result<()> {
    let info = scratch.join("objects/info");
    fs::create_dir_all(&info)?;
    fs::write(info.join("alternates"), format!("{}/objects\n", repository.common_dir))
}

/// The name and the root of the worktree that `folder` is or was in. Ours are named after the session that made them.
pub fn worktree_around(folder: &Path) -> Option<(SessionId, &Path)> {
    folder.ancestors().find_map(|root| Some((root.file_name()?.to_str()?.parse().ok()?, root)))
}

/// Whether the folder is the root of a work tree.
pub async fn has_git_entry(folder: impl AsRef<Path>) -> bool {
    folders::exists(folder.as_ref().join(".git")).await
}

pub fn branch_of(id: &str) -> String {
    format!("{BRANCH_PREFIX}/{id}")
}

/// The commit and the branch that a folder is on.
pub async fn head_of(config: &Config, folder: &str) -> Option<String> {
    let output = Git::at(config, folder).output(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"], &[]).await;
    let lines = output.ok()?.success().ok()?;
    String::from_utf8(lines).ok()
}

fn unusable_folder(folder: &str, git_said: &str) -> Error {
    if git_said.contains("not a git repository") {
        not_a_repo(format!("{folder} is not in a Git repository"), Remedy::InitOrDoNotIsolate)
    } else {
        not_a_repo(format!("git cannot use {folder}: {git_said}"), Remedy::MendOrDoNotIsolate)
    }
}

pub fn not_a_repo(message: String, remedy: Remedy) -> Error {
    Code::NotAGitRepo.error(message).field("cwd").remedy(remedy)
}
