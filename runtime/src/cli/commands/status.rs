use lemon_omp_protocol::api::params::GetStatus;
use lemon_omp_protocol::api::results::HostStatus;

use crate::cli::{Context, Exit, Outcome, format};
use crate::present::board::Board;

#[derive(clap::Args)]
pub struct Status {
    /// Only a badge for a shell prompt or tmux, and nothing while no session works. It never starts a daemon.
    #[arg(long, conflicts_with = "json")]
    short: bool,
}

impl Status {
    pub async fn run(self, context: &Context) -> Outcome {
        if self.short {
            let Some(client) = context.target()?.connect(None).await? else { return Ok(Exit::Done) };
            let badge = Board::load(&client, 0).await?.badge();
            return context.screen.result(&badge, String::clone);
        }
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
