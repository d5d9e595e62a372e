use std::path::Path;

use super::{Janitor, job};
use crate::api::{Code, Result};
use crate::host::folders;
use crate::host::git::command::Git;
use crate::host::git::repository::BRANCH_PREFIX;
use crate::host::git::site::Site;
use crate::host::git::{filters, submodules};
use crate::host::keeper::{self, Program};

impl Site {
    /// On a new branch, or else detached. Returns what could not be made as it is in `checkout`.
    pub async fn check_out(
        &self,
        tree: &std::sync::Arc<Janitor>,
        checkout: &str,
        commit: &str,
        branch: Option<String>,
    ) -> Result<Vec<String>> {
        // Git fails on reading a half-written registration of another worktree, so that short step takes turns.
        let registry = format!("{}/worktrees", self.repository.common_dir);
        let registering = register(tree.clone(), self.path.clone(), checkout.to_owned(), commit.to_owned(), branch);
        job(tree, vec![registry], registering).await?;
        let git = self.git(&tree.config);
        let settings = git.settings(r"^(checkout\.workers|filter\..*)$").await?;
        if filters::may_need_keys(&settings) {
            filters::copy_keys(&Git::at(&tree.config, checkout), self.admin_dir()).await?;
        }
        let workers = settings.iter().rfind(|(key, _)| key == "checkout.workers").map_or("0", |(_, count)| count);
        git.bytes(&["-c", &format!("checkout.workers={workers}"), "reset", "--hard", "--quiet"]).await?;
        submodules::fill(&tree.config, Path::new(checkout), Path::new(&self.path), &self.admin_dir()).await
    }

    /// Runs the set-up command, and ends what it leaves running.
    pub async fn set_up(&self, tree: &Janitor, command: &str, checkout: &str, stop: impl Future) -> Result<()> {
        let proof = folders::keeper_record(&tree.config.state_dir, &self.name);
        let program = Program::new(&tree.config, "/bin/sh", Path::new(&self.path))
            // One stream keeps the lines in order, and only the end of stderr is kept.
            .arguments(["-c", &format!("exec >&2\n{command}")])
            .variable("MAIN_CHECKOUT", checkout)
            .recorded(proof.clone());
        let ran = program.run_until(&[], tree.config.git_timeout, stop).await.map_err(|error| error.to_string());
        let swept = keeper::await_report(&proof).await.swept;
        let outcome = ran
            .and_then(keeper::Output::success)
            .and_then(|_| if swept { Ok(()) } else { Err("its keeper was killed".to_owned()) });
        outcome.map_err(|output| {
            Code::WorktreeFailed
                .error(format!("the worktree's set-up command failed: {output}"))
                .hint("mend LEMON_OMP_WORKTREE_SETUP, and try again")
        })
    }
}

async fn register(
    tree: std::sync::Arc<Janitor>,
    path: String,
    checkout: String,
    commit: String,
    branch: Option<String>,
) -> Result<()> {
    let git = Git::at(&tree.config, checkout);
    let head = branch.as_deref().map_or(vec!["--detach"], |branch| vec!["--no-track", "-b", branch]);
    // From a commit id, because a branch name makes git write the shared settings, and parallel starts collide there.
    let add = [&["worktree", "add", "--quiet", "--no-checkout"], &head[..], &[&path, &commit]].concat();
    match (git.bytes(&add).await, &branch) {
        (Err(_), Some(branch)) if git.resolve(&format!("refs/heads/{BRANCH_PREFIX}")).await?.is_some() => {
            Err(Code::WorktreeFailed
                .error(format!("a branch named {BRANCH_PREFIX} exists, so git cannot make {branch}"))
                .hint(format!("rename it: git branch -m {BRANCH_PREFIX} NEW-NAME")))
        }
        (added, _) => added.map(drop),
    }
}
