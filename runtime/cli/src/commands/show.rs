use lemon_omp_protocol::api::SessionRef;
use lemon_omp_protocol::api::params::Get;

use crate::{Context, Outcome};
use lemon_omp_present::details::describe;

#[derive(clap::Args)]
pub struct Show {
    /// A session id, or a unique prefix
    id: SessionRef,
}

impl Show {
    pub async fn run(self, context: &Context) -> Outcome {
        let report = context.connect().await?.call(Get { id: self.id }).await?;
        context.screen.result(&report, |report| describe(&report.session))
    }
}
