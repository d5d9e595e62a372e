use lemon_omp_present::details::{describe, describe_task};
use lemon_omp_present::task;
use lemon_omp_protocol::api::SessionRef;
use lemon_omp_protocol::api::params::{Get, GetTask};

use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A task's name, a session id, or a unique prefix
    id: SessionRef,
    /// Print all that is kept of the output of the task's latest check
    #[arg(long)]
    check: bool,
}

impl ShowArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if self.check {
            return show_check(context, self.id).await;
        }
        let client = context.connect().await?;
        let mut report = client.call(Get { id: self.id }).await?;
        if report.task.is_none() {
            return context.screen.result(&report, |report| describe(&report.session));
        }
        let whole = client.call(GetTask { id: report.session.id.clone().into() }).await?;
        report.task = Some(whole.task.clone());
        context
            .screen
            .result(&report, |report| describe_task(&report.session, &whole.task, whole.check_output.as_deref()))
    }
}

async fn show_check(context: &CommandContext, id: SessionRef) -> CommandResult {
    let report = context.call(GetTask { id }).await?;
    let output = report.check_output.as_deref().unwrap_or_default().trim_end();
    let exit = context.screen.result(&report, |_| output.to_owned());
    context.screen.note(&task::check(&report.task));
    exit
}
