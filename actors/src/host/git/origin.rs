//! Where a worktree comes from, and so where it merges to.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::repository::{BRANCH_PREFIX, Repository, branch_of, not_a_repo};
use crate::api::{Code, Error, Remedy, Result, Revision, SessionId, Worktree, WorktreeName};
use crate::host::{Config, blocking, folders, git_plumbing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub repository: Repository,
    pub checkout: String,
    /// The full name of the branch that it merges into; `None` for the checkout's detached HEAD.
    pub head_ref: Option<String>,
    pub base: String,
    /// The caller chose a base that is no local branch, so a retry begins there too.
    #[serde(default)]
    pub is_pinned: bool,
    /// The folder that the session was started in, from the checkout's root.
    #[serde(default)]
    pub subfolder: String,
    /// The project's own set-up command, which takes the place of the host's.
    #[serde(default)]
    pub setup: Option<String>,
}

impl Origin {
    /// With a local branch as `base`, the work merges into that branch, and otherwise into the checkout's.
    pub async fn of(config: &Config, folder: &str, base: Option<&Revision>) -> Result<Self> {
        let git = Git::at(config, folder);
        let repository = Repository::containing(config, folder).await?;
        let revision = base.map_or("HEAD", |base| base);
        let (checkout, named, head_ref) =
            tokio::join!(git.text(&["rev-parse", "--show-toplevel"]), commit_of(&git, revision), git.head_ref());
        let checkout = checkout.map_err(|_| {
            not_a_repo(
                format!("{folder} is a bare repository or a Git directory, with no work tree"),
                Remedy::GiveCheckout,
            )
        })?;
        let commit = named?.ok_or_else(|| no_such_commit(&checkout, base))?;
        let branch = match base {
            Some(base) => local_branch(&git, base).await?,
            None => None,
        };
        let subfolder = Path::new(folder).strip_prefix(&checkout).unwrap_or(Path::new("")).display().to_string();
        let is_pinned = base.is_some() && branch.is_none();
        let head_ref = branch.or(head_ref?);
        Ok(Self { repository, checkout, head_ref, base: commit, is_pinned, subfolder, setup: None })
    }

    /// For a session that goes on after its worktree `before` is gone: the same target, as it is now.
    pub async fn again(config: &Config, before: &Worktree) -> Result<Self> {
        let mut origin = Self::of(config, &before.repo, None).await?;
        let git = Git::at(config, &origin.checkout);
        if let Some(branch) = before.into.as_ref().map(|name| format!("refs/heads/{name}"))
            && let Some(tip) = git.resolve(&branch).await?
        {
            origin.head_ref = Some(branch);
            origin.base = tip;
        }
        if before.pinned
            && let Some(base) = &before.base
            && let Some(commit) = commit_of(&git, base).await?
        {
            origin.base = commit;
            origin.is_pinned = true;
        }
        Ok(origin)
    }

    /// Where a new worktree for this session goes.
    pub async fn place(&self, config: &Config, id: &SessionId) -> Result<String> {
        let parent = config.worktree_dir();
        let mode = if config.group_may_enter { 0o770 } else { 0o700 };
        let made = blocking(move || {
            folders::make(&parent, mode)?;
            parent.canonicalize()
        });
        let parent = made.await.map_err(|error| unusable_place(config, error))?;
        if parent.starts_with(&self.checkout) || parent.starts_with(&self.repository.common_dir) {
            let cause = "it is inside the repository, where a worker's tools would find the checkout's files";
            return Err(unusable_place(config, cause));
        }
        let path = parent.join(&**id);
        path.into_os_string().into_string().map_err(|_| unusable_place(config, "its path is not UTF-8"))
    }

    pub fn worktree(&self, id: &SessionId, path: String) -> Worktree {
        let base = self.base.chars().take(12).collect();
        let names = WorktreeName { path, branch: branch_of(id) };
        let into = self.head_ref.is_some().then(|| self.target_name().to_owned());
        Worktree { into, pinned: self.is_pinned, ..Worktree::in_use(names, Some(base), self.checkout.clone()) }
    }

    /// Where the session works in the worktree at `root`.
    pub fn cwd_in(&self, root: &str) -> String {
        join_subfolder(root, &self.subfolder)
    }

    pub fn setup_command<'a>(&'a self, config: &'a Config) -> Option<&'a String> {
        self.setup.as_ref().or(config.worktree_setup.as_ref())
    }

    /// Equal for worktrees that merge into the same branch, or the same detached HEAD.
    pub fn destination(&self) -> (String, String) {
        (self.repository.common_dir.clone(), self.head_ref.clone().unwrap_or_else(|| self.checkout.clone()))
    }

    pub fn target_name(&self) -> &str {
        short_name(self.head_ref.as_deref())
    }

    /// The commit that a merge would build on. `None` if the branch is gone, or the detached HEAD has gone elsewhere.
    pub async fn target(&self, config: &Config) -> Result<Option<String>> {
        if let Some(branch) = &self.head_ref {
            return self.repository.git(config).resolve(branch).await;
        }
        let git = Git::at(config, &self.checkout);
        if !folders::is_dir(&self.checkout).await || git.head_ref().await?.is_some() {
            return Ok(None);
        }
        let head = git.text(&["rev-parse", "HEAD"]).await?;
        let is_target = self.is_pinned || git.is_ancestor(&self.base, &head).await?;
        Ok(is_target.then_some(head))
    }

    pub async fn target_holds(&self, config: &Config, commit: &str) -> Result<bool> {
        let git = self.repository.git(config);
        let tip = self.target(config).await?;
        let is_known = git.has_commit(commit).await?;
        match tip {
            Some(tip) if is_known => git.is_ancestor(commit, &tip).await,
            _ => Ok(false),
        }
    }
}

/// With no slash at the end, though `subfolder` be empty.
pub fn join_subfolder(root: &str, subfolder: &str) -> String {
    if subfolder.is_empty() { root.to_owned() } else { format!("{root}/{subfolder}") }
}

pub fn short_name(reference: Option<&str>) -> &str {
    reference.map_or("a detached HEAD", |name| name.strip_prefix("refs/heads/").unwrap_or(name))
}

/// Unlike [`Git::resolve`], it takes any refusal for a no, since the revision is the caller's own text.
async fn commit_of(git: &Git<'_>, revision: &str) -> Result<Option<String>> {
    let output = git.output(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")], &[]).await?;
    Ok(output.success().ok().map(|commit| git_plumbing::text(&commit)))
}

/// A worker's own branch is only ever a starting point.
async fn local_branch(git: &Git<'_>, revision: &str) -> Result<Option<String>> {
    let name = git.maybe(&["rev-parse", "--verify", "--quiet", "--symbolic-full-name", revision]).await?;
    let workers_prefix = format!("refs/heads/{BRANCH_PREFIX}/");
    Ok(name.filter(|name| name.starts_with("refs/heads/") && !name.starts_with(&workers_prefix)))
}

fn no_such_commit(checkout: &str, base: Option<&Revision>) -> Error {
    match base {
        Some(base) => Code::InvalidParams
            .error(format!("the repository at {checkout} has no commit or branch {base}"))
            .field("base")
            .hint("check its name, or run `git fetch` there"),
        None => not_a_repo(
            format!("the repository at {checkout} has no commit to branch from"),
            Remedy::CommitOrDoNotIsolate,
        ),
    }
}

fn unusable_place(config: &Config, cause: impl Display) -> Error {
    Code::WorktreeFailed
        .error(format!("cannot keep worktrees in {}: {cause}", config.worktree_dir().display()))
        .hint("set LEMON_OMP_WORKTREE_DIR to a folder outside the repository that you can write")
}
