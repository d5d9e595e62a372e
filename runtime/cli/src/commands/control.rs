//! The commands that make one change to one open session.

use lemon_omp_protocol::api::{ModelSelector, Name, SendMode, SessionRef, Thinking, params};

use crate::attach::Attach;
use crate::prompt::prompt;
use crate::{Context, Outcome, format};
use lemon_omp_present::phrases;
use lemon_omp_settings::options::one_of;

#[derive(clap::Args)]
pub struct Send {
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
    attach: Attach,
    /// A session id, or a unique prefix
    id: SessionRef,
    /// What to say; `-` reads it from stdin
    #[arg(required = true)]
    message: Vec<String>,
}

impl Send {
    pub async fn run(self, context: &Context) -> Outcome {
        let mode = self.follow_up.then_some(SendMode::FollowUp).or(self.redirect.then_some(SendMode::Redirect));
        let message = prompt(&self.message)?;
        let attached = self.attach.read(context).await?;
        let params = params::SendMessage {
            id: self.id,
            message: attached.after(&message)?,
            mode,
            idempotency_key: self.idempotency_key,
        };
        let receipt = context.connect().await?.call(params).await?;
        context.screen.result(&receipt, |receipt| phrases::delivery(receipt.delivery).to_owned())
    }
}

#[derive(clap::Args)]
pub struct Cancel {
    /// A session id, or a unique prefix
    id: SessionRef,
}

impl Cancel {
    pub async fn run(self, context: &Context) -> Outcome {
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
pub struct Close {
    /// A session id, or a unique prefix
    id: SessionRef,
}

impl Close {
    pub async fn run(self, context: &Context) -> Outcome {
        context.screen.result(&context.connect().await?.call(params::Close { id: self.id }).await?, |closed| {
            let session = &closed.session;
            let headline = format!("{} {}: {}", session.id, format::state(session), format::usage(&session.usage));
            [headline]
                .into_iter()
                .chain(format::caveats(session))
                .chain(format::worktree_fate(session))
                .collect::<Vec<_>>()
                .join("\n")
        })
    }
}

#[derive(clap::Args)]
pub struct Configure {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// A full provider/id from `lemon-omp models`
    #[arg(long, required_unless_present = "thinking")]
    model: Option<ModelSelector>,
    /// How hard the model thinks; omp may lower it to what the model has
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = one_of::<Thinking>(Thinking::WORDS))]
    thinking: Option<Thinking>,
}

impl Configure {
    pub async fn run(self, context: &Context) -> Outcome {
        let params = params::Configure { id: self.id, model: self.model, thinking: self.thinking };
        context.screen.result(&context.connect().await?.call(params).await?, |configured| {
            let session = &configured.session;
            format!("{} now uses {}", session.id, format::model(session))
        })
    }
}
