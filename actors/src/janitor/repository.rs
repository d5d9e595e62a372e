//! The repository that a folder belongs to, and the names of our worktrees in it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::Git;
use crate::Config;
use crate::api::{Code, Result, SessionId, Worktree, WorktreeName};

const FOLDER: &str = "lemon-omp-worktrees";
pub const BRANCH_PREFIX: &str = "lemon-omp";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    /// Git's common directory, with symlinks resolved.
    pub common_dir: String,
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

    pub fn names(&self, id: &SessionId) -> WorktreeName {
        WorktreeName { path: format!("{}/{FOLDER}/{id}", self.common_dir), branch: format!("{BRANCH_PREFIX}/{id}") }
    }

    /// Whether `folder` is where one of our worktrees is or was.
    pub fn manages(&self, folder: &Path) -> bool {
        folder
            .parent()
            .is_some_and(|parent| parent.ends_with(FOLDER) && parent.parent() == Some(Path::new(&self.common_dir)))
    }

    /// A path from a session's header is trusted only if git's own files point back at it.
    pub fn registered_worktree(&self, folder: &Path) -> Option<WorktreeName> {
        let id: SessionId = folder.file_name()?.to_str()?.parse().ok()?;
        let admin = self.admin_dir(&id);
        let back_link = admin.join(std::fs::read_to_string(admin.join("gitdir")).ok()?.trim_end_matches('\n'));
        (self.manages(folder) && back_link.canonicalize().ok()? == folder.join(".git")).then(|| self.names(&id))
    }

    /// Git names it after the worktree's folder, and that name is unique.
    pub fn admin_dir(&self, id: &SessionId) -> PathBuf {
        Path::new(&self.common_dir).join("worktrees").join(&**id)
    }
}

/// Where a worktree comes from, and so where it merges to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub repository: Repository,
    pub checkout: String,
    /// The full name of the checkout's branch; `None` on a detached HEAD.
    pub head_ref: Option<String>,
    pub base: String,
}

impl Origin {
    pub async fn of(config: &Config, folder: &str) -> Result<Self> {
        let git = Git::at(config, folder);
        let (repository, checkout, base, head_ref) = tokio::join!(
            Repository::containing(config, folder),
            git.text(&["rev-parse", "--show-toplevel"]),
            git.resolve("HEAD^{commit}"),
            git.head_ref(),
        );
        let repository = repository?;
        let checkout = checkout.map_err(|_| {
            not_a_repo(
                format!("{folder} is a bare repository or a Git directory, with no work tree"),
                "give a checkout as --cwd",
            )
        })?;
        let base = base?.ok_or_else(|| {
            not_a_repo(
                format!("the repository at {checkout} has no commit to branch from"),
                "commit once, or leave out --isolate",
            )
        })?;
        Ok(Self { repository, checkout, head_ref: head_ref?, base })
    }

    pub fn worktree(&self, id: &SessionId) -> Worktree {
        let base = self.base.chars().take(12).collect();
        Worktree::in_use(self.repository.names(id), Some(base), self.checkout.clone())
    }
}

/// The commit and the branch that a folder is on.
pub async fn head_of(config: &Config, folder: &str) -> Option<String> {
    Git::at(config, folder).text(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]).await.ok()
}

fn not_a_repo(message: String, cure: &str) -> crate::api::Error {
    Code::NotAGitRepo.error(message).field("cwd").hint(cure)
}
