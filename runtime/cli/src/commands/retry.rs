use std::path::PathBuf;

use lemon_omp_present::task;
use lemon_omp_protocol::api::SessionRef;
use lemon_omp_protocol::api::params::Retry;

use crate::input::folder;
use crate::{CommandContext, CommandResult, ExitStatus};

#[derive(clap::Args)]
pub struct RetryArgs {
    /// Tasks' names or ids
    #[arg(value_name = "TASK", required_unless_present = "failed", conflicts_with_all = ["failed", "cwd"])]
    ids: Vec<SessionRef>,
    /// Every task that has failed
    #[arg(long)]
    failed: bool,
    /// Only run the check again, on work that you have mended yourself
    #[arg(long)]
    only_check: bool,
    /// With --failed: only those of the repository that holds this folder
    #[arg(long, value_name = "REPO")]
    cwd: Option<PathBuf>,
}

impl RetryArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let cwd = self.cwd.as_deref().map(folder).transpose()?;
        let retried = context
            .call(Retry { ids: Some(self.ids), failed: Some(self.failed), only_check: Some(self.only_check), cwd })
            .await?;
        context.screen.note_unreachable(&retried.unreachable);
        let exit = if retried.unreachable.is_empty() { ExitStatus::Done } else { ExitStatus::Failed };
        context.screen.verdict(exit, &retried, |retried| {
            let lines: Vec<_> =
                retried.tasks.iter().map(|each| format!("{} {}", each.label(), task::state(each))).collect();
            if lines.is_empty() { "no task has failed".to_owned() } else { lines.join("\n") }
        })
    }
}
