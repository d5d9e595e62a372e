use lemon_omp_protocol::api::results::OneSession;
use lemon_omp_protocol::api::{Name, params};
use lemon_omp_settings::options::{PlacementArgs, SessionArgs};

use crate::attach::AttachArgs;
use crate::exit::CommandError;
use crate::input::{folder, prompt};
use crate::sandbox::SandboxArgs;
use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct StartOptions {
    #[command(flatten)]
    pub session: SessionArgs,
    #[command(flatten)]
    pub placement: PlacementArgs,
    #[command(flatten)]
    pub attach: AttachArgs,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
    /// Wait for a slot if the host is full, and close after the turn
    #[arg(long)]
    queue: bool,
    /// Asking again with the same key starts nothing new
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<Name>,
}

#[derive(clap::Args)]
pub struct StartArgs {
    #[command(flatten)]
    pub options: StartOptions,
    /// What to do; `-` reads it from stdin
    #[arg(required = true)]
    prompt: Vec<String>,
}

impl StartArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let context = &self.options.sandbox.applied_to(context)?;
        let params = self.params(context).await?;
        let started = context.call(params).await?;
        announce(context, &started)
    }

    pub async fn params(self, context: &CommandContext) -> CommandResult<params::Start> {
        let StartOptions { session: options, placement, attach, queue, idempotency_key, .. } = self.options;
        let prompt = prompt(&self.prompt)?;
        let attached = attach.read(context).await?;
        Ok(params::Start {
            cwd: if placement.workspace.is_some() { None } else { Some(folder(&options.cwd)?) },
            labels: placement.labels(),
            workspace: placement.workspace,
            on: placement.on,
            prompt: attached.after(&prompt).map_err(CommandError::Usage)?,
            isolate: Some(options.is_isolated()),
            budget: Some(options.budget.to_budget()),
            model: options.model,
            thinking: options.thinking,
            approval_mode: options.approval_mode,
            base: options.base,
            fallback_model: options.fallback_model,
            queue: Some(queue),
            idempotency_key,
        })
    }
}

/// Only the id goes to stdout, for `id=$(lemon-omp start …)`.
pub fn announce(context: &CommandContext, started: &OneSession) -> CommandResult {
    let session = &started.session;
    let mut place = match &session.worktree {
        Some(worktree) => format!("on {}", worktree.branch),
        None => format!("in {}", format::path(&session.cwd)),
    };
    if let Some(host) = &session.host {
        place += &format!(" at {host}");
    }
    let exit = context.screen.result(started, |started| started.session.id.to_string());
    context.screen.remark(format!("{} {place}{}", session.status, format::with_model(session)));
    for notice in &session.notices {
        context.screen.warn(notice);
    }
    exit
}
