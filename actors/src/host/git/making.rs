//! Checking out a worktree that behaves like the user's checkout, for a worker or for a merge's hooks.

use std::path::{Path, PathBuf};

use super::command::Git;
use super::lender::Lender;
use super::private::PrivateGit;
use super::repository::BRANCH_PREFIX;
use super::workspace::{is_confined, is_too_wide, links_into};
use super::{Site, Workspace, drivers, filters, submodules};
use crate::api::{Code, Error, Result};
use crate::host::keeper::{self, Program};
use crate::host::{Config, blocking, folders};

/// The first step of making a worktree: telling git of it, with no files yet.
pub struct Registration {
    pub site: Site,
    /// Where git runs.
    pub checkout: String,
    pub commit: String,
    /// A new branch to make. With none, HEAD is detached.
    pub branch: Option<String>,
}

impl Registration {
    pub async fn run(self, config: &Config) -> Result<()> {
        let git = Git::at(config, &self.checkout);
        let mut add = vec!["worktree", "add", "--quiet", "--no-checkout"];
        match &self.branch {
            Some(branch) => add.extend(["--no-track", "-b", branch]),
            None => add.push("--detach"),
        }
        // From a commit id, because a branch name makes git write the shared settings, and parallel starts collide there.
        add.extend([self.site.path.as_str(), &self.commit]);
        let Err(error) = git.run(&add).await else { return Ok(()) };
        if let Some(branch) = &self.branch
            && git.resolve(&format!("refs/heads/{BRANCH_PREFIX}")).await?.is_some()
        {
            return Err(Code::WorktreeFailed
                .error(format!("a branch named {BRANCH_PREFIX} exists, so git cannot make {branch}"))
                .hint(format!("rename it: git branch -m {BRANCH_PREFIX} NEW-NAME")));
        }
        Err(error)
    }
}

impl Site {
    /// For a stage, which has no branch.
    pub async fn workspace(&self, config: &Config, checkout: &str) -> Result<Workspace> {
        Workspace::in_worktree(config, PrivateGit::new(self.clone(), None), checkout).await
    }

    /// Writes the files of one that is registered. Returns what could not be made as it is in `checkout`.
    pub async fn fill(&self, config: &Config, checkout: &str) -> Result<Vec<String>> {
        let git = self.git(config);
        let settings = git.settings(r"^(checkout\.workers|(filter|merge)\..*)$").await?;
        let is_confined = is_confined(config).await?;
        if is_confined {
            drivers::anchor(self, checkout, &settings).await?;
        }
        if filters::may_need_keys(&settings) {
            filters::copy_keys(&Git::at(config, checkout), self.admin_dir()).await?;
        }
        let workers = settings.iter().rfind(|(key, _)| key == "checkout.workers").map_or("0", |(_, count)| count);
        git.run(&["-c", &format!("checkout.workers={workers}"), "reset", "--hard", "--quiet"]).await?;
        let lender = Lender::checkout(config, Path::new(checkout)).await?;
        let notices = submodules::fill(config, &lender, Path::new(&self.path), &self.admin_dir()).await?;
        if is_confined {
            // Now, or the strict check would take it for the worker's doing.
            PrivateGit::new(self.clone(), None).on_disk(PrivateGit::detach_submodules).await?;
        }
        Ok(notices)
    }

    /// Where the keeper of its set-up command leaves its proof.
    pub fn keeper_record(&self, config: &Config) -> PathBuf {
        folders::keeper_record(&config.state_dir, &self.name)
    }

    /// Runs the set-up command, which can read the checkout unless that holds the home folder, and ends what it leaves running.
    pub async fn set_up(
        &self,
        config: &Config,
        workspace: Workspace,
        command: &str,
        checkout: &str,
        stop: impl Future,
    ) -> Result<()> {
        let proof = self.keeper_record(config);
        let program = Program::new(config, "/bin/sh", Path::new(&self.path))
            // One stream keeps the lines in order, and only the end of stderr is kept.
            .arguments(["-c", &format!("exec >&2\n{command}")])
            .variable("MAIN_CHECKOUT", checkout)
            .recorded(proof.clone());
        let (checkout, home) = (PathBuf::from(checkout), config.variable("HOME").map(PathBuf::from));
        let readable = blocking(move || (!is_too_wide(&checkout, home.as_deref())).then_some(checkout)).await;
        let workspace = workspace.reading(readable.clone());
        let run = |program: Program| async move {
            let output = program.run_until(&[], config.git_timeout, stop).await;
            output.map_err(|error| error.to_string())?.success()
        };
        let ran = workspace.run(config, program, run).await?;
        let report = keeper::await_report(&proof).await;
        if let Err(said) = &ran.outcome {
            return Err(setup_failure(ran.explain(said)));
        }
        if !report.swept {
            return Err(setup_failure("its keeper was killed"));
        }
        workspace.exchange(config).await?;

        let Some((private, checkout)) = workspace.private_git().zip(readable) else { return Ok(()) };
        private.on_disk(move |it| it.add_linked_paths(links_into(&checkout, Path::new(&it.site.path)))).await
    }

    /// Only for one that no worker has seen, so that nothing in it is work.
    pub async fn scrap(&self) {
        for folder in [PathBuf::from(&self.path), self.admin_dir()] {
            if let Err(error) = folders::remove_async(folder).await {
                tracing::warn!(path = self.path, %error, "cannot remove an unused worktree");
            }
        }
    }
}

fn setup_failure(cause: impl std::fmt::Display) -> Error {
    Code::WorktreeFailed
        .error(format!("the worktree's set-up command failed: {cause}"))
        .hint("mend the project's `setup`, or else LEMON_OMP_WORKTREE_SETUP, and try again")
}
