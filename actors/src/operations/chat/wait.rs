//! Waiting for sessions, with word of their progress.

use std::pin::Pin;
use std::time::Duration;

use super::arguments::Arguments;
use super::reply::lines;
use super::{Details, Reply, Tool};
use crate::api::results::{WaitEnd, Waited};
use crate::api::{Call, Result, SessionRef, params};

pub const PROGRESS_INTERVAL: Duration = Duration::from_millis(300);

/// Who shows a worker's question to the person.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QuestionsPutBy {
    /// A wait ends as soon as there is one.
    Model,
    /// A wait goes on until the session is parked on it.
    Host,
}

/// The caller's side of a wait.
pub struct Watcher<'a> {
    pub questions_put_by: QuestionsPutBy,
    pub on_progress: &'a mut (dyn FnMut(&Reply) + Send),
    pub abort: Pin<&'a mut (dyn Future<Output = ()> + Send)>,
}

impl<C: Call> Tool<C> {
    pub(super) async fn maybe_wait(
        &self,
        details: Details,
        arguments: &Arguments,
        watcher: Watcher<'_>,
    ) -> Result<Reply> {
        let sessions = details.all_sessions().map(|session| &session.id);
        let ids: Vec<_> =
            sessions.chain(details.tasks.iter().map(|task| &task.id)).map(|id| id.clone().into()).collect();
        if arguments.wait != Some(true) || ids.is_empty() {
            return Ok(Reply::new(&details.describe(), details));
        }
        // The sessions have started, and the model must get their ids even if the wait fails.
        let sessions = details.sessions.clone().or((!details.tasks.is_empty()).then(Vec::new));
        let waited =
            self.wait(Details { sessions, tasks: Vec::new(), ..details.clone() }, ids, arguments, watcher).await;
        Ok(waited.unwrap_or_else(|error| {
            Reply::new(&lines([details.describe(), format!("The wait failed: {error}")]), details)
        }))
    }

    pub(super) async fn wait(
        &self,
        details: Details,
        ids: Vec<SessionRef>,
        arguments: &Arguments,
        mut watcher: Watcher<'_>,
    ) -> Result<Reply> {
        let timeout_ms = arguments.timeout_ms();
        let wait = |timeout_ms| {
            self.omp.call(params::Wait { ids: ids.clone(), mode: arguments.wait_for, timeout_ms: Some(timeout_ms) })
        };
        let reply = |waited: Waited, reason| {
            let details = details.clone().after_wait(waited, reason);
            Reply::new(&details.describe(), details)
        };
        let mut waiting = std::pin::pin!(wait(timeout_ms));
        let mut told = Vec::new();
        let last = loop {
            tokio::select! {
                waited = &mut waiting => {
                    let waited = waited?;
                    let reason = waited.reason.as_str();
                    break reply(waited, Some(reason));
                }
                () = &mut watcher.abort => break reply(wait(0).await?, Some("aborted")),
                () = tokio::time::sleep(PROGRESS_INTERVAL) => {
                    let now = wait(0).await?;
                    let is_asking = now.sessions.iter().any(|session| session.question.is_some());
                    if is_asking && watcher.questions_put_by == QuestionsPutBy::Model {
                        break reply(now, Some(WaitEnd::Asking.as_str()));
                    }
                    if now.sessions != told {
                        told.clone_from(&now.sessions);
                        (watcher.on_progress)(&reply(now, None));
                    }
                }
            }
        };
        // A task's turn may have completed, and its check failed.
        let details = Details { tasks: self.tasks_among(&ids).await, ..last.details };
        let last = Reply::new(&details.describe(), details);
        (watcher.on_progress)(&last);
        Ok(last)
    }
}
