use lemon_omp_protocol::api::params::ReadSubagent;
use lemon_omp_protocol::api::{Limit, Name, SessionRef, TranscriptMessage};

use crate::{Context, Outcome, format};

#[derive(clap::Args)]
pub struct Subagent {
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

impl Subagent {
    pub async fn run(self, context: &Context) -> Outcome {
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
            context.screen.note(&format::dim("there are earlier messages; --full prints them all, whole"));
        }
        context.screen.result(&read, |read| match &read.transcript.messages[..] {
            [] => "no messages yet".to_owned(),
            messages => messages.iter().map(describe).collect::<Vec<_>>().join("\n"),
        })
    }
}

fn describe(message: &TranscriptMessage) -> String {
    let tool = message.tool_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let heading = format::paint(format::BOLD, format!("{}{tool}", message.role));
    message.with_calls().lines().fold(heading, |text, line| format!("{text}\n  {line}"))
}
