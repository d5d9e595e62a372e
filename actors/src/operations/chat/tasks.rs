//! The actions on tasks.

use std::time::Duration;

use super::actions::start_params;
use super::arguments::Arguments;
use super::wait::Watcher;
use super::{Details, Reply, Tool};
use crate::api::params::{AddTasks, Land, NewTask, Retry, Review, WatchTasks};
use crate::api::{Call, Code, Folder, Result, SessionRef, Task, TaskState};

impl<C: Call> Tool<C> {
    pub(super) async fn add(&self, given: Arguments, details: &mut Details) -> Result<()> {
        let cwd = self.cwd_of(&given)?;
        let written = match (&given.tasks, given.prompt.is_some() || given.name.is_some()) {
            (None, _) => vec![given.only_task()?],
            (Some(_), false) => given.listed_tasks()?,
            (Some(_), true) => return Err(Code::InvalidParams.error("with tasks, each has its own prompt and name")),
        };
        let mut tasks = Vec::new();
        for mut task in written {
            let (name, after) = (task.name.take(), task.after.take());
            tasks.push(NewTask { name, after, ..start_params(&cwd, task)?.into() });
        }
        details.tasks = self.omp.call(AddTasks { tasks, idempotency_key: None }).await?.tasks;
        Ok(())
    }

    pub(super) async fn review(&self, given: Arguments, details: &mut Details) -> Result<String> {
        details.tasks = self.omp.call(Review { all: given.all, cwd: Some(self.cwd_of(&given)?) }).await?.tasks;
        Ok(if details.tasks.is_empty() { "No tasks to review." } else { "" }.to_owned())
    }

    pub(super) async fn retry(&self, given: Arguments, details: &mut Details) -> Result<()> {
        let (ids, cwd) = self.chosen(&given, given.failed)?;
        details.tasks = self.omp.call(Retry { ids, failed: given.failed, only_check: None, cwd }).await?.tasks;
        Ok(())
    }

    /// It waits until each has left the merge queue. The queue goes on whatever ends that wait.
    pub(super) async fn land(&self, given: Arguments, mut details: Details, watcher: Watcher<'_>) -> Result<Reply> {
        let (ids, cwd) = self.chosen(&given, given.ready)?;
        details.tasks = self.omp.call(Land { ids, ready: given.ready, cwd, work: None }).await?.tasks;
        if details.tasks.is_empty() {
            return Ok(Reply::new("No task is ready.", details));
        }
        let Watcher { on_progress, abort, .. } = watcher;
        let timeout = Duration::from_millis(given.timeout_ms());
        let reason = tokio::select! {
            followed = self.follow_landing(&mut details, on_progress) => match followed {
                Ok(()) => "settled",
                Err(_) => "interrupted",
            },
            () = tokio::time::sleep(timeout) => "timeout",
            () = abort => "aborted",
        };
        details.reason = Some(reason);
        let last = Reply::new(&details.describe(), details);
        on_progress(&last);
        Ok(last)
    }

    async fn follow_landing(&self, details: &mut Details, on_progress: &mut (dyn FnMut(&Reply) + Send)) -> Result<()> {
        let ids: Vec<SessionRef> = details.tasks.iter().map(|task| task.id.clone().into()).collect();
        let mut seen = None;
        while details.tasks.iter().any(|task| task.state == TaskState::Landing) {
            on_progress(&Reply::new(&details.describe(), details.clone()));
            tokio::time::sleep(super::wait::PROGRESS_INTERVAL).await;
            let watched = self.omp.call(WatchTasks { ids: ids.clone(), seen }).await?;
            watched.require_all_hosts()?;
            seen = Some(watched.seen);
            details.tasks = watched.tasks;
        }
        Ok(())
    }

    /// The tasks that are named, or with `is_all` the repository whose tasks are meant.
    fn chosen(&self, given: &Arguments, is_all: Option<bool>) -> Result<(Option<Vec<SessionRef>>, Option<Folder>)> {
        let ids = given.ids.clone().or(given.id.clone().map(|id| vec![id]));
        let cwd = if is_all == Some(true) { Some(self.cwd_of(given)?) } else { None };
        Ok((ids, cwd))
    }

    /// Those of these sessions that are tasks. A wait that has ended stands even if this fails.
    pub(super) async fn tasks_among(&self, ids: &[SessionRef]) -> Vec<Task> {
        let watched = self.omp.call(WatchTasks { ids: ids.to_vec(), seen: None }).await;
        watched.map(|watched| watched.tasks).unwrap_or_default()
    }
}
