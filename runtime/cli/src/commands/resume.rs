use lemon_omp_protocol::api::{OmpSessionRef, params};
use lemon_omp_settings::options::SessionArgs;

use super::start::announce;
use crate::attach::AttachArgs;
use crate::exit::CommandError;
use crate::input::{folder, prompt};
use crate::sandbox::SandboxArgs;
use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// A session's id, or omp's id from `lemon-omp discover`, or a unique prefix of either
    id: OmpSessionRef,
    #[command(flatten)]
    options: SessionArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    attach: AttachArgs,
    /// Tell the model to finish its unfinished work
    #[arg(long = "continue", conflicts_with = "prompt")]
    go_on: bool,
    /// What to do next; `-` reads it from stdin. With none, the session opens idle
    prompt: Vec<String>,
}

impl ResumeArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let context = &self.sandbox.applied_to(context)?;
        let options = self.options;
        if self.prompt.is_empty() && !self.attach.is_empty() {
            return Err(CommandError::usage("--attach needs a prompt to go with"));
        }
        let prompt = if self.prompt.is_empty() { None } else { Some(prompt(&self.prompt)?) };
        let attached = self.attach.read(context).await?;
        let params = params::Resume {
            cwd: folder(&options.cwd)?,
            omp_session_id: self.id,
            prompt: prompt.map(|prompt| attached.after(&prompt)).transpose().map_err(CommandError::Usage)?,
            r#continue: Some(self.go_on),
            isolate: Some(options.is_isolated()),
            budget: Some(options.budget.to_budget()),
            model: options.model,
            thinking: options.thinking,
            approval_mode: options.approval_mode,
            base: options.base,
            fallback_model: options.fallback_model,
            idempotency_key: None,
        };
        let started = context.call(params).await?;
        announce(context, &started)
    }
}
