use lemon_omp_protocol::api::{OmpSessionRef, params};

use super::start::announce;
use crate::attach::Attach;
use crate::prompt::{folder, prompt};
use crate::screen::Fault;
use crate::{Context, Outcome};
use lemon_omp_settings::options::SessionOptions;

#[derive(clap::Args)]
pub struct Resume {
    /// A session's id, or omp's id from `lemon-omp discover`, or a unique prefix of either
    id: OmpSessionRef,
    #[command(flatten)]
    options: SessionOptions,
    #[command(flatten)]
    attach: Attach,
    /// Tell the model to finish its unfinished work
    #[arg(long = "continue", conflicts_with = "prompt")]
    go_on: bool,
    /// What to do next; `-` reads it from stdin. With none, the session opens idle
    prompt: Vec<String>,
}

impl Resume {
    pub async fn run(self, context: &Context) -> Outcome {
        let SessionOptions { cwd, model, thinking, approval_mode, isolate, base, fallback_model, budget } =
            self.options;
        if self.prompt.is_empty() && !self.attach.is_empty() {
            return Err(Fault::usage("--attach needs a prompt to go with"));
        }
        let prompt = (!self.prompt.is_empty()).then(|| prompt(&self.prompt)).transpose()?;
        let attached = self.attach.read(context).await?;
        let params = params::Resume {
            cwd: folder(&cwd)?,
            omp_session_id: self.id,
            prompt: prompt.map(|prompt| attached.after(&prompt)).transpose()?,
            r#continue: Some(self.go_on),
            model,
            thinking,
            approval_mode,
            isolate: Some(isolate || base.is_some()),
            base,
            budget: Some((&budget).into()),
            fallback_model,
            idempotency_key: None,
        };
        announce(context, &context.connect().await?.call(params).await?)
    }
}
