//! The supervisor's side of the step that moves the target branch.

use std::path::Path;
use std::time::Duration;

use super::{midway, refusal, with_files};
use crate::api::{Code, Error, Result};
use crate::host::Config;
use crate::host::checkout::{Action, Orders, Outcome, ROLE_VARIABLE, Step};
use crate::host::keeper::Program;
use crate::tree::janitor::git::Git;
use crate::tree::janitor::{Origin, Repository, WorktreeRecord};

/// How long a step may go on after its supervisor has died, before it is undone.
const GRACE: Duration = Duration::from_secs(60);

/// The work tree that has the target checked out; or else the worker's own checkout, where the user may do so next.
pub async fn checkout(config: &Config, origin: &Origin) -> Result<Option<String>> {
    let is_there = Repository::containing(config, &origin.checkout).await.is_ok_and(|found| found == origin.repository);
    let own = is_there.then(|| origin.checkout.clone());
    if origin.head_ref.is_none() || is_there && Git::at(config, &origin.checkout).head_ref().await? == origin.head_ref {
        return Ok(own);
    }
    let worktrees = origin.repository.worktrees(config).await?;
    let holder = worktrees.into_iter().find(|other| other.branch == origin.head_ref && Path::new(&other.path).is_dir());
    Ok(holder.map(|holder| holder.path).or(own))
}

/// With no work tree left, there is only the branch to move.
pub async fn ask(config: &Config, origin: &Origin, checkout: &Option<String>, action: Action) -> Result<Outcome> {
    let git = origin.repository.git(config);
    let Some(checkout) = checkout else {
        let Action::Take(Step { branch: Some(branch), old, new, reason }) = action else { return Ok(Outcome::Clear) };
        return match git.bytes(&["update-ref", "-m", &reason, &branch, &new, &old]).await {
            Err(_) if git.resolve(&branch).await? != Some(old) => Ok(Outcome::Outdated),
            moved => moved.map(|_| Outcome::Taken { is_checked_out: false }),
        };
    };
    let orders = Orders { git: git.executable()?, checkout: checkout.into(), action };
    let program = Program::ourselves(config).variable(ROLE_VARIABLE, "1").with_grace(GRACE);
    let run = async {
        let output = program.run(&serde_json::to_vec(&orders)?, config.git_timeout).await?;
        Ok(serde_json::from_slice(&output.success().map_err(std::io::Error::other)?)?)
    };
    let outcome = run.await.map_err(|error: std::io::Error| {
        Code::OutcomeUnknown
            .error(format!("the merge was cut short in {checkout} (outcome unknown): {error}"))
            .hint("merge again, which first finishes or undoes it")
    });
    match &outcome {
        Ok(Outcome::Failed(cause) | Outcome::NotUndone(cause)) => {
            tracing::warn!(checkout, cause = cause.lines().next(), "git failed");
        }
        Err(error) => tracing::warn!(%error, "a merge was cut short"),
        Ok(_) => {}
    }
    outcome
}

/// If the step's process dies, another settles what it left, and the branch then tells the outcome.
pub async fn take(config: &Config, origin: &Origin, checkout: &Option<String>, step: Step) -> Result<Outcome> {
    let cut_short = match ask(config, origin, checkout, Action::Take(step.clone())).await {
        Ok(outcome) => return Ok(outcome),
        Err(error) => error,
    };
    match ask(config, origin, checkout, Action::Recover).await {
        Ok(Outcome::Clear) if has_landed(config, origin, &step.new).await? => {
            let head = async |folder| Git::at(config, folder).resolve("HEAD").await;
            let is_checked_out = match checkout {
                Some(folder) => head(folder).await? == Some(step.new),
                None => false,
            };
            Ok(Outcome::Taken { is_checked_out })
        }
        Ok(Outcome::Clear) => Ok(Outcome::Failed("git was killed, or took too long".to_owned())),
        _ => Err(cut_short),
    }
}

pub async fn has_landed(config: &Config, origin: &Origin, commit: &str) -> Result<bool> {
    let git = origin.repository.git(config);
    match (origin.target(config).await?, git.resolve(&format!("{commit}^{{commit}}")).await?) {
        (Some(tip), Some(commit)) => git.is_ancestor(&commit, &tip).await,
        _ => Ok(false),
    }
}

/// Fails unless the merge can go on, or be built again.
pub fn judge(outcome: Outcome, checkout: &Option<String>, origin: &Origin) -> Result<()> {
    let checkout = checkout.as_ref().unwrap_or(&origin.checkout);
    match outcome {
        Outcome::Clear | Outcome::Taken { .. } | Outcome::Outdated => Ok(()),
        Outcome::Midway => Err(midway(checkout)),
        Outcome::Locked(lock) => Err(refusal(
            format!("nothing was merged, because another git command holds {}", lock.display()),
            "let it finish and merge again; if none is running, delete that file",
        )),
        Outcome::InTheWay(files) => {
            let what = format!("nothing was merged, because of uncommitted work in {checkout}");
            Err(with_files(Code::MergeRefused, &what, files).hint("commit, stash or move these files first"))
        }
        Outcome::Failed(cause) => {
            Err(refusal(format!("nothing was merged: {cause}"), "mend the cause and merge again"))
        }
        Outcome::NotUndone(cause) => Err(Code::OutcomeUnknown
            .error(format!("some of a merge's files may have been written in {checkout} (outcome unknown): {cause}"))
            .hint("check `git status` there")),
    }
}

pub fn gone(record: &WorktreeRecord) -> Error {
    let origin = &record.origin;
    let (cause, cure) = match &origin.head_ref {
        Some(_) => (format!("the branch {} is gone", origin.target_name()), "make it again"),
        None => {
            (format!("{} has left the commit that the worker began at", origin.checkout), "check that commit out again")
        }
    };
    let other_cure =
        format!("`lemon-omp fetch {} --branch NAME` makes a branch of all the work, for `git merge`", record.id);
    refusal(format!("nothing was merged, because {cause}"), format!("{cure}; or {other_cure}"))
}
