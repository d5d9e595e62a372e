//! The commands that make one change to a session.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lemon_omp_client::Client;
use lemon_omp_present::{phrases, question, task};
use lemon_omp_protocol::api::{ModelSelector, Name, Result, SendMode, SessionRef, Snapshot, Task, Thinking, params};
use lemon_omp_settings::options::one_of;
use serde::Serialize;

use crate::attach::AttachArgs;
use crate::exit::CommandError;
use crate::input::prompt;
use crate::{CommandContext, CommandResult, format, several};

/// Well below what one connection may have in flight.
const CLOSED_AT_ONCE: usize = 64;

#[derive(clap::Args)]
pub struct SendArgs {
    /// Deliver it when the current answer is complete
    #[arg(long, conflicts_with = "redirect")]
    follow_up: bool,
    /// Stop the current turn, and start a new one with it
    #[arg(long)]
    redirect: bool,
    /// Asking again with the same key sends nothing new
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<Name>,
    #[command(flatten)]
    attach: AttachArgs,
    /// A task's name, a session id, or a unique prefix
    id: SessionRef,
    /// What to say; `-` reads it from stdin
    #[arg(required = true)]
    message: Vec<String>,
}

impl SendArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mode = if self.follow_up {
            Some(SendMode::FollowUp)
        } else if self.redirect {
            Some(SendMode::Redirect)
        } else {
            None
        };
        let message = prompt(&self.message)?;
        let attached = self.attach.read(context).await?;
        let params = params::SendToTask {
            id: self.id.clone(),
            message: attached.after(&message).map_err(CommandError::Usage)?,
            mode,
            idempotency_key: self.idempotency_key,
        };
        let client = context.connect().await?;
        let receipt = client.call(params).await?;
        // A caller that may not read is not told.
        if let Ok(after) = client.call(params::Get { id: self.id }).await
            && let Some(reminder) = question::still_open(&after.session)
        {
            context.screen.warn(reminder);
        }
        context.screen.result(&receipt, |receipt| phrases::delivery(receipt.delivery).to_owned())
    }
}

#[derive(clap::Args)]
pub struct CancelArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
}

impl CancelArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let client = context.connect().await?;
        let cancelled = client.call(params::Cancel { id: self.id.clone() }).await?;
        // A queued task ends with it. A caller that may not read is told no more than is certain.
        let after = client.call(params::Get { id: self.id }).await;
        let stays_open = after.is_ok_and(|after| !after.session.status.has_ended());
        let words = if stays_open { "cancelled; the session stays open" } else { "cancelled" };
        context.screen.result(&cancelled, |_| words.to_owned())
    }
}

#[derive(clap::Args)]
pub struct CloseArgs {
    /// Tasks' names, session ids, or unique prefixes
    #[arg(required = true, value_name = "ID")]
    ids: Vec<SessionRef>,
}

/// A closed session, and the task that it belongs to.
#[derive(Serialize)]
struct Closed {
    session: Arc<Snapshot>,
    #[serde(skip)]
    task: Option<Task>,
}

impl CloseArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let client = context.connect().await?;
        if let [id] = &self.ids[..] {
            return context.screen.result(&close(&client, id).await?, Closed::describe);
        }
        // Together, so that the slot which one frees does not start the next.
        let closing = stream::iter(&self.ids).map(async |id| (id.clone(), close(&client, id).await));
        let outcomes: Vec<_> = closing.buffered(CLOSED_AT_ONCE).collect().await;
        several::report(context.screen, &outcomes, |_, closed| closed.describe())
    }
}

async fn close(client: &Client, id: &SessionRef) -> Result<Closed> {
    let session = client.call(params::Close { id: id.clone() }).await?.session;
    // A caller that may not read is told only of the session.
    let report = client.call(params::Get { id: session.id.clone().into() }).await;
    Ok(Closed { session, task: report.ok().and_then(|report| report.task) })
}

impl Closed {
    fn describe(&self) -> String {
        let (headline, next) = match &self.task {
            Some(task) => (task::headline(task), task::next_step(task)),
            None => (format::headline(&self.session), format::worktree_fate(&self.session)),
        };
        let mut lines = vec![headline];
        lines.extend(format::caveats(&self.session));
        lines.extend(next);
        lines.join("\n")
    }
}

#[derive(clap::Args)]
pub struct ConfigureArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// A full provider/id from `lemon-omp models`
    #[arg(long, required_unless_present = "thinking")]
    model: Option<ModelSelector>,
    /// How hard the model thinks; omp may lower it to what the model has
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = one_of::<Thinking>(Thinking::WORDS))]
    thinking: Option<Thinking>,
}

impl ConfigureArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let params = params::Configure { id: self.id, model: self.model, thinking: self.thinking };
        let configured = context.call(params).await?;
        context.screen.result(&configured, |configured| {
            let session = &configured.session;
            format!("{} now uses {}", session.id, format::model(session))
        })
    }
}
