use std::collections::BTreeMap;
use std::path::PathBuf;

use lemon_omp_protocol::api::params::{AddTasks, NewTask};
use lemon_omp_protocol::api::{Class, Result, SessionRef, ShellCommand, Slug, Task, counted};
use serde_json::{Value, json};

use super::start::StartOptions;
use super::start_many::MAX_BATCH_BYTES;
use crate::exit::CommandError;
use crate::task_file::{Defaults, WrittenTasks};
use crate::{CommandContext, CommandResult, Screen, input};

// A task is always isolated and queued, so those two flags are taken but not shown.
#[derive(clap::Args)]
#[command(mut_arg("isolate", |flag| flag.hide(true)), mut_arg("queue", |flag| flag.hide(true)))]
pub struct AddArgs {
    /// A file of tasks: a Markdown list, JSON or JSON Lines; `-` reads stdin. The other flags are their defaults
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "name"])]
    tasks: Option<PathBuf>,
    /// A name that works wherever its id does
    #[arg(long)]
    name: Option<Slug>,
    /// A shell command that must succeed on its work [default: the project's check]
    #[arg(long, value_name = "CMD")]
    check: Option<ShellCommand>,
    /// How often a failed check or a conflict goes back to the worker [default: the project's, or 2]
    #[arg(long, value_name = "N")]
    repairs: Option<u32>,
    /// Begin with this task's work once that is ready, and land after it; give it once for each
    #[arg(long, value_name = "TASK")]
    after: Vec<SessionRef>,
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
            Some(path) => WrittenTasks::read(path)?,
            None => WrittenTasks::of_prompts([input::prompt(&self.prompt)?.to_string()]),
        };
        let defaults = Defaults::new(&self.options.session, &self.options.placement)?;
        let mut tasks = written.complete_each(|task| self.complete(task, &defaults))?;
        let attached = self.options.attach.read(context).await?;
        for task in &mut tasks {
            task.prompt = attached.after(&task.prompt)?;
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

    fn complete(&self, task: Value, defaults: &Defaults) -> Result<NewTask> {
        let task: NewTask = defaults.read(in_wire_form(task)?)?;
        let common = NewTask::from(defaults.complete(task.to_start()));
        Ok(NewTask {
            name: task.name.or(self.name.clone()),
            check: task.check.or(self.check.clone()),
            repairs: task.repairs.or(self.repairs),
            after: task.after.or((!self.after.is_empty()).then(|| self.after.clone())),
            ..common
        })
    }
}

/// A file may give `after` as one name, and may have been written for `start-many --isolate --queue`.
fn in_wire_form(mut task: Value) -> Result<Value> {
    let Some(fields) = task.as_object_mut() else { return Ok(task) };
    if let Some(after) = fields.get_mut("after").filter(|after| after.is_string()) {
        *after = json!([after.take()]);
    }
    for key in ["isolate", "queue"] {
        if fields.remove(key).is_some_and(|value| !matches!(value, Value::Bool(true) | Value::Null)) {
            let error =
                Class::InvalidParams.error(format!("a task is always isolated and queued, so {key} must be true"));
            return Err(error.field(key).hint("leave it out, or use `lemon-omp start-many`"));
        }
    }
    Ok(task)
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
