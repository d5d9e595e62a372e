//! Where a worktree comes from, and so where it merges to.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::repository::{Repository, branch_of, not_a_repo};
use crate::api::{Code, Result, Revision, SessionId, Worktree, WorktreeName, counted};
use crate::host::{Config, blocking};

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
}

/// What a worker will not see, though the user may expect it to.
#[derive(Clone, Default)]
pub struct LeftBehind {
    /// As `git status` lists them. An untracked folder counts as one.
    uncommitted: Vec<([u8; 2], PathBuf)>,
    /// That the base is behind its upstream, in words.
    lag: Option<String>,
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
                "give a checkout as --cwd",
            )
        })?;
        let Some(commit) = named? else {
            return Err(match base {
                Some(base) => Code::InvalidParams
                    .error(format!("the repository at {checkout} has no commit or branch {base}"))
                    .field("base")
                    .hint("check its name, or run `git fetch` there"),
                None => not_a_repo(
                    format!("the repository at {checkout} has no commit to branch from"),
                    "commit once, or leave out --isolate",
                ),
            });
        };
        let branch = match base {
            Some(base) => local_branch(&git, base).await?,
            None => None,
        };
        let subfolder = Path::new(folder).strip_prefix(&checkout).unwrap_or(Path::new("")).display().to_string();
        let is_pinned = base.is_some() && branch.is_none();
        Ok(Self { repository, checkout, head_ref: branch.or(head_ref?), base: commit, is_pinned, subfolder })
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
        if let Some(base) = before.base.as_ref().filter(|_| before.pinned)
            && let Some(commit) = commit_of(&git, base).await?
        {
            origin.base = commit;
            origin.is_pinned = true;
        }
        Ok(origin)
    }

    /// Where a new worktree for this session goes.
    pub async fn place(&self, config: &Config, id: &SessionId) -> Result<String> {
        let (folder, mode) = (config.worktree_dir(), if config.group_may_enter { 0o770 } else { 0o700 });
        let unusable = |cause: &dyn std::fmt::Display| {
            Code::WorktreeFailed
                .error(format!("cannot keep worktrees in {}: {cause}", config.worktree_dir().display()))
                .hint("set LEMON_OMP_WORKTREE_DIR to a folder outside the repository that you can write")
        };
        let folder =
            blocking(move || crate::host::folders::make(&folder, mode).and_then(|()| folder.canonicalize())).await;
        let folder = folder.map_err(|error| unusable(&error))?;
        if folder.starts_with(&self.checkout) || folder.starts_with(&self.repository.common_dir) {
            return Err(unusable(
                &"it is inside the repository, where a worker's tools would find the checkout's files",
            ));
        }
        folder.join(&**id).into_os_string().into_string().map_err(|_| unusable(&"its path is not UTF-8"))
    }

    pub fn worktree(&self, id: &SessionId, path: String) -> Worktree {
        let base = self.base.chars().take(12).collect();
        let names = WorktreeName { path, branch: branch_of(id) };
        let into = self.head_ref.as_ref().map(|_| self.target_name().to_owned());
        Worktree { into, pinned: self.is_pinned, ..Worktree::in_use(names, Some(base), self.checkout.clone()) }
    }

    /// Where the session works in the worktree at `root`.
    pub fn cwd_in(&self, root: &str) -> String {
        if self.subfolder.is_empty() { root.to_owned() } else { format!("{root}/{}", self.subfolder) }
    }

    pub fn target_name(&self) -> &str {
        short(self.head_ref.as_deref())
    }

    /// The commit that a merge would build on. `None` if the branch is gone, or the detached HEAD has gone elsewhere.
    pub async fn target(&self, config: &Config) -> Result<Option<String>> {
        if let Some(branch) = &self.head_ref {
            return self.repository.git(config).resolve(branch).await;
        }
        let git = Git::at(config, &self.checkout);
        if !Path::new(&self.checkout).is_dir() || git.head_ref().await?.is_some() {
            return Ok(None);
        }
        let head = git.text(&["rev-parse", "HEAD"]).await?;
        Ok((self.is_pinned || git.is_ancestor(&self.base, &head).await?).then_some(head))
    }

    /// It is only advice, so what git cannot tell is left out.
    pub async fn left_behind(&self, config: &Config) -> LeftBehind {
        let git = Git::at(config, &self.checkout);
        let (status, lag) = tokio::join!(git.status(&["--untracked-files=normal"]), self.lag(&git));
        LeftBehind { uncommitted: status.unwrap_or_default(), lag }
    }

    async fn lag(&self, git: &Git<'_>) -> Option<String> {
        let branch = self.head_ref.as_ref().filter(|_| !self.is_pinned)?;
        let format = "--format=%(upstream:short) %(upstream:track,nobracket)";
        let tracking = git.clone().with("LC_ALL", "C").text(&["for-each-ref", format, branch]).await.ok()?;
        let (upstream, track) = tracking.split_once(' ')?;
        let behind = track.split_once("behind ")?.1.parse().ok()?;
        Some(format!("{} is {} behind {upstream}", self.target_name(), counted(behind, "commit")))
    }
}

impl LeftBehind {
    /// One line. Of the `named` files, the untracked ones go with the prompt.
    pub fn notice(&self, named: &[PathBuf]) -> Option<String> {
        let count =
            self.uncommitted.iter().filter(|(state, path)| state != b"??" || !named.contains(path)).count() as u64;
        let changes = format!("{} in the checkout left behind", counted(count, "uncommitted change"));
        let parts: Vec<_> = (count > 0).then_some(changes).into_iter().chain(self.lag.clone()).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

pub fn short(reference: Option<&str>) -> &str {
    reference.map_or("a detached HEAD", |name| name.strip_prefix("refs/heads/").unwrap_or(name))
}

async fn commit_of(git: &Git<'_>, revision: &str) -> Result<Option<String>> {
    let output = git.output(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")], &[]).await?;
    Ok(output.success().ok().map(|commit| String::from_utf8_lossy(&commit).trim_end().to_owned()))
}

/// A worker's own branch is only ever a starting point.
async fn local_branch(git: &Git<'_>, revision: &str) -> Result<Option<String>> {
    let name = git.maybe(&["rev-parse", "--verify", "--quiet", "--symbolic-full-name", revision]).await?;
    Ok(name
        .filter(|name| name.starts_with("refs/heads/") && !name.starts_with(&format!("refs/heads/{}", branch_of("")))))
}
