use std::collections::BTreeMap;
use std::path::PathBuf;

use lemon_omp_input::task_file::{Defaults, WrittenTasks};
use lemon_omp_protocol::api::params::AddTasks;
use lemon_omp_protocol::api::{Class, Task, counted};
use lemon_omp_settings::options::TaskArgs;
use serde_json::json;

use super::start::StartOptions;
use super::start_many::MAX_BATCH_BYTES;
use crate::exit::CommandError;
use crate::{CommandContext, CommandResult, Screen, input};

// A task is always isolated and queued, so those two flags are taken but not shown.
#[derive(clap::Args)]
#[command(mut_arg("isolate", |flag| flag.hide(true)), mut_arg("queue", |flag| flag.hide(true)))]
pub struct AddArgs {
    /// A file of tasks: a Markdown list, JSON or JSON Lines; `-` reads stdin. The other flags are their defaults
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "name"])]
    tasks: Option<PathBuf>,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    options: StartOptions,
    /// What to do; `-` reads it from stdin
    #[arg(required_unless_present = "tasks")]
    prompt: Vec<String>,
}

impl AddArgs {
    /// Only the ids go to stdout, for `id=$(lemon-omp add …)`.
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let context = &self.options.sandbox.applied_to(context)?;
        if let [word] = &self.prompt[..]
            && std::path::Path::new(word).is_file()
        {
            let error = Class::InvalidParams.error(format!("{word} is a file, and its name alone is no prompt"));
            return Err(CommandError::Usage(error.hint("for a list of tasks, give it with --tasks")));
        }
        let written = match &self.tasks {
            Some(path) => input::task_file(path)?,
            None => WrittenTasks::of_prompts([input::prompt(&self.prompt)?.to_string()]),
        };
        let defaults = Defaults::new(&self.options.session, &self.options.placement).map_err(CommandError::Usage)?;
        let mut tasks = written.complete_each(|task| defaults.task(task, &self.task)).map_err(CommandError::Usage)?;
        let attached = self.options.attach.read(context).await?;
        for task in &mut tasks {
            task.prompt = attached.after(&task.prompt).map_err(CommandError::Usage)?;
        }
        let params = AddTasks { tasks, idempotency_key: self.options.idempotency_key };
        if json!(params).to_string().len() > MAX_BATCH_BYTES {
            let error = Class::InvalidParams.error("these tasks are too long for one request; none was added");
            return Err(CommandError::Usage(error.hint("split the file")));
        }

        let added = context.call(params).await.map_err(|error| written.locate(error))?;
        let exit = context.screen.result(&added, |added| {
            let ids: Vec<&str> = added.tasks.iter().map(|task| &*task.id).collect();
            ids.join("\n")
        });
        tell_of_checks(context.screen, &added.tasks);
        exit
    }
}

fn tell_of_checks(screen: Screen, tasks: &[Task]) {
    let mut by_check = BTreeMap::<Option<&str>, u64>::new();
    for task in tasks {
        *by_check.entry(task.check_command.as_deref()).or_default() += 1;
    }
    for (check, count) in by_check {
        let added = format!("added {}", counted(count, "task"));
        match check {
            Some(command) => screen.note(&format!("{added}, to be checked with: {command}")),
            None => screen.warn(format!(
                "{added} with no check, so the work will be unchecked; \
                 give one with --check CMD, or for the project with `lemon-omp init`"
            )),
        }
    }
    screen.remark("`lemon-omp review` shows how it goes");
}
