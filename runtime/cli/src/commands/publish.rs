//! `publish`.

use lemon_omp_present::phrases;
use lemon_omp_protocol::api::params::Publish;
use lemon_omp_protocol::api::results::Published;
use lemon_omp_protocol::api::{Error, Forge, Name, Revision, SessionRef};
use serde::Serialize;

use crate::exit::CommandError;
use crate::{CommandContext, CommandResult, ExitStatus, hints};

#[derive(clap::Args)]
pub struct PublishArgs {
    /// Tasks that are ready, by name or id
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<SessionRef>,
    /// Where to push [default: where `git push` would from the target branch]
    #[arg(long, value_name = "NAME")]
    remote: Option<Name>,
    /// The branch there, for one task [default: the one that was used last, or lemon/TASK]
    #[arg(long, value_name = "NAME")]
    branch: Option<Revision>,
    /// github or gitlab, for a host whose name does not tell
    #[arg(long)]
    forge: Option<Forge>,
    /// Open the pull request as a draft
    #[arg(long)]
    draft: bool,
    /// Open no pull request
    #[arg(long, conflicts_with_all = ["forge", "draft"])]
    push_only: bool,
    /// Publish files of the set-up that the worker has changed or copied
    #[arg(long)]
    with_setup_files: bool,
}

/// Each task succeeds or fails alone.
#[derive(Default, Serialize)]
struct Outcomes {
    published: Vec<Published>,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
struct Failure {
    task: SessionRef,
    error: Error,
}

impl PublishArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if self.branch.is_some() && self.tasks.len() > 1 {
            return Err(CommandError::usage("--branch is for one task"));
        }
        let screen = context.screen;
        let client = context.connect().await?;
        let mut outcomes = Outcomes::default();
        let mut exit = ExitStatus::Done;
        for task in &self.tasks {
            match client.call(self.request_for(task)).await {
                Ok(published) => {
                    if !screen.json {
                        screen.verdict(exit, &published, |published| {
                            format!("{task}: {}", phrases::published(published))
                        })?;
                    }
                    for note in &published.notes {
                        screen.warn(format!("{task}: {note}"));
                    }
                    outcomes.published.push(published);
                }
                Err(error) => {
                    screen
                        .note(&hints::describe(&Error { message: format!("{task}: {error}").into(), ..error.clone() }));
                    exit = exit.max(ExitStatus::for_code(error.code()));
                    outcomes.failed.push(Failure { task: task.clone(), error: hints::reworded(&error) });
                }
            }
        }
        screen.verdict(exit, &outcomes, |_| String::new())
    }

    fn request_for(&self, task: &SessionRef) -> Publish {
        Publish {
            id: task.clone(),
            remote: self.remote.clone(),
            branch: self.branch.clone(),
            forge: self.forge,
            draft: Some(self.draft),
            push_only: Some(self.push_only),
            with_setup_files: Some(self.with_setup_files),
            work: None,
        }
    }
}
