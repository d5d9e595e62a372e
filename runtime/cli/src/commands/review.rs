use std::path::PathBuf;

use lemon_omp_present::phrases;
use lemon_omp_protocol::api::params::{GetStatus, Review};

use crate::format::{WARN, paint};
use crate::input::folder;
use crate::table::width_of;
use crate::{CommandContext, CommandResult, review};

#[derive(clap::Args)]
pub struct ReviewArgs {
    /// Include those that have landed or were dropped
    #[arg(long, short)]
    all: bool,
    /// Only the tasks of the repository that holds this folder
    #[arg(long, value_name = "REPO")]
    cwd: Option<PathBuf>,
}

impl ReviewArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let cwd = self.cwd.as_deref().map(folder).transpose()?;
        let client = context.connect().await?;
        let list = client.call(Review { all: Some(self.all), cwd: cwd.clone() }).await?;
        context.screen.note_unreachable(&list.unreachable);
        if !context.screen.json {
            let holds = client.call(GetStatus {}).await?.holds;
            for hold in &holds {
                context.screen.write(&format!("{} {}\n", paint(WARN, "held:"), phrases::hold(hold)))?;
            }
            if !holds.is_empty() {
                context.screen.write("`lemon-omp unpause` lets the queue go on now\n\n")?;
            }
        }
        let width = width_of(std::io::stdout());
        context.screen.result(&list, |list| match &list.tasks[..] {
            [] if self.all => "no tasks yet; `lemon-omp add \"…\"` adds one".to_owned(),
            [] => "no tasks to review; --all includes those that have landed or were dropped".to_owned(),
            tasks => format!("{}\n\n{}", review::table(tasks, width), review::next_steps(tasks, cwd.as_deref(), width)),
        })
    }
}
