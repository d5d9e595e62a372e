use lemon_omp_present::details::describe;
use lemon_omp_protocol::api::SessionRef;
use lemon_omp_protocol::api::params::Get;

use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
}

impl ShowArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let report = context.call(Get { id: self.id }).await?;
        context.screen.result(&report, |report| describe(&report.session))
    }
}
