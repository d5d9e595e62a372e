use std::time::Duration;

use lemon_omp_protocol::api::results::LogPage;
use lemon_omp_protocol::api::{Entry, LogEntry, SessionRef, params};

use crate::{CommandContext, CommandResult, ExitStatus, transcript};

/// Deltas gather meanwhile, which spares the daemon a request for each.
const PAUSE: Duration = Duration::from_millis(40);

#[derive(clap::Args)]
pub struct LogArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// Go on printing until the turn ends
    #[arg(long, short)]
    follow: bool,
    /// Print each command's whole output, and not just its first and last lines
    #[arg(long)]
    full: bool,
}

impl LogArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let client = context.connect().await?;
        let screen = context.screen;
        // Its entries are gathered only for `--json`, which prints one result unless it follows.
        let mut whole = LogPage { entries: Vec::new(), cursor: 0, more: true };
        let mut streamed = String::new();
        loop {
            let page = client.call(self.page_after(whole.cursor)).await?;
            let has_moved = page.cursor != whole.cursor;
            whole.cursor = page.cursor;
            whole.more = page.more;
            if !screen.json {
                screen.write(&render(&page.entries, &mut streamed, self.full))?;
            } else if self.follow {
                screen.result(&page, |_| String::new())?;
            } else {
                whole.entries.extend(page.entries);
            }
            if !whole.more {
                break;
            }
            if self.follow {
                tokio::time::sleep(PAUSE).await;
            } else if !has_moved {
                break;
            }
        }
        if self.follow { Ok(ExitStatus::Done) } else { screen.result(&whole, |_| String::new()) }
    }

    fn page_after(&self, cursor: u64) -> params::Log {
        params::Log {
            id: self.id.clone(),
            after: Some(cursor),
            follow: Some(self.follow),
            deltas: Some(self.follow),
            full: Some(self.full),
        }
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
                if !streamed.is_empty() {
                    text.push('\n');
                }
                text += &format!("{line}\n");
                // A steer may come in the middle of an answer.
                if !matches!(entry, Entry::Message { .. } | Entry::Say { .. } | Entry::Notice { .. }) {
                    streamed.clear();
                }
            }
        }
    }
    text
}
