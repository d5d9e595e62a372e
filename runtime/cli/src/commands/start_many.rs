use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::results::{TaskResult, TaskResults};
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::api::{Class, Error, Folder, params, parse_params};
use serde_json::{Map, Value, json};

use super::wait;
use crate::attach::Attach;
use crate::prompt::{folder, read_text};
use crate::screen::Fault;
use crate::table::{Cell, table};
use crate::{Context, Exit, Outcome, format};
use lemon_omp_client::Client;
use lemon_omp_settings::options::{Placement, SessionOptions};
use lemon_omp_settings::value;

#[derive(clap::Args)]
pub struct StartMany {
    #[command(flatten)]
    options: SessionOptions,
    #[command(flatten)]
    placement: Placement,
    /// One task's prompt; give it once for each
    #[arg(long, value_name = "PROMPT", required_unless_present = "tasks", allow_hyphen_values = true)]
    task: Vec<String>,
    /// A file of tasks in JSON or JSON Lines; `-` reads stdin
    #[arg(long, value_name = "FILE", conflicts_with = "task")]
    tasks: Option<PathBuf>,
    #[command(flatten)]
    attach: Attach,
    /// Let them wait for slots, and close each after its turn
    #[arg(long)]
    queue: bool,
    /// Then wait for all that started
    #[arg(long)]
    wait: bool,
}

impl StartMany {
    pub async fn run(self, context: &Context) -> Outcome {
        let written = match &self.tasks {
            Some(path) => read_tasks(path)?,
            None => self.task.iter().cloned().map(Value::String).collect(),
        };
        let cwd = folder(&self.options.cwd)?;
        let check = |(index, task)| self.complete(task, &cwd).map_err(|error| Fault::Usage(error.in_task(index)));
        let mut tasks = written.into_iter().enumerate().map(check).collect::<Outcome<Vec<_>>>()?;
        let attached = self.attach.read(context).await?;
        for task in &mut tasks {
            task.prompt = attached.after(&task.prompt)?;
        }

        let (client, mut events) = context.connect_with_events().await?;
        let mut started = self.submit(&client, tasks).await?;
        let failures = started.results.iter().filter_map(|result| result.error.as_ref());
        let exit = failures.map(|error| Exit::for_code(error.details.code)).max().unwrap_or(Exit::Done);
        let sessions: Vec<_> = started.results.iter().filter_map(|result| result.session.clone()).collect();
        let notices: BTreeSet<_> =
            sessions.iter().flat_map(|session| &session.notices).map(|notice| &**notice).collect();
        notices.iter().for_each(|notice| context.screen.note(&format::paint(format::WARN, notice)));
        if !self.wait || sessions.is_empty() {
            return context.screen.verdict(exit, &started, describe);
        }
        context.screen.note(&describe(&started));
        let waited = wait::gather(context, &client, &mut events, sessions, None, None).await?;
        let slots = started.results.iter_mut().filter_map(|result| result.session.as_mut());
        slots.zip(&waited.sessions).for_each(|(slot, settled)| slot.clone_from(settled));
        let both = json!({"results": started.results, "sessions": waited.sessions, "reason": waited.reason, "usage": waited.usage});
        context.screen.verdict(exit.max(wait::exit(&waited)), &both, |_| wait::describe(&waited))
    }

    /// A queue's worth of long prompts may not fit one frame. Once some tasks are in, a refusal is only the others'.
    async fn submit(&self, client: &Client, mut tasks: Vec<params::Start>) -> Result<TaskResults, Error> {
        let mut results = Vec::new();
        while !tasks.is_empty() {
            let mut bytes = 0;
            let fits = |task: &&params::Start| {
                bytes += json!(task).to_string().len() + 1;
                bytes < MAX_REQUEST_BYTES - 1000 || !self.queue
            };
            let (first, count) = (results.len(), tasks.iter().take_while(fits).count().max(1));
            let batch = params::StartMany {
                tasks: tasks.drain(..count).collect(),
                isolate: Some(self.options.isolate),
                queue: Some(self.queue),
            };
            match client.call(batch).await {
                Ok(batch) => results.extend(
                    batch.results.into_iter().map(|result| TaskResult { index: first + result.index, ..result }),
                ),
                Err(error) if first == 0 => return Err(error),
                Err(error) => {
                    results.extend((first..first + count).map(|index| TaskResult::new(index, Err(error.clone()))))
                }
            }
        }
        Ok(TaskResults { results })
    }

    /// What a task does not say comes from the command line.
    fn complete(&self, task: Value, cwd: &Folder) -> Result<params::Start, Error> {
        let mut fields = match task {
            Value::Object(fields) => fields,
            Value::String(_) => Map::from_iter([("prompt".to_owned(), task)]),
            _ => {
                return Err(
                    Class::InvalidParams.error("a task must be a prompt in quotes, or an object with a \"prompt\"")
                );
            }
        };
        match fields.get("cwd") {
            None | Some(Value::Null) => {
                let Placement { workspace, on, .. } = &self.placement;
                let place =
                    [("workspace", json!(workspace)), ("on", json!(on)), ("labels", json!(self.placement.labels()))];
                place.into_iter().for_each(|(key, value)| _ = fields.entry(key).or_insert(value));
                if fields.get("workspace").is_none_or(Value::is_null) {
                    fields.insert("cwd".to_owned(), json!(cwd));
                }
            }
            Some(Value::String(own)) => {
                let absolute = value::absolute(own.as_ref(), Path::new(&**cwd))
                    .map_err(|cause| Class::InvalidParams.error(format!("cwd: {cause}")).field("cwd"))?;
                fields.insert("cwd".to_owned(), json!(absolute));
            }
            Some(_) => {}
        }
        let json = serde_json::value::to_raw_value(&fields).map_err(lemon_omp_protocol::api::failure)?;
        let (task, options): (params::Start, _) = (parse_params(&json)?, &self.options);
        Ok(params::Start {
            base: task.base.or(options.base.clone().filter(|_| task.isolate != Some(false))),
            model: task.model.or(options.model.clone()),
            thinking: task.thinking.or(options.thinking),
            approval_mode: task.approval_mode.or(options.approval_mode),
            fallback_model: task.fallback_model.or(options.fallback_model.clone()),
            budget: Some(task.budget.unwrap_or_default().or((&options.budget).into())),
            ..task
        })
    }
}

/// A list of tasks, an object that holds one as `tasks`, or one task after another.
fn read_tasks(path: &Path) -> Outcome<Vec<Value>> {
    let name = path.display().to_string();
    let text = match std::fs::File::open(path) {
        _ if name == "-" => read_text(std::io::stdin(), "stdin")?,
        file => read_text(file.map_err(|error| Fault::usage(format!("cannot read {name}: {error}")))?, &name)?,
    };
    let mut tasks = Vec::new();
    for value in serde_json::Deserializer::from_str(&text).into_iter() {
        let not_json = |error| {
            let hint =
                r#"write [{"prompt": "…"}, …], or one {"prompt": "…"} to a line, with straight quotes and no comments"#;
            Fault::Usage(Class::InvalidParams.error(format!("{name} is not JSON: {error}")).hint(hint))
        };
        match value.map_err(not_json)? {
            Value::Array(list) => tasks.extend(list),
            Value::Object(mut batch) if let Some(Value::Array(list)) = batch.get("tasks").cloned() => {
                // The batch's other keys, such as `isolate`, are its tasks' defaults.
                batch.remove("tasks");
                tasks.extend(list.into_iter().map(|task| with_defaults(task, &batch)));
            }
            task => tasks.push(task),
        }
    }
    if tasks.is_empty() { Err(Fault::usage(format!("{name} holds no task"))) } else { Ok(tasks) }
}

fn with_defaults(task: Value, defaults: &Map<String, Value>) -> Value {
    let mut fields = defaults.clone();
    match task {
        Value::Object(own) => fields.extend(own),
        prompt => _ = fields.insert("prompt".to_owned(), prompt),
    }
    fields.into()
}

fn describe(started: &TaskResults) -> String {
    let row = |result: &TaskResult| match (&result.session, &result.error) {
        (Some(session), _) => vec![
            Cell::number(result.number()),
            Cell::new(&session.id),
            Cell::new(session.status).style(format::state_style(session)),
            Cell::prose(&session.title.clone().unwrap_or_default()),
        ],
        (None, error) => {
            let code = error.as_ref().and_then(|error| error.details.code);
            vec![Cell::number(result.number()), Cell::new(format::or_dash(code)).style(format::BAD)]
        }
    };
    let failure = |result: &TaskResult| {
        let error = result.error.clone()?;
        let error = Error {
            details: Box::new(error.details),
            ..Class::OperationFailed.error(format!("task {}: {}", result.number(), error.message))
        };
        Some(format::error(&error))
    };
    [table(&[], started.results.iter().map(row))]
        .into_iter()
        .chain(started.results.iter().filter_map(failure))
        .collect::<Vec<_>>()
        .join("\n")
}
