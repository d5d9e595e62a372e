//! The repository that a folder belongs to, and the names of our worktrees in it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::{Git, fields};
use crate::api::{Code, Error, Result, SessionId, WorktreeName};
use crate::host::Config;

pub const BRANCH_PREFIX: &str = "lemon-omp";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    /// Git's common directory, with symlinks resolved.
    pub common_dir: String,
}

/// A worktree of the user's or of ours.
pub struct Registered {
    pub path: String,
    /// The full name of the branch that it has checked out.
    pub branch: Option<String>,
}

impl Repository {
    pub async fn containing(config: &Config, folder: &str) -> Result<Self> {
        // In English, so that the usual refusal can be told from the rare ones.
        let git = Git::at(config, folder).with("LC_ALL", "C");
        let output = git.output(&["rev-parse", "--path-format=absolute", "--git-common-dir"], &[]).await?;
        let found = output.success().map_err(|said| match said.contains("not a git repository") {
            true => not_a_repo(
                format!("{folder} is not in a Git repository"),
                "run `git init` and commit, or leave out --isolate",
            ),
            false => not_a_repo(format!("git cannot use {folder}: {said}"), "mend that, or leave out --isolate"),
        })?;
        Ok(Self { common_dir: String::from_utf8_lossy(&found).trim_end_matches('\n').to_owned() })
    }

    /// Git for refs and objects, which works when every work tree is gone.
    pub fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        Git::at(config, &self.common_dir).with("GIT_DIR", &self.common_dir)
    }

    pub async fn worktrees(&self, config: &Config) -> Result<Vec<Registered>> {
        let listing = self.git(config).bytes(&["worktree", "list", "--porcelain", "-z"]).await?;
        let mut all: Vec<Registered> = Vec::new();
        for line in fields(&listing).map(String::from_utf8_lossy) {
            if let Some(path) = line.strip_prefix("worktree ") {
                all.push(Registered { path: path.to_owned(), branch: None });
            } else if let Some((branch, last)) = line.strip_prefix("branch ").zip(all.last_mut()) {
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
    pub fn registered_path(&self, name: &str) -> Option<PathBuf> {
        let admin = self.admin_dir(name);
        let back_link = admin.join(std::fs::read_to_string(admin.join("gitdir")).ok()?.trim_end_matches('\n'));
        back_link.parent()?.canonicalize().ok()
    }

    /// Git names it after the worktree's folder, and that name is unique.
    pub fn admin_dir(&self, name: &str) -> PathBuf {
        Path::new(&self.common_dir).join("worktrees").join(name)
    }
}

/// The name and the root of the worktree that `folder` is or was in. Ours are named after the session that made them.
pub fn worktree_around(folder: &Path) -> Option<(SessionId, &Path)> {
    folder.ancestors().find_map(|root| Some((root.file_name()?.to_str()?.parse().ok()?, root)))
}

pub fn branch_of(id: &str) -> String {
    format!("{BRANCH_PREFIX}/{id}")
}

/// The commit and the branch that a folder is on.
pub async fn head_of(config: &Config, folder: &str) -> Option<String> {
    let output = Git::at(config, folder).output(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"], &[]).await;
    String::from_utf8(output.ok()?.success().ok()?).ok()
}

pub fn not_a_repo(message: String, cure: &str) -> Error {
    Code::NotAGitRepo.error(message).field("cwd").hint(cure)
}
