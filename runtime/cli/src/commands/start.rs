use lemon_omp_protocol::api::results::OneSession;
use lemon_omp_protocol::api::{Name, params};

use crate::attach::Attach;
use crate::prompt::{folder, prompt};
use crate::{Context, Outcome, format};
use lemon_omp_settings::options::{Placement, SessionOptions};

#[derive(clap::Args)]
pub struct Start {
    #[command(flatten)]
    options: SessionOptions,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    attach: Attach,
    /// Wait for a slot if the host is full, and close after the turn
    #[arg(long)]
    queue: bool,
    /// Asking again with the same key starts nothing new
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<Name>,
    /// What to do; `-` reads it from stdin
    #[arg(required = true)]
    prompt: Vec<String>,
}

impl Start {
    pub async fn run(self, context: &Context) -> Outcome {
        let params = self.params(context).await?;
        announce(context, &context.connect().await?.call(params).await?)
    }

    pub async fn params(self, context: &Context) -> Outcome<params::Start> {
        let SessionOptions { cwd, model, thinking, approval_mode, isolate, base, fallback_model, budget } =
            self.options;
        let prompt = prompt(&self.prompt)?;
        let attached = self.attach.read(context).await?;
        Ok(params::Start {
            cwd: self.placement.workspace.is_none().then(|| folder(&cwd)).transpose()?,
            labels: self.placement.labels(),
            workspace: self.placement.workspace,
            on: self.placement.on,
            prompt: attached.after(&prompt)?,
            model,
            thinking,
            approval_mode,
            isolate: Some(isolate || base.is_some()),
            base,
            budget: Some((&budget).into()),
            fallback_model,
            queue: Some(self.queue),
            idempotency_key: self.idempotency_key,
        })
    }
}

/// Only the id goes to stdout, for `id=$(lemon-omp start …)`.
pub fn announce(context: &Context, started: &OneSession) -> Outcome {
    let session = &started.session;
    let place = session
        .worktree
        .as_ref()
        .map_or(format!("in {}", format::path(&session.cwd)), |worktree| format!("on {}", worktree.branch))
        + &session.host.as_ref().map(|host| format!(" at {host}")).unwrap_or_default();
    let exit = context.screen.result(started, |started| started.session.id.to_string());
    context.screen.note(&format::dim(format!("{} {place}{}", session.status, format::with_model(session))));
    session.notices.iter().for_each(|notice| context.screen.note(&format::paint(format::WARN, notice)));
    exit
}
