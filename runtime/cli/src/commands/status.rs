use lemon_omp_protocol::api::params::GetStatus;
use lemon_omp_protocol::api::results::{HostStatus, LedgerHealth};
use lemon_omp_protocol::api::{Class, Error, counted};

use crate::{Context, Exit, Outcome, format};
use lemon_omp_present::board::Board;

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
            let ledger = match ledger(&status.ledger) {
                Ok(()) => String::new(),
                Err(error) => {
                    let cure = format::or_dash(error.details.hint.as_ref());
                    format!("\nledger    {}\n          cure: {cure}", format::paint(format::BAD, &error.message))
                }
            };
            format!("omp       {omp}\nsessions  {live} of {max_sessions} open, {queued} queued\ndaemon    pid {pid}{draining}{ledger}")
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

/// What is wrong with it, and the cure.
pub fn ledger(health: &LedgerHealth) -> Result<(), Error> {
    match (&health.problem, health.set_aside) {
        (Some(problem), _) => Err(Class::OperationFailed.error(problem).hint(format::or_dash(health.cure.as_ref()))),
        (None, 0) => Ok(()),
        (None, rows) => {
            Err(Class::OperationFailed.error(format!("{} set aside as unreadable", counted(rows, "row"))).hint(
                "read the table set_aside of ledger.db with sqlite3, and delete its rows once you are done with them",
            ))
        }
    }
}
