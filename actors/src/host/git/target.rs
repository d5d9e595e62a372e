//! The supervisor's side of the step that moves the target branch.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::command::{self, Git};
use super::{Origin, Repository, refusal};
use crate::api::{Code, Result};
use crate::host::checkout::{Action, Outcome, ROLE_VARIABLE, Step, StepRequest};
use crate::host::keeper::Program;
use crate::host::{Config, blocking};

/// How long a step may go on after its supervisor has died, before it is undone.
const GRACE: Duration = Duration::from_secs(60);

/// The branch that a merge moves, and the work tree whose files move with it.
pub struct Target<'a> {
    pub config: &'a Config,
    pub origin: &'a Origin,
    /// With none left, there is only the branch to move.
    pub checkout: Option<String>,
}

impl<'a> Target<'a> {
    pub async fn find(config: &'a Config, origin: &'a Origin) -> Result<Self> {
        Ok(Self { config, origin, checkout: find_checkout(config, origin).await? })
    }

    /// Fails if the checkout would refuse this step. It changes nothing.
    pub async fn try_step(&self, step: Step) -> Result<()> {
        self.check(self.ask(Action::Try(step)).await?)
    }

    /// If the step's process dies, another settles what it left, and the branch then tells the outcome.
    pub async fn take_step(&self, step: Step) -> Result<Outcome> {
        let cut_short = match self.ask(Action::Take(step.clone())).await {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        if self.recover().await != Ok(Outcome::Clear) {
            return Err(cut_short);
        }
        if !self.has_landed(&step.new).await? {
            return Ok(Outcome::Failed("git was killed, or took too long".to_owned()));
        }
        let is_checked_out = match &self.checkout {
            Some(folder) => Git::at(self.config, folder).resolve("HEAD").await? == Some(step.new),
            None => false,
        };
        Ok(Outcome::Taken { is_checked_out })
    }

    /// Finishes or undoes a step that was cut short.
    pub async fn recover(&self) -> Result<Outcome> {
        self.ask(Action::Recover).await
    }

    pub async fn has_landed(&self, commit: &str) -> Result<bool> {
        self.origin.target_holds(self.config, commit).await
    }

    /// Fails unless the merge can go on, or be built again.
    pub fn check(&self, outcome: Outcome) -> Result<()> {
        let checkout = self.checkout.as_ref().unwrap_or(&self.origin.checkout);
        match outcome {
            Outcome::Clear | Outcome::Taken { .. } | Outcome::Outdated => Ok(()),
            Outcome::Midway => Err(refusal::midway(checkout)),
            Outcome::Locked(lock) => Err(refusal::new(
                format!("nothing was merged, because another git command holds {}", lock.display()),
                "let it finish and merge again; if none is running, delete that file",
            )),
            Outcome::InTheWay(files) => {
                let what = format!("nothing was merged, because of uncommitted work in {checkout}");
                let error = refusal::with_files(Code::MergeRefused, &what, files);
                Err(error.hint("commit, stash or move these files first"))
            }
            Outcome::Failed(cause) => Err(refusal::to_mend(format!("nothing was merged: {cause}"))),
            Outcome::NotUndone(cause) => {
                let message =
                    format!("some of a merge's files may have been written in {checkout} (outcome unknown): {cause}");
                Err(Code::OutcomeUnknown.error(message).hint("check `git status` there"))
            }
        }
    }

    async fn ask(&self, action: Action) -> Result<Outcome> {
        let Some(checkout) = &self.checkout else { return self.move_branch_alone(action).await };
        let git = command::find(self.config).await?.executable;
        let request = StepRequest { git, checkout: checkout.into(), action };
        match run_step_process(self.config, &request).await {
            Ok(outcome) => {
                if let Outcome::Failed(cause) | Outcome::NotUndone(cause) = &outcome {
                    tracing::warn!(checkout, cause = cause.lines().next(), "git failed");
                }
                Ok(outcome)
            }
            Err(cause) => {
                let error = Code::OutcomeUnknown
                    .error(format!("the merge was cut short in {checkout} (outcome unknown): {cause}"))
                    .hint("merge again, which first finishes or undoes it");
                tracing::warn!(%error, "a merge was cut short");
                Err(error)
            }
        }
    }

    async fn move_branch_alone(&self, action: Action) -> Result<Outcome> {
        let Action::Take(Step { branch: Some(branch), old, new, reason }) = action else { return Ok(Outcome::Clear) };
        let git = self.origin.repository.git(self.config);
        let Err(error) = git.run(&["update-ref", "-m", &reason, &branch, &new, &old]).await else {
            return Ok(Outcome::Taken { is_checked_out: false });
        };
        let has_moved = git.resolve(&branch).await? != Some(old);
        if has_moved { Ok(Outcome::Outdated) } else { Err(error) }
    }
}

/// The work tree that has the target checked out; or else the worker's own checkout, where the user may do so next.
async fn find_checkout(config: &Config, origin: &Origin) -> Result<Option<String>> {
    let is_there = Repository::containing(config, &origin.checkout).await.is_ok_and(|found| found == origin.repository);
    let own = is_there.then(|| origin.checkout.clone());
    if origin.head_ref.is_none() {
        return Ok(own);
    }
    if is_there && Git::at(config, &origin.checkout).head_ref().await? == origin.head_ref {
        return Ok(own);
    }
    let mut holders = origin.repository.worktrees(config).await?;
    holders.retain(|worktree| worktree.branch == origin.head_ref);
    let holder = blocking(move || holders.into_iter().find(|worktree| Path::new(&worktree.path).is_dir())).await;
    Ok(holder.map(|worktree| worktree.path).or(own))
}

async fn run_step_process(config: &Config, request: &StepRequest) -> io::Result<Outcome> {
    let search_path = command::find(config).await.map_err(io::Error::other)?.search_path;
    let program =
        Program::ourselves(config).variable("PATH", search_path).variable(ROLE_VARIABLE, "1").with_grace(GRACE);
    let output = program.run(&serde_json::to_vec(request)?, config.git_timeout).await?;
    let report = output.success().map_err(io::Error::other)?;
    Ok(serde_json::from_slice(&report)?)
}
