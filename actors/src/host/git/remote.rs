//! The remotes of the user's checkout, reached with the user's own settings and credentials.

use lemon_omp_protocol::publishing::RepositoryAddress;

use super::command::Git;
use super::{Hooks, Origin};
use crate::api::{Code, Error, Result};
use crate::host::Config;
use crate::text::Untrusted;

/// In characters.
const HOOK_OUTPUT: usize = 2000;

pub struct Remote<'a> {
    git: Git<'a>,
    pub name: String,
}

/// Where a task's branch goes, and where it is meant to be merged. The two differ for a fork.
pub struct Route<'a> {
    pub push_to: Remote<'a>,
    pub upstream: Remote<'a>,
    /// The target's name on `upstream`.
    pub target: String,
}

impl<'a> Route<'a> {
    /// As `git pull` and `git push` would go on the target. `chosen` is a remote that the caller has named.
    pub async fn of(config: &'a Config, origin: &Origin, chosen: Option<&str>) -> Result<Self> {
        if origin.head_ref.is_none() {
            return Err(Code::PublishRefused
                .error("the task began on a detached HEAD, so there is no branch to propose it to")
                .hint("fetch its work, and push that with git"));
        }
        let local = origin.target_name();
        // Nobody is there to type a password.
        let git = Git::at(config, &origin.checkout).with("GIT_TERMINAL_PROMPT", "0");
        let listing = git.text(&["remote"]).await?;
        let known: Vec<&str> = listing.lines().collect();
        let setting = async |key: &str| git.maybe(&["config", "--get", key]).await;

        let tracked = setting(&format!("branch.{local}.remote")).await?.filter(|name| name != ".");
        let merges = setting(&format!("branch.{local}.merge")).await?.filter(|_| tracked.is_some());
        let target = merges.as_deref().and_then(|name| name.strip_prefix("refs/heads/")).unwrap_or(local).to_owned();
        let usual = if let [only] = known[..] { only } else { "origin" };
        let upstream = tracked.as_deref().or(chosen.filter(|_| !known.contains(&usual))).unwrap_or(usual);
        let for_branch = setting(&format!("branch.{local}.pushRemote")).await?;
        let for_all = setting("remote.pushDefault").await?;
        let push_to = chosen.or(for_branch.as_deref()).or(for_all.as_deref()).unwrap_or(upstream);

        let remote = |name: &str| {
            if !known.contains(&name) {
                return Err(no_such_remote(&origin.checkout, name, &known));
            }
            Ok(Remote { git: git.clone(), name: name.to_owned() })
        };
        Ok(Self { push_to: remote(push_to)?, upstream: remote(upstream)?, target })
    }

    /// Such as `origin/main`.
    pub fn target_in_full(&self) -> String {
        format!("{}/{}", self.upstream.name, self.target)
    }

    /// The target's tip on the remote. No ref moves here, so the user's own `--force-with-lease` stays safe.
    pub async fn fetch_target(&self) -> Result<String> {
        let Remote { git, name } = &self.upstream;
        let target = &self.target;
        let tip = self.upstream.tip_at(name, target).await?.ok_or_else(|| {
            Code::PublishRefused.error(format!("{name} has no branch {target}")).hint("push that branch first")
        })?;
        if !git.has_commit(&tip).await? {
            let quietly =
                ["--refmap=", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no"];
            let reference = format!("refs/heads/{target}");
            git.run(&[&["fetch", "--quiet"], &quietly[..], &["--", name, &reference]].concat())
                .await
                .map_err(to_mend)?;
        }
        Ok(tip)
    }

    /// Where `branch` is on the remote that is pushed to.
    pub async fn pushed_tip(&self, branch: &str) -> Result<Option<String>> {
        let Remote { git, name } = &self.push_to;
        let url = git.text(&["remote", "get-url", "--push", "--", name]).await?;
        let fetch_url = git.text(&["remote", "get-url", "--", name]).await?;
        // By name where that is the same, since a remote has more settings than its URL.
        self.push_to.tip_at(if url == fetch_url { name } else { &url }, branch).await
    }

    /// Only if the branch is still at `expected`, or with `None` is still not there. The `pre-push` hook runs, which
    /// is also how LFS sends its files.
    pub async fn push(&self, hooks: &Hooks<'_>, commit: &str, branch: &str, expected: Option<&str>) -> Result<()> {
        let Remote { git, name } = &self.push_to;
        let lease = format!("--force-with-lease=refs/heads/{branch}:{}", expected.unwrap_or_default());
        let refspec = format!("{commit}:refs/heads/{branch}");
        let command = ["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", &lease, "--", name, &refspec];
        let output = git.clone().with_hooks(hooks.folder()).output(&command, &[]).await.map_err(to_mend)?;
        // A hook may give its reason on stdout, where git's own verdict would hide it.
        let hook_said = Untrusted::new(&String::from_utf8_lossy(&output.stdout)).tail(HOOK_OUTPUT);
        output.success().map_err(|said| to_mend(git.failure(&command, format!("{hook_said}{said}"))))?;
        Ok(())
    }

    pub async fn require_branch_name(&self, branch: &str) -> Result<()> {
        match self.push_to.git.maybe(&["check-ref-format", &format!("refs/heads/{branch}")]).await? {
            Some(_) if branch != self.target => Ok(()),
            Some(_) => Err(Code::InvalidParams.error(format!("{branch} is the task's target")).field("branch")),
            None => Err(Code::InvalidParams.error(format!("git allows no branch named {branch}")).field("branch")),
        }
    }
}

impl Remote<'_> {
    /// As `insteadOf` expands it, or else as it is written, where that leads to a mirror on the disk.
    pub async fn address(&self) -> Result<Option<RepositoryAddress>> {
        let expanded = self.git.text(&["remote", "get-url", "--", &self.name]).await?;
        let written = self.git.maybe(&["config", "--get", &format!("remote.{}.url", self.name)]).await?;
        Ok(RepositoryAddress::parse(&expanded).or_else(|| RepositoryAddress::parse(&written?)))
    }

    async fn tip_at(&self, place: &str, branch: &str) -> Result<Option<String>> {
        let reference = format!("refs/heads/{branch}");
        let listing = self.git.text(&["ls-remote", "--heads", "--", place, &reference]).await.map_err(to_mend)?;
        // The pattern also fits a longer name that ends in it.
        let found = listing.lines().filter_map(|line| line.split_once('\t')).find(|(_, name)| *name == reference);
        Ok(found.map(|(commit, _)| commit.to_owned()))
    }
}

fn to_mend(failure: Error) -> Error {
    Code::PublishFailed.error(failure).hint("mend the cause, and publish again")
}

fn no_such_remote(checkout: &str, name: &str, known: &[&str]) -> Error {
    let error = Code::PublishRefused.error(format!("{checkout} has no remote named {name}"));
    match known {
        [] => error.hint("add one with `git remote add`"),
        _ => error.hint(format!("name one of its remotes: {}", known.join(", "))),
    }
}
