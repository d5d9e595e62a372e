use std::time::Duration;

use lemon_omp_protocol::api::results::LogPage;
use lemon_omp_protocol::api::{Entry, LogEntry, SessionRef, params};

use crate::{Context, Exit, Outcome, transcript};

/// Deltas gather meanwhile, which spares the daemon a request for each.
const PAUSE: Duration = Duration::from_millis(40);

#[derive(clap::Args)]
pub struct Log {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// Go on printing until the turn ends
    #[arg(long, short)]
    follow: bool,
    /// Print each command's whole output, and not just its first and last lines
    #[arg(long)]
    full: bool,
}

impl Log {
    pub async fn run(self, context: &Context) -> Outcome {
        let (client, screen) = (context.connect().await?, context.screen);
        let (mut whole, mut streamed) = (LogPage { entries: Vec::new(), cursor: 0, more: true }, String::new());
        while whole.more {
            let params = params::Log {
                id: self.id.clone(),
                after: Some(whole.cursor),
                follow: Some(self.follow),
                deltas: Some(self.follow),
                full: Some(self.full),
            };
            let page = client.call(params).await?;
            let is_stuck = page.cursor == whole.cursor;
            (whole.cursor, whole.more) = (page.cursor, page.more);
            match (screen.json, self.follow) {
                (false, _) => screen.write(&render(&page.entries, &mut streamed, self.full))?,
                (true, true) => _ = screen.result(&page, |_| String::new())?,
                (true, false) => whole.entries.extend(page.entries),
            }
            match self.follow {
                true if whole.more => tokio::time::sleep(PAUSE).await,
                false if is_stuck => break,
                _ => {}
            }
        }
        if self.follow { Ok(Exit::Done) } else { screen.result(&whole, |_| String::new()) }
    }
}

/// `streamed` is the part of the current answer that has been printed from deltas.
fn render(entries: &[LogEntry], streamed: &mut String, is_full: bool) -> String {
    let describe = if is_full { transcript::describe_whole } else { transcript::describe };
    let mut text = String::new();
    for LogEntry { entry, .. } in entries {
        match entry {
            Entry::TextDelta { text: delta } => {
                text += delta;
                *streamed += delta;
            }
            Entry::Answer { text: whole } if let Some(rest) = whole.strip_prefix(&**streamed) => {
                text += &format!("{}\n", rest.trim_end());
                streamed.clear();
            }
            entry => {
                let Some(line) = describe(entry) else { continue };
                text += &format!("{}{line}\n", if streamed.is_empty() { "" } else { "\n" });
                // A steer may come in the middle of an answer.
                if !matches!(entry, Entry::Message { .. } | Entry::Say { .. } | Entry::Notice { .. }) {
                    streamed.clear();
                }
            }
        }
    }
    text
}
