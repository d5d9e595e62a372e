//! The `omp` tool for a chat bot's model: its JSON Schema, and one call from the model's JSON to a reply.
//!
//! ```no_run
//! use lemon_omp_actors::{Handle, chat};
//!
//! async fn on_tool_call(omp: &Handle, chat_id: &str, arguments: &str) -> Result<String, Box<dyn std::error::Error>> {
//!     let tool = chat::Tool { omp: omp.for_owner(&chat_id.parse()?)?, cwd: "/src/app".parse()? };
//!     let reply = tool.call(arguments, |progress| println!("{}", progress.text), std::future::pending()).await;
//!     Ok(reply.text)
//! }
//! ```
//!
//! No action answers an approval: that is for a person, through [`Handle::events`](crate::Handle::events).

mod arguments;
mod reply;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

pub use arguments::{Action, DESCRIPTION, NAME, schema};
use arguments::{Arguments, Mode, Task, required};
pub use reply::{Details, Reply, TaskFailure};
use reply::{lines, rows};

use crate::api::results::{WaitEnd, Waited};
use crate::api::{Call, Code, Folder, Result, SendMode, SessionRef, Snapshot, params};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(300);

/// The tool of one conversation.
pub struct Tool<C> {
    /// Best a handle [for that owner](crate::Handle::for_owner).
    pub omp: C,
    /// Where work is done unless the model names another folder.
    pub cwd: Folder,
}

/// The caller's side of a wait.
struct Watcher<'a> {
    on_progress: &'a mut (dyn FnMut(&Reply) + Send),
    abort: Pin<&'a mut (dyn Future<Output = ()> + Send)>,
}

impl<C: Call> Tool<C> {
    /// A wait tells `on_progress` of changes at most every 300 ms, and once more at its end. `abort` ends only the
    /// wait, never the work. A failure is a reply too, for the model to read.
    pub async fn call(
        &self,
        arguments: &str,
        mut on_progress: impl FnMut(&Reply) + Send,
        abort: impl Future<Output = ()> + Send,
    ) -> Reply {
        let (action, result) = match Arguments::parse(arguments) {
            Ok(arguments) => (
                Some(arguments.action),
                self.run(arguments, Watcher { on_progress: &mut on_progress, abort: std::pin::pin!(abort) }).await,
            ),
            Err(error) => (None, Err(error)),
        };
        result.unwrap_or_else(|error| Reply::failure(action, &error))
    }

    async fn run(&self, arguments: Arguments, watcher: Watcher<'_>) -> Result<Reply> {
        let (omp, mut details) = (&self.omp, Details::of(arguments.action));
        let id = || required(arguments.id.clone(), "id");
        let Arguments { model, thinking, approval_mode, isolate, .. } = arguments.clone();
        let cwd = folder(&self.cwd, arguments.cwd.as_deref())?;
        let text = match arguments.action {
            Action::Start => {
                let task = Task {
                    prompt: required(arguments.prompt.clone(), "prompt")?,
                    cwd: None,
                    model,
                    thinking,
                    approval_mode,
                    isolate,
                };
                details.session = Some(omp.call(start(&cwd, task)?).await?.session);
                return self.maybe_wait(details, &arguments, watcher).await;
            }
            Action::Resume => {
                let omp_session_id = required(arguments.omp_session_id.clone(), "omp_session_id")?;
                let (prompt, r#continue) = (arguments.prompt.clone(), arguments.r#continue);
                let resume = params::Resume {
                    prompt,
                    r#continue,
                    model,
                    thinking,
                    approval_mode,
                    isolate,
                    ..params::Resume::new(cwd, omp_session_id)
                };
                details.session = Some(omp.call(resume).await?.session);
                return self.maybe_wait(details, &arguments, watcher).await;
            }
            Action::StartMany => {
                let complete = |task: Task| {
                    let (model, thinking) = (task.model.or(model.clone()), task.thinking.or(thinking));
                    start(&cwd, Task { model, thinking, approval_mode: task.approval_mode.or(approval_mode), ..task })
                };
                let tasks =
                    required(arguments.tasks.clone(), "tasks")?.into_iter().map(complete).collect::<Result<_>>()?;
                let results = omp.call(params::StartMany { tasks, isolate, queue: None }).await?.results;
                details.sessions = Some(results.iter().filter_map(|result| result.session.clone()).collect());
                details.errors = results
                    .into_iter()
                    .filter_map(|result| Some(TaskFailure::new(result.index, result.error?)))
                    .collect();
                return self.maybe_wait(details, &arguments, watcher).await;
            }
            Action::Wait => {
                let ids = arguments.ids.clone().map_or_else(|| id().map(|id| vec![id]), Ok)?;
                details.sessions = arguments.ids.is_some().then(Vec::new);
                return self.wait(details, ids, &arguments, watcher).await;
            }
            Action::Status => {
                details.session = Some(omp.call(params::Get { id: id()? }).await?.session);
                String::new()
            }
            Action::List => {
                details.sessions = Some(omp.call(params::List::default()).await?.sessions);
                return Ok(Reply::new(
                    &rows(details.sessions.iter().flatten().map(|session| reply::headline(session)), "No sessions."),
                    details,
                ));
            }
            Action::Send => {
                let mode = arguments.mode.map(|mode| match mode {
                    Mode::Steer => SendMode::Steer,
                    Mode::FollowUp => SendMode::FollowUp,
                    Mode::Redirect => SendMode::Redirect,
                });
                let message = required(arguments.message.clone(), "message")?;
                let delivery =
                    omp.call(params::SendMessage { id: id()?, message, mode, idempotency_key: None }).await?.delivery;
                (details.delivery, details.session) = (Some(delivery), self.snapshot(id()?).await);
                format!("Delivered as {delivery}.")
            }
            Action::Cancel => {
                omp.call(params::Cancel { id: id()? }).await?;
                details.session = self.snapshot(id()?).await;
                let stays_open = details.session.as_ref().is_some_and(|session| !session.status.has_ended());
                if stays_open { "Cancelled; the session stays open." } else { "Cancelled." }.to_owned()
            }
            Action::Close => {
                details.session = Some(omp.call(params::Close { id: id()? }).await?.session);
                String::new()
            }
            Action::Configure => {
                let session = omp.call(params::Configure { id: id()?, model, thinking }).await?.session;
                let session = details.session.insert(session);
                format!(
                    "Now on {}, thinking {}.",
                    session.model.as_deref().unwrap_or("no model"),
                    session.thinking.as_deref().unwrap_or("off")
                )
            }
            Action::Models => {
                let Arguments { query, provider, free_only, limit, .. } = arguments;
                let models = omp.call(params::Models { query, provider, free_only, limit }).await?.models;
                rows(details.models.insert(models).iter().map(reply::model), "No model matches.")
            }
            Action::Discover => {
                let stored = omp.call(params::Discover { cwd, limit: None, offset: None }).await?.sessions;
                rows(details.stored.insert(stored).iter().map(reply::stored), "No stored sessions.")
            }
            Action::Subagent => {
                let limit = arguments.limit.and_then(|limit| (usize::from(limit).min(50) as i64).try_into().ok());
                let read = params::ReadSubagent {
                    id: id()?,
                    subagent_id: required(arguments.subagent_id.clone(), "subagent_id")?,
                    limit,
                    before_byte: arguments.before_byte,
                    full: None,
                };
                let page = details.transcript.insert(omp.call(read).await?.transcript);
                let earlier =
                    (page.from_byte > 0).then(|| format!("Earlier messages: ask with before_byte {}.", page.from_byte));
                let messages =
                    page.messages.iter().map(|message| format!("{}: {}", message.role, message.with_calls()));
                rows(earlier.into_iter().chain(messages), "No messages yet.")
            }
            Action::Diff => reply::changes(
                details.changes.insert(omp.call(params::Diff { id: id()?, stat: arguments.stat }).await?),
            ),
        };
        Ok(Reply::new(&lines([text, details.describe()]), details))
    }

    /// After a change that has been made, which a failure here must not hide.
    async fn snapshot(&self, id: SessionRef) -> Option<Arc<Snapshot>> {
        self.omp.call(params::Get { id }).await.ok().map(|report| report.session)
    }

    async fn maybe_wait(&self, details: Details, arguments: &Arguments, watcher: Watcher<'_>) -> Result<Reply> {
        let ids: Vec<_> = details.all_sessions().map(|session| session.id.clone().into()).collect();
        if arguments.wait != Some(true) || ids.is_empty() {
            return Ok(Reply::new(&details.describe(), details));
        }
        // The sessions have started, and the model must get their ids even if the wait fails.
        let waited = self.wait(details.clone(), ids, arguments, watcher).await;
        Ok(waited.unwrap_or_else(|error| {
            Reply::new(&lines([details.describe(), format!("The wait failed: {error}")]), details)
        }))
    }

    async fn wait(
        &self,
        details: Details,
        ids: Vec<SessionRef>,
        arguments: &Arguments,
        mut watcher: Watcher<'_>,
    ) -> Result<Reply> {
        let timeout_ms = 1000 * arguments.timeout_seconds.map_or(600, usize::from) as u64;
        let wait = |timeout_ms| {
            self.omp.call(params::Wait { ids: ids.clone(), mode: arguments.wait_for, timeout_ms: Some(timeout_ms) })
        };
        let reply = |waited: Waited, reason| {
            let details = details.clone().after_wait(waited, reason);
            Reply::new(&details.describe(), details)
        };
        let (mut waiting, mut told) = (std::pin::pin!(wait(timeout_ms)), Vec::new());
        let last = loop {
            tokio::select! {
                waited = &mut waiting => {
                    let waited = waited?;
                    let reason = if waited.reason == WaitEnd::Settled { "settled" } else { "timeout" };
                    break reply(waited, Some(reason));
                }
                () = &mut watcher.abort => break reply(wait(0).await?, Some("aborted")),
                () = tokio::time::sleep(PROGRESS_INTERVAL) => {
                    let now = wait(0).await?;
                    if now.sessions != told {
                        told.clone_from(&now.sessions);
                        (watcher.on_progress)(&reply(now, None));
                    }
                }
            }
        };
        (watcher.on_progress)(&last);
        Ok(last)
    }
}

fn folder(base: &Folder, named: Option<&str>) -> Result<Folder> {
    let path = named.map_or(base.to_string(), |named| std::path::Path::new(&**base).join(named).display().to_string());
    path.try_into().map_err(|rule| Code::InvalidParams.error(format!("cwd {rule}")))
}

fn start(base: &Folder, Task { prompt, cwd, model, thinking, approval_mode, isolate }: Task) -> Result<params::Start> {
    Ok(params::Start {
        model,
        thinking,
        approval_mode,
        isolate,
        ..params::Start::new(folder(base, cwd.as_deref())?, prompt)
    })
}
