use lemon_omp_present::phrases;
use lemon_omp_protocol::api::Name;
use lemon_omp_protocol::api::params::{Pause, Unpause};
use lemon_omp_protocol::api::results::HoldList;

use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct PauseArgs {
    /// Only the tasks of this provider, and those that name no provider and have not run yet
    #[arg(long)]
    provider: Option<Name>,
}

#[derive(clap::Args)]
pub struct UnpauseArgs {
    /// Only what holds this provider
    #[arg(long)]
    provider: Option<Name>,
}

impl PauseArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let list = context.call(Pause { provider: self.provider }).await?;
        context.screen.note("running tasks stop before their next model call; `lemon-omp unpause` lets them go on");
        show(context, &list)
    }
}

impl UnpauseArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        show(context, &context.call(Unpause { provider: self.provider }).await?)
    }
}

fn show(context: &CommandContext, list: &HoldList) -> CommandResult {
    for host in &list.unreachable {
        context.screen.note(&format!("{host} did not answer, so its queue may be as it was"));
    }
    context.screen.result(list, |list| match &list.holds[..] {
        [] => "the queue goes on; nothing holds it".to_owned(),
        holds => holds.iter().map(phrases::hold).collect::<Vec<_>>().join("\n"),
    })
}
