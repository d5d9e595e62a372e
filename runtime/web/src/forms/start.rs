//! The form for new work: tasks as `add` makes them, or sessions as `start` does.

use std::num::NonZeroU64;

use axum::http::StatusCode;
use lemon_omp_input::attachment::{self, Attached};
use lemon_omp_input::task_file::{Defaults, WrittenTasks};
use lemon_omp_protocol::api::params::{AddTasks, Start, StartMany};
use lemon_omp_protocol::api::{CheckVerdict, Class, Error, Result, failure};
use lemon_omp_settings::options::{BudgetArgs, PlacementArgs, SessionArgs, TaskArgs};
use lemon_omp_settings::value;
use maud::html;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::actions::labels;
use super::fields::Fields;
use super::{FormReceipt, Submission};
use crate::pages::{self, MAX_BATCH, task_url};
use crate::values::is_folder;

impl Submission {
    pub(super) async fn start(&mut self) -> Result<FormReceipt> {
        let written = self.written()?;
        let attached = self.attached().await?;
        if self.fields.text("kind") == "session" {
            let mut starts = self.complete(&written, |defaults, task| defaults.start(task)).await?;
            for start in &mut starts {
                start.prompt = attached.after(&start.prompt)?;
            }
            return self.start_sessions(starts).await;
        }
        let usual = task_args(&self.fields)?;
        let mut tasks = self.complete(&written, move |defaults, task| defaults.task(task, &usual)).await?;
        for task in &mut tasks {
            task.prompt = attached.after(&task.prompt)?;
        }
        let params = AddTasks { tasks, idempotency_key: self.idempotency_key.clone() };
        let tasks = self.omp.call(params).await.map_err(|error| written.locate(error))?.tasks;
        let is_unchecked =
            tasks.iter().any(|task| task.check == CheckVerdict::Unchecked && task.check_command.is_none());
        let message = html! {
            p { "added " (labels(&tasks)) }
            @if is_unchecked { p { "with no check, the work will be unchecked" } }
        };
        let page = if let [task] = &tasks[..] { task_url(&task.id) } else { "/omp".to_owned() };
        Ok(FormReceipt::with(StatusCode::OK, message).on(page))
    }

    fn written(&mut self) -> Result<WrittenTasks> {
        let file = self.fields.take_uploads("file").pop();
        let prompt = self.fields.message()?;
        match file {
            Some(_) if !prompt.is_empty() => {
                Err(Class::InvalidParams.error("give a prompt or a file of tasks, not both"))
            }
            Some(file) => WrittenTasks::parse(&file.name, &lemon_omp_input::text(file.bytes, &file.name)?),
            None if prompt.is_empty() => Err(Class::InvalidParams
                .error("the prompt is empty")
                .hint("say what it should do, or choose a file of tasks")),
            None if self.fields.is_on("parallel") => Ok(WrittenTasks::of_prompts(paragraphs(&prompt))),
            None => {
                let with_background = format!("{prompt}\n\n{}", self.fields.text("background"));
                Ok(WrittenTasks::of_prompts([with_background.trim_end().to_owned()]))
            }
        }
    }

    pub(super) async fn attached(&mut self) -> Result<Attached> {
        let uploads = self.fields.take_uploads("attachments");
        let mut attached = Attached::default();
        if uploads.is_empty() {
            return Ok(attached);
        }
        let state_dir = attachment::stays_on_host(&self.omp).await?.then(|| self.web.state_dir.clone());
        let keep = move || {
            for upload in uploads {
                attached.add(&upload.name, upload.bytes, state_dir.as_deref())?;
            }
            Ok(attached)
        };
        spawn_blocking(keep).await.map_err(failure)?
    }

    /// Each written task, with what it leaves open taken from the form.
    async fn complete<T: Send + 'static>(
        &self,
        written: &WrittenTasks,
        complete: impl Fn(&Defaults, Value) -> Result<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let options = session_args(&self.fields)?;
        let placement = placement_args(&self.fields)?;
        let written = written.clone();
        // Expanding a folder may look at the disk.
        let complete_all = move || {
            let defaults = Defaults::new(&options, &placement)?;
            written.complete_each(|task| complete(&defaults, task))
        };
        spawn_blocking(complete_all).await.map_err(failure)?
    }

    async fn start_sessions(&self, mut starts: Vec<Start>) -> Result<FormReceipt> {
        let queue = Some(self.fields.is_on("queue"));
        let isolate = self.fields.is_on("isolate").then_some(true);
        if starts.len() == 1 {
            let start = starts.remove(0);
            let idempotency_key = self.idempotency_key.clone();
            let params = Start { queue, isolate: start.isolate.or(isolate), idempotency_key, ..start };
            let session = self.omp.call(params).await?.session;
            let verb = if queue == Some(true) { "queued" } else { "started" };
            return Ok(FormReceipt::done(&format!("{verb} {}", session.id)).on(task_url(&session.id)));
        }
        let results = self.omp.call(StartMany { tasks: starts, queue, isolate }).await?.results;
        let ids: Vec<&str> = results.iter().filter_map(|result| Some(&*result.session.as_ref()?.id)).collect();
        let status = if ids.len() == results.len() { StatusCode::OK } else { StatusCode::MULTI_STATUS };
        let receipt = FormReceipt::with(status, pages::task_receipts(&results));
        Ok(match ids.len() {
            0 => receipt,
            1..=MAX_BATCH => receipt.on(format!("/omp/batch?ids={}", ids.join(","))),
            _ => receipt.on("/omp".to_owned()),
        })
    }
}

fn paragraphs(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    let paragraphs = lines.split(|line| line.trim().is_empty()).filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| lines.join("\n")).collect()
}

fn count(text: &str) -> Result<NonZeroU64, &'static str> {
    text.parse().map_err(|_| "must be a whole number above zero")
}

fn session_args(fields: &Fields) -> Result<SessionArgs> {
    let workspace = fields.text("workspace");
    Ok(SessionArgs {
        cwd: if is_folder(workspace) { workspace } else { "~" }.into(),
        model: fields.optional("model")?,
        thinking: fields.optional("thinking")?,
        approval_mode: fields.optional("approval_mode")?,
        isolate: fields.is_on("isolate"),
        base: fields.optional("base")?,
        fallback_model: fields.optional("fallback_model")?,
        budget: BudgetArgs {
            max_cost: fields.optional("cost_limit")?,
            max_tokens: fields.optional_with("token_limit", count)?,
            max_turns: fields.optional_with("call_limit", count)?,
            max_time: fields.optional_with("time_limit", value::milliseconds)?,
            max_memory: fields.optional_with("memory_limit", value::memory)?,
        },
    })
}

fn placement_args(fields: &Fields) -> Result<PlacementArgs> {
    let named = |error: Error| error.hint("give a folder that begins with / or ~, or a workspace's name");
    let workspace =
        if is_folder(fields.text("workspace")) { None } else { Some(fields.required("workspace").map_err(named)?) };
    Ok(PlacementArgs { workspace, on: fields.optional("host")?, label: fields.list("labels", value::pair)? })
}

fn task_args(fields: &Fields) -> Result<TaskArgs> {
    Ok(TaskArgs {
        name: fields.optional("name")?,
        check: fields.optional("check")?,
        repairs: fields.optional_with("repairs", |text| text.parse().map_err(|_| "must be a whole number"))?,
        after: fields.list("after", str::parse)?,
    })
}
