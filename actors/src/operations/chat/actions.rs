//! Each action, as the operations that it calls. One fills in the details, and returns its own line of text.

use std::path::Path;
use std::sync::Arc;

use super::arguments::{Arguments, Mode, Task, required};
use super::reply::{self, rows};
use super::{Details, TaskFailure, Tool};
use crate::api::{Call, Code, Folder, Result, SendMode, SessionRef, Snapshot, params};

const MAX_SUBAGENT_MESSAGES: usize = 50;

impl<C: Call> Tool<C> {
    pub(super) async fn start(&self, given: Arguments, details: &mut Details) -> Result<()> {
        let cwd = self.cwd_of(&given)?;
        let task = given.only_task()?;
        details.session = Some(self.omp.call(start_params(&cwd, task)?).await?.session);
        Ok(())
    }

    pub(super) async fn resume(&self, given: Arguments, details: &mut Details) -> Result<()> {
        let cwd = self.cwd_of(&given)?;
        let Arguments { omp_session_id, prompt, r#continue, model, thinking, approval_mode, isolate, .. } = given;
        let plain = params::Resume::new(cwd, required(omp_session_id, "omp_session_id")?);
        let resume = params::Resume { prompt, r#continue, model, thinking, approval_mode, isolate, ..plain };
        details.session = Some(self.omp.call(resume).await?.session);
        Ok(())
    }

    pub(super) async fn start_many(&self, given: Arguments, details: &mut Details) -> Result<()> {
        let cwd = self.cwd_of(&given)?;
        let tasks = given.listed_tasks()?.into_iter().map(|task| start_params(&cwd, task)).collect::<Result<_>>()?;
        let mut sessions = Vec::new();
        for result in self.omp.call(params::StartMany { tasks, isolate: given.isolate, queue: None }).await?.results {
            sessions.extend(result.session);
            details.errors.extend(result.error.map(|error| TaskFailure::new(result.index, error)));
        }
        details.sessions = Some(sessions);
        Ok(())
    }

    pub(super) async fn status(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let report = self.omp.call(params::Get { id: given.id()? }).await?;
        details.session = Some(report.session);
        details.tasks.extend(report.task);
        Ok(String::new())
    }

    pub(super) async fn list(&self, details: &mut Details) -> Result<String> {
        let sessions = self.omp.call(params::List::default()).await?.sessions;
        let text = rows(sessions.iter().map(|session| reply::headline(session)), "No sessions.");
        details.sessions = Some(sessions);
        Ok(text)
    }

    pub(super) async fn send(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let mode = given.mode.map(|mode| match mode {
            Mode::Steer => SendMode::Steer,
            Mode::FollowUp => SendMode::FollowUp,
            Mode::Redirect => SendMode::Redirect,
        });
        let message = required(given.message.clone(), "message")?;
        let id = given.id()?;
        let receipt =
            self.omp.call(params::SendToTask { id: id.clone(), message, mode, idempotency_key: None }).await?;
        details.delivery = Some(receipt.delivery);
        details.session = self.snapshot(id).await;
        Ok(format!("Delivered as {}.", receipt.delivery))
    }

    pub(super) async fn answer(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let id = given.id()?;
        let answer = Some(required(given.answer, "answer")?);
        let params =
            params::AnswerQuestion { id: id.clone(), answer, options: None, question_id: given.question_id, by: None };
        let answered = self.omp.call(params).await?;
        details.session = self.snapshot(id).await;
        Ok(format!("Answered: {}", answered.answer))
    }

    pub(super) async fn cancel(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let id = given.id()?;
        self.omp.call(params::Cancel { id: id.clone() }).await?;
        details.session = self.snapshot(id).await;
        let stays_open = details.session.as_ref().is_some_and(|session| !session.status.has_ended());
        Ok(if stays_open { "Cancelled; the session stays open." } else { "Cancelled." }.to_owned())
    }

    pub(super) async fn close(&self, given: Arguments, details: &mut Details) -> Result<String> {
        details.session = Some(self.omp.call(params::Close { id: given.id()? }).await?.session);
        Ok(String::new())
    }

    pub(super) async fn configure(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let configure = params::Configure { id: given.id()?, model: given.model, thinking: given.thinking };
        let session = self.omp.call(configure).await?.session;
        let model = session.model.as_deref().unwrap_or("no model");
        let thinking = session.thinking.as_deref().unwrap_or("off");
        let text = format!("Now on {model}, thinking {thinking}.");
        details.session = Some(session);
        Ok(text)
    }

    pub(super) async fn models(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let Arguments { query, provider, free_only, limit, .. } = given;
        let models = self.omp.call(params::Models { query, provider, free_only, limit }).await?.models;
        let text = rows(models.iter().map(reply::model), "No model matches.");
        details.models = Some(models);
        Ok(text)
    }

    pub(super) async fn discover(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let discover = params::Discover { cwd: self.cwd_of(&given)?, limit: None, offset: None };
        let stored = self.omp.call(discover).await?.sessions;
        let text = rows(stored.iter().map(reply::stored), "No stored sessions.");
        details.stored = Some(stored);
        Ok(text)
    }

    pub(super) async fn subagent(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let limit = given.limit.map(|limit| usize::from(limit).min(MAX_SUBAGENT_MESSAGES));
        let read = params::ReadSubagent {
            id: given.id()?,
            subagent_id: required(given.subagent_id, "subagent_id")?,
            limit: limit.and_then(|limit| (limit as i64).try_into().ok()),
            before_byte: given.before_byte,
            full: None,
        };
        let page = self.omp.call(read).await?.transcript;
        let earlier =
            (page.from_byte > 0).then(|| format!("Earlier messages: ask with before_byte {}.", page.from_byte));
        let messages = page.messages.iter().map(|message| format!("{}: {}", message.role, message.with_calls()));
        let text = rows(earlier.into_iter().chain(messages), "No messages yet.");
        details.transcript = Some(page);
        Ok(text)
    }

    pub(super) async fn diff(&self, given: Arguments, details: &mut Details) -> Result<String> {
        let changes = self.omp.call(params::Diff { id: given.id()?, stat: given.stat }).await?;
        let text = reply::changes(&changes);
        details.changes = Some(changes);
        Ok(text)
    }

    /// After a change that has been made, which a failure here must not hide.
    async fn snapshot(&self, id: SessionRef) -> Option<Arc<Snapshot>> {
        self.omp.call(params::Get { id }).await.ok().map(|report| report.session)
    }

    pub(super) fn cwd_of(&self, given: &Arguments) -> Result<Folder> {
        folder(&self.cwd, given.cwd.as_deref())
    }
}

fn folder(base: &Folder, named: Option<&str>) -> Result<Folder> {
    let path = named.map_or(base.to_string(), |named| Path::new(&**base).join(named).display().to_string());
    path.try_into().map_err(|rule| Code::InvalidParams.error(format!("cwd {rule}")))
}

pub(super) fn start_params(base: &Folder, task: Task) -> Result<params::Start> {
    let Task { prompt, cwd, model, thinking, approval_mode, isolate, name, after } = task;
    if name.is_some() || after.is_some_and(|after| !after.is_empty()) {
        return Err(Code::InvalidParams.error("name and after are only for the action add"));
    }
    let plain = params::Start::new(folder(base, cwd.as_deref())?, prompt);
    Ok(params::Start { model, thinking, approval_mode, isolate, ..plain })
}
