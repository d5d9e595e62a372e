//! Looking at tasks.

use std::sync::Arc;

use super::Caller;
use super::places::WorkingFolder;
use crate::api::params::{GetTask, Review, WatchTasks};
use crate::api::results::{TaskList, TaskReport, WatchedTasks};
use crate::api::{Class, Code, Folder, Result, Task};
use crate::host::git::Repository;
use crate::host::ids;
use crate::text::Untrusted;
use crate::tree::tasks::{Brief, TaskRecord};

const MAX_WATCHED: usize = 10_000;

impl Caller {
    /// With a folder, only those of its repository.
    pub(super) async fn tasks_in(
        &self,
        folder: Option<&Folder>,
        is_wanted: impl Fn(&TaskRecord) -> bool,
    ) -> Result<Vec<Arc<TaskRecord>>> {
        let Some(folder) = folder else { return Ok(self.within_bounds(self.visible_tasks(is_wanted)).await) };
        let folder = WorkingFolder::resolve(self, folder).await?;
        let repository = Repository::containing(&self.config, &folder.path).await?;
        Ok(self.visible_tasks(|record| record.origin.repository == repository && is_wanted(record)))
    }

    async fn within_bounds(&self, records: Vec<Arc<TaskRecord>>) -> Vec<Arc<TaskRecord>> {
        let mut within = Vec::new();
        for record in records {
            if self.require_folder(&record.origin.checkout).await.is_ok() {
                within.push(record);
            }
        }
        within
    }
}

/// `omp.tasks.review`
pub async fn review(caller: &Caller, params: Review) -> Result<TaskList> {
    caller.adopt_kept_worktrees().await?;
    let records = caller.tasks_in(params.cwd.as_ref(), |record| params.all == Some(true) || !record.is_over()).await?;
    let mut tasks = caller.services.backlog.describe_for_review(&caller.config, &records).await;
    tasks.sort_by_key(Task::rank);
    Ok(tasks.into())
}

/// `omp.tasks.get`
pub async fn get_task(caller: &Caller, params: GetTask) -> Result<TaskReport> {
    let services = &caller.services;
    let record = caller.task(&params.id).await?;
    caller.require_folder(&record.origin.checkout).await?;
    let id = record.id.clone();
    let (brief, check_output) =
        services.ledger.run(move |store| Ok((store.brief::<Brief>(&id)?, store.check_output(&id)?))).await?;
    let prompt = brief.and_then(|brief| brief.plan.prompt).map(|prompt| Untrusted::new(&prompt));
    let task = services.backlog.describe_for_review(&caller.config, &[record]).await.remove(0);
    let id = task.id.clone();
    let in_worktree = services.ledger.run(move |store| store.sessions_in_worktree(&id)).await?;
    let visitors = in_worktree.into_iter().filter(|session| session.id != task.id && caller.view.sees(&session.owner));
    let sessions = [task.id.clone()].into_iter().chain(visitors.map(|session| session.id)).collect();
    Ok(TaskReport { task, prompt, check_output, sessions })
}

/// `omp.tasks.watch`
pub async fn watch_tasks(caller: &Caller, params: WatchTasks) -> Result<WatchedTasks> {
    if !(1..=MAX_WATCHED).contains(&params.ids.len()) {
        return Err(Class::InvalidParams.error(format!("a watch takes 1 to {MAX_WATCHED} tasks")).field("ids"));
    }
    let backlog = &caller.services.backlog;
    let mut ids = Vec::new();
    for reference in &params.ids {
        // A whole id needs no search of the ledger.
        let known = reference.parse().ok().filter(|id| caller.task_of(id).is_some());
        ids.push(match known {
            Some(id) => id,
            None => caller.find(reference).await?.snapshot().id.clone(),
        });
    }
    let mut changes = backlog.watch();
    loop {
        let records = ids.iter().filter_map(|id| caller.task_of(id));
        let tasks: Vec<_> = records.map(|record| backlog.describe(&record)).collect();
        let states: Vec<_> = tasks.iter().map(|task| (task.state, &task.reason, task.needs_person)).collect();
        let seen = ids::digest(&format!("{states:?}")).parse().map_err(|rule| Code::RequestFailed.error(rule))?;
        if params.seen.as_ref() != Some(&seen) || changes.changed().await.is_err() {
            return Ok(WatchedTasks { tasks, seen, unreachable: Vec::new() });
        }
    }
}

/// `reviewed` are the values of `work` that a person was shown.
pub fn require_reviewed(record: &TaskRecord, reviewed: &[String]) -> Result<()> {
    if record.progress.work().is_none_or(|work| reviewed.contains(&work.tree)) {
        return Ok(());
    }
    let message = format!("the work of task {} has changed since it was reviewed", record.label());
    Err(Code::WorktreeChanged.error(message).hint("read its diff again"))
}
