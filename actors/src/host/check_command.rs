//! Running a task's check.

use std::io;
use std::path::Path;
use std::time::Duration;

use lemon_omp_protocol::omp::StderrTail;
use serde::{Deserialize, Serialize};

use super::git::{Site, Workspace, join_subfolder};
use super::keeper::{self, Program};
use super::{Config, folders};
use crate::api::{Code, Result};
use crate::text::Untrusted;

const KEPT_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckCommand {
    /// For `sh -c`.
    pub command: String,
    /// Where it runs, from the repository's root.
    pub folder: String,
    pub timeout: Duration,
}

pub struct Checked {
    /// `None` if it passed.
    pub failure: Option<String>,
    /// The end of both streams.
    pub output: Untrusted,
}

impl CheckCommand {
    /// It ends all that the command leaves running. An error says nothing about the work.
    pub async fn run(
        &self,
        config: &Config,
        workspace: &Workspace,
        stage: &Site,
        stop: impl Future,
    ) -> Result<Checked> {
        let folder = join_subfolder(&stage.path, &self.folder);
        if !folders::is_dir(&folder).await {
            let failure = Some(format!("its folder {} is gone", self.folder));
            return Ok(Checked { failure, output: Untrusted::default() });
        }
        let program = Program::new(config, "/bin/sh", Path::new(&folder))
            // One stream keeps the lines in order.
            .arguments(["-c", &format!("exec >&2\n{}", self.command)])
            .recorded(stage.keeper_record(config));
        let ran = workspace.run(config, program, |program| self.follow(program, stop)).await?;
        let unfinished = |error| Code::WorktreeFailed.error(format!("the check did not finish: {error}"));
        let (failure, mut output) = ran.outcome.map_err(unfinished)?;
        output.push(ran.refusals.as_bytes());
        Ok(Checked { failure, output: output.all() })
    }

    /// Returns how it failed, and its output.
    async fn follow(&self, program: Program, stop: impl Future) -> io::Result<(Option<String>, StderrTail)> {
        let (mut child, lifeline) = program.start().await?;
        drop(child.stdin.take());
        let reading = keeper::read_into(StderrTail::keeping(KEPT_BYTES), child.stderr.take());
        let ending = async {
            let failure = tokio::select! {
                status = child.wait() => status.and_then(failure_of),
                () = tokio::time::sleep(self.timeout) => Ok(Some(self.too_slow())),
                _ = stop => Err(io::Error::other("it was stopped")),
            };
            drop(lifeline);
            keeper::reap(&mut child, async {}).await?;
            failure
        };
        let (failure, output) = tokio::join!(ending, reading);
        Ok((failure?, output))
    }

    fn too_slow(&self) -> String {
        format!("it took longer than {}", humantime::format_duration(self.timeout))
    }
}

/// The keeper passes its program's status on, a signal as a number too. So with no number it was killed itself.
fn failure_of(status: std::process::ExitStatus) -> io::Result<Option<String>> {
    match status.code() {
        Some(0) => Ok(None),
        Some(code) => Ok(Some(format!("exit status {code}"))),
        None => Err(io::Error::other("its keeper was killed")),
    }
}
