//! Running checks on a commit, in a stage that holds nothing but that commit and what the set-up command makes.

use lemon_omp_protocol::task::{CatchUp, CheckRun};
use tokio::sync::watch;

use super::builder::Builder;
use super::context::Context;
use crate::api::{Code, Result};
use crate::host::check_command::{CheckCommand, Checked};
use crate::host::git::{Capture, Site, WorktreeRecord};
use crate::host::measures;
use crate::text::Untrusted;

/// Tells a job that its caller has left. The job then stops its check, and still tidies up.
#[derive(Clone)]
pub struct Interest(watch::Receiver<()>);

impl Interest {
    /// It lasts until the first of the two is dropped.
    pub fn new() -> (impl Sized, Self) {
        let (holder, interest) = watch::channel(());
        (holder, Self(interest))
    }

    async fn until_lost(&self, context: &Context) {
        let mut interest = self.0.clone();
        tokio::select! {
            _ = interest.changed() => {}
            () = context.lifecycle.until_stopping() => {}
        }
    }

    fn is_lost(&self, context: &Context) -> bool {
        self.0.has_changed().is_err() || context.lifecycle.is_stopping()
    }
}

pub struct Checker<'a> {
    pub context: &'a Context,
    pub interest: &'a Interest,
}

impl Checker<'_> {
    /// A run for each check, up to the first that fails. `base` is the commit without the work.
    pub async fn check(
        &self,
        builder: &mut Builder<'_>,
        commit: &str,
        base: &str,
        checks: &[CheckCommand],
    ) -> Result<Vec<CheckRun>> {
        let Some(first) = checks.first() else { return Ok(Vec::new()) };
        let runs = match self.prepare(builder, commit).await? {
            Ok(stage) => self.run_all(builder, &stage, checks).await,
            Err(error) if self.interest.is_lost(self.context) || self.prepare(builder, base).await?.is_err() => {
                Err(error)
            }
            // The work has broken it, for example with a bad lock file.
            Err(error) => {
                let failure = Some("the set-up command failed".to_owned());
                Ok(vec![run_of(first, Checked { failure, output: error.message })])
            }
        };
        builder.scrap_stage().await;
        if self.interest.is_lost(self.context) {
            return Err(Code::Cancelled.error("the check was stopped"));
        }
        runs
    }

    /// The inner error is the set-up's. Nothing is borrowed from the worker, who may have changed its packages.
    async fn prepare(&self, builder: &mut Builder<'_>, commit: &str) -> Result<Result<Site>> {
        let stage = builder.fresh_stage(commit).await?;
        let set_up = builder.set_up(&stage, &[builder.checkout()], self.interest.until_lost(self.context)).await;
        Ok(set_up.map(|()| stage))
    }

    async fn run_all(&self, builder: &Builder<'_>, stage: &Site, checks: &[CheckCommand]) -> Result<Vec<CheckRun>> {
        let workspace = builder.workspace(stage).await?;
        let mut runs = Vec::new();
        for check in checks {
            let stop = self.interest.until_lost(self.context);
            let checked = check.run(&self.context.config, &workspace, stage, stop).await?;
            let has_failed = checked.failure.is_some();
            metrics::counter!(measures::CHECKS, "result" => if has_failed { "failed" } else { "passed" }).increment(1);
            runs.push(run_of(check, checked));
            if has_failed {
                break;
            }
        }
        Ok(runs)
    }
}

fn run_of(check: &CheckCommand, Checked { failure, output }: Checked) -> CheckRun {
    CheckRun { command: Untrusted::new(&check.command), failure: failure.map(Untrusted::from), output, merged: None }
}

/// A detached HEAD has no name that the worker could use, so it gets the commit `tip`.
pub fn catch_up(record: &WorktreeRecord, work: &Capture<'_>, tip: &str) -> CatchUp {
    let target = record.origin.target_name();
    let revision = if record.origin.head_ref.is_some() { target } else { tip };
    CatchUp { target: target.to_owned(), command: work.catch_up_command(revision) }
}
