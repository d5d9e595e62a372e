use lemon_omp_present::board::Board;
use lemon_omp_present::phrases;
use lemon_omp_protocol::api::params::GetStatus;
use lemon_omp_protocol::api::results::{HostStatus, LedgerHealth};
use lemon_omp_protocol::api::{Error, counted, failure};

use crate::{CommandContext, CommandResult, ExitStatus, format};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Only a badge for a shell prompt or tmux, and nothing while no session works. It never starts a daemon.
    #[arg(long, conflicts_with = "json")]
    short: bool,
}

impl StatusArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if self.short {
            let Some(client) = context.target()?.connect(None).await? else { return Ok(ExitStatus::Done) };
            let badge = Board::load(&client, 0).await?.badge();
            return context.screen.result(&badge, String::clone);
        }
        let status = context.call(GetStatus {}).await?;
        context.screen.result(&status, describe)
    }
}

fn describe(status: &HostStatus) -> String {
    let omp = omp(status).unwrap_or_else(|problem| format::paint(format::BAD, problem));
    let draining = if status.draining { ", draining" } else { "" };
    let mut lines = vec![
        format!("omp       {omp}"),
        format!("sessions  {} of {} open, {} queued", status.live, status.max_sessions, status.queued),
        format!("daemon    pid {}{draining}", status.pid),
    ];
    lines.extend(status.holds.iter().map(|hold| format!("held      {}", phrases::hold(hold))));
    if let Err(error) = ledger(&status.ledger) {
        lines.push(format!("ledger    {}", format::paint(format::BAD, &error.message)));
        lines.push(format!("          cure: {}", format::or_dash(error.details.hint.as_ref())));
    }
    lines.join("\n")
}

/// Its version and place, or why it cannot run.
pub fn omp(status: &HostStatus) -> Result<String, String> {
    match (&status.version, &status.bin) {
        (Some(version), Some(bin)) => Ok(format!("{version} at {}", format::path(bin))),
        _ => Err(format::or_dash(status.problem.as_ref())),
    }
}

/// What is wrong with it, and the cure.
pub fn ledger(health: &LedgerHealth) -> Result<(), Error> {
    match (&health.problem, health.set_aside) {
        (Some(problem), _) => Err(failure(problem).hint(format::or_dash(health.cure.as_ref()))),
        (None, 0) => Ok(()),
        (None, rows) => Err(failure(format!("{} set aside as unreadable", counted(rows, "row"))).hint(
            "read the table set_aside of ledger.db with sqlite3, and delete its rows once you are done with them",
        )),
    }
}
