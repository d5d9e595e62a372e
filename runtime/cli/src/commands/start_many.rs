use std::collections::BTreeSet;
use std::path::PathBuf;

use lemon_omp_client::Client;
use lemon_omp_input::task_file::{Defaults, WrittenTasks};
use lemon_omp_protocol::api::results::{TaskResult, TaskResults};
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::api::{Error, failure, params};
use lemon_omp_settings::options::{PlacementArgs, SessionArgs};
use serde_json::json;

use super::wait;
use crate::attach::AttachArgs;
use crate::exit::CommandError;
use crate::hints;
use crate::input;
use crate::sandbox::SandboxArgs;
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, ExitStatus, format};

/// Leaves room for the rest of the request.
pub const MAX_BATCH_BYTES: usize = MAX_REQUEST_BYTES - 1000;

#[derive(clap::Args)]
pub struct StartManyArgs {
    #[command(flatten)]
    options: SessionArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    placement: PlacementArgs,
    /// One task's prompt; give it once for each
    #[arg(long, value_name = "PROMPT", required_unless_present = "tasks", allow_hyphen_values = true)]
    task: Vec<String>,
    /// A file of tasks in JSON, JSON Lines or Markdown; `-` reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "task")]
    tasks: Option<PathBuf>,
    #[command(flatten)]
    attach: AttachArgs,
    /// Let them wait for slots, and close each after its turn
    #[arg(long)]
    queue: bool,
    /// Then wait for all that started
    #[arg(long)]
    wait: bool,
}

impl StartManyArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let context = &self.sandbox.applied_to(context)?;
        let tasks = self.tasks(context).await?;
        let (client, mut events) = context.connect_with_events().await?;
        let mut started = self.submit(&client, tasks).await?;
        for error in started.results.iter_mut().filter_map(|result| result.error.as_mut()) {
            hints::reword(&mut error.details);
        }
        let failures = started.results.iter().filter_map(|result| result.error.as_ref());
        let exit = failures.map(|error| ExitStatus::for_code(error.details.code)).max().unwrap_or(ExitStatus::Done);
        let sessions: Vec<_> = started.results.iter().filter_map(|result| result.session.clone()).collect();
        let notices: BTreeSet<&str> =
            sessions.iter().flat_map(|session| &session.notices).map(|notice| &**notice).collect();
        for notice in notices {
            context.screen.warn(notice);
        }
        if !self.wait || sessions.is_empty() {
            return context.screen.verdict(exit, &started, describe);
        }

        context.screen.note(&describe(&started));
        let waited = wait::with_progress(context, &client, &mut events, sessions, None, None).await?;
        let as_started = started.results.iter_mut().filter_map(|result| result.session.as_mut());
        for (session, settled) in as_started.zip(&waited.sessions) {
            session.clone_from(settled);
        }
        let both = json!({
            "results": started.results,
            "sessions": waited.sessions,
            "reason": waited.reason,
            "usage": waited.usage,
        });
        context.screen.verdict(exit.max(wait::exit(&waited)), &both, |_| wait::describe(&waited))
    }

    async fn tasks(&self, context: &CommandContext) -> CommandResult<Vec<params::Start>> {
        let written = match &self.tasks {
            Some(path) => input::task_file(path)?,
            None => WrittenTasks::of_prompts(self.task.clone()),
        };
        let defaults = Defaults::new(&self.options, &self.placement).map_err(CommandError::Usage)?;
        let mut tasks = written.complete_each(|task| defaults.start(task)).map_err(CommandError::Usage)?;
        let attached = self.attach.read(context).await?;
        for task in &mut tasks {
            task.prompt = attached.after(&task.prompt).map_err(CommandError::Usage)?;
        }
        Ok(tasks)
    }

    /// A queue's worth of long prompts may not fit one frame. Once some tasks are in, a refusal is only the others'.
    async fn submit(&self, client: &Client, mut tasks: Vec<params::Start>) -> Result<TaskResults, Error> {
        let mut results = Vec::new();
        while !tasks.is_empty() {
            let first = results.len();
            let count = if self.queue { count_for_one_frame(&tasks) } else { tasks.len() };
            let batch = params::StartMany {
                tasks: tasks.drain(..count).collect(),
                isolate: Some(self.options.isolate),
                queue: Some(self.queue),
            };
            match client.call(batch).await {
                Ok(batch) => {
                    let renumber = |result: TaskResult| TaskResult { index: first + result.index, ..result };
                    results.extend(batch.results.into_iter().map(renumber));
                }
                Err(error) if first == 0 => return Err(error),
                Err(error) => {
                    results.extend((first..first + count).map(|index| TaskResult::new(index, Err(error.clone()))));
                }
            }
        }
        Ok(TaskResults { results })
    }
}

/// At least one.
fn count_for_one_frame(tasks: &[params::Start]) -> usize {
    let mut bytes = 0;
    for (index, task) in tasks.iter().enumerate() {
        bytes += json!(task).to_string().len() + 1;
        if bytes >= MAX_BATCH_BYTES {
            return index.max(1);
        }
    }
    tasks.len()
}

fn describe(started: &TaskResults) -> String {
    let mut parts = vec![table(&[], started.results.iter().map(row))];
    parts.extend(started.results.iter().filter_map(describe_failure));
    parts.join("\n")
}

fn row(result: &TaskResult) -> Vec<Cell> {
    let number = Cell::number(result.number());
    let Some(session) = &result.session else {
        let code = result.error.as_ref().and_then(|error| error.details.code);
        return vec![number, Cell::new(format::or_dash(code)).style(format::BAD)];
    };
    vec![
        number,
        Cell::new(&session.id),
        Cell::new(session.status).style(format::state_style(session)),
        Cell::prose(&session.title.clone().unwrap_or_default()),
    ]
}

fn describe_failure(result: &TaskResult) -> Option<String> {
    let cause = result.error.as_ref()?;
    let mut error = failure(format!("task {}: {}", result.number(), cause.message));
    *error.details = cause.details.clone();
    Some(hints::describe(&error))
}
