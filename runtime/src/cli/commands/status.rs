use lemon_omp_protocol::api::params::GetStatus;
use lemon_omp_protocol::api::results::HostStatus;

use crate::cli::{Context, Outcome, format};

#[derive(clap::Args)]
pub struct Status {}

impl Status {
    pub async fn run(self, context: &Context) -> Outcome {
        context.screen.result(&context.connect().await?.call(GetStatus {}).await?, |status| {
            let omp = omp(status).unwrap_or_else(|problem| format::paint(format::BAD, problem));
            let HostStatus { live, max_sessions, queued, pid, .. } = status;
            let draining = if status.draining { ", draining" } else { "" };
            format!("omp       {omp}\nsessions  {live} of {max_sessions} open, {queued} queued\ndaemon    pid {pid}{draining}")
        })
    }
}

/// Its version and place, or why it cannot run.
pub fn omp(status: &HostStatus) -> Result<String, String> {
    match (&status.version, &status.bin) {
        (Some(version), Some(bin)) => Ok(format!("{version} at {}", format::path(bin))),
        _ => Err(format::or_dash(status.problem.as_ref())),
    }
}
