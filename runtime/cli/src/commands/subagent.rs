use lemon_omp_protocol::api::params::ReadSubagent;
use lemon_omp_protocol::api::{Limit, Name, SessionRef};

use crate::{CommandContext, CommandResult, transcript};

#[derive(clap::Args)]
pub struct SubagentArgs {
    /// The parent's session id, or a unique prefix
    id: SessionRef,
    /// The subagent's id, as `lemon-omp show` lists it
    child: Name,
    /// How many messages, up to 50 [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<Limit<50>>,
    /// All messages, whole
    #[arg(long, conflicts_with = "limit")]
    full: bool,
}

impl SubagentArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let client = context.connect().await?;
        let page = ReadSubagent { limit: self.limit, full: Some(self.full), ..ReadSubagent::new(self.id, self.child) };
        let mut read = client.call(page.clone()).await?;
        while self.full && read.transcript.from_byte > 0 {
            let before_byte = Some(read.transcript.from_byte);
            let earlier =
                client.call(ReadSubagent { before_byte, limit: Some(Limit::MOST), ..page.clone() }).await?.transcript;
            read.transcript.from_byte = earlier.from_byte;
            read.transcript.messages.splice(..0, earlier.messages);
        }
        if read.transcript.from_byte > 0 {
            context.screen.remark("there are earlier messages; --full prints them all, whole");
        }
        context.screen.result(&read, |read| match &read.transcript.messages[..] {
            [] => "no messages yet".to_owned(),
            messages => messages.iter().map(transcript::subagent_message).collect::<Vec<_>>().join("\n"),
        })
    }
}
