use lemon_omp_protocol::api::params::ReadSubagent;
use lemon_omp_protocol::api::{Limit, Name, SessionRef, TranscriptMessage};

use crate::cli::{Context, Outcome, format};

#[derive(clap::Args)]
pub struct Subagent {
    /// The parent's session id, or a unique prefix
    id: SessionRef,
    /// The subagent's id, as `lemon-omp show` lists it
    child: Name,
    /// How many messages, up to 50 [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<Limit<50>>,
}

impl Subagent {
    pub async fn run(self, context: &Context) -> Outcome {
        let read = context
            .connect()
            .await?
            .call(ReadSubagent { id: self.id, subagent_id: self.child, limit: self.limit })
            .await?;
        context.screen.result(&read, |read| match &read.transcript.messages[..] {
            [] => "no messages yet".to_owned(),
            messages => messages.iter().map(describe).collect::<Vec<_>>().join("\n"),
        })
    }
}

fn describe(message: &TranscriptMessage) -> String {
    let tool = message.tool_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let heading = format::paint(format::BOLD, format!("{}{tool}", message.role));
    message.text.trim().lines().fold(heading, |text, line| format!("{text}\n  {line}"))
}
