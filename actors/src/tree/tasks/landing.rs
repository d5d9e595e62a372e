//! The merge queue of one target: choosing a batch, having the janitor try it, and what follows from the result.

use std::sync::Arc;

use lemon_omp_protocol::task::{Fate, MergeQueue};

use super::TaskRecord;
use super::context::Context;
use crate::api::{Code, MergeStyle, Result, SessionId};
use crate::text::Untrusted;
use crate::tree::janitor::{Batch, BatchEntry, Setback, Tried, returned};

/// What is known between two batches. A restart forgets it, which only costs checks.
#[derive(Default)]
pub struct Line {
    pub queue: MergeQueue<SessionId>,
    pub is_busy: bool,
    /// A commit that has passed the project's check, as it runs for this task.
    known_good: Option<(Arc<TaskRecord>, String)>,
}

/// How tasks leave the queue, with the output of a check that says why.
#[derive(Default)]
pub struct Departures {
    pub fates: Vec<(SessionId, Fate)>,
    pub output: Option<Untrusted>,
}

impl Line {
    pub fn known_good(&self, batch: &[Arc<TaskRecord>]) -> Option<String> {
        self.known_good.clone().filter(|(known, _)| are_alike(known, newest(batch))).map(|(_, commit)| commit)
    }

    /// `waiting` is the whole queue.
    pub fn settle(
        &mut self,
        batch: &[Arc<TaskRecord>],
        waiting: &[Arc<TaskRecord>],
        tried: Result<Tried>,
    ) -> Departures {
        self.is_busy = false;
        let Tried { mut fates, setback, known_good } = tried.unwrap_or_else(|error| Tried {
            fates: batch.iter().map(|record| (record.id.clone(), returned(&error))).collect(),
            ..Tried::default()
        });
        self.known_good = batch.last().cloned().zip(known_good);
        let Some((members, setback)) = setback else { return Departures { fates, output: None } };
        let fate = match setback {
            Setback::TargetIsRed(run) => {
                let how = run.failure.unwrap_or_default();
                let target = newest(batch).origin.target_name();
                let cause =
                    Untrusted::from(format!("{target} fails the check by itself ({how}); mend it, and land again"));
                // With another environment or check the target may pass, and this output is not theirs to read.
                let alike = waiting.iter().filter(|task| are_alike(task, newest(batch))).map(|task| &task.id);
                let others = alike.filter(|id| !fates.iter().any(|(settled, _)| settled == *id));
                let others: Vec<_> = others.map(|id| (id.clone(), Fate::Returned(cause.clone()))).collect();
                fates.extend(others);
                return Departures { fates, output: Some(run.output) };
            }
            // Only files that are in the way can be one task's alone.
            Setback::Stopped(error) if error.details.files.is_empty() => returned(&error),
            _ if members.len() > 1 => {
                self.queue.failed_together(members);
                return Departures { fates, output: None };
            }
            Setback::Failed(run) => Fate::Failed(run),
            Setback::Stopped(error) => returned(&error),
        };
        self.queue.found_the_cause();
        fates.extend(members.into_iter().map(|id| (id, fate.clone())));
        Departures { fates, output: None }
    }
}

/// The first tasks, as far as they have one owner and the same settings. A batch runs with its owner's environment.
pub fn alike(mut tasks: Vec<Arc<TaskRecord>>) -> Vec<Arc<TaskRecord>> {
    let count = tasks.chunk_by(|one, next| are_alike(one, next)).next().map_or(0, <[_]>::len);
    tasks.truncate(count);
    tasks
}

fn are_alike(one: &TaskRecord, other: &TaskRecord) -> bool {
    one.owner == other.owner && one.project == other.project
}

/// It stands for the batch, which is never empty.
pub fn newest(batch: &[Arc<TaskRecord>]) -> &TaskRecord {
    &batch[batch.len() - 1]
}

pub async fn try_batch(context: &Context, records: &[Arc<TaskRecord>], known_good: Option<String>) -> Result<Tried> {
    let mut entries = Vec::new();
    for record in records {
        match entry_of(context, record).await {
            Ok(entry) => entries.push(entry),
            Err(error) => {
                return Ok(Tried { fates: vec![(record.id.clone(), returned(&error))], known_good, setback: None });
            }
        }
    }
    let project = &newest(records).project;
    let batch = Batch {
        entries,
        setup: project.setup.clone(),
        style: project.merge.unwrap_or(MergeStyle::Squash),
        projects_check: project.check.clone(),
        known_good,
    };
    context.arguments.janitor.land(&context.config_of(newest(records)), &batch).await
}

async fn entry_of(context: &Context, record: &TaskRecord) -> Result<BatchEntry> {
    let removed = || Code::NoWorktree.error("its worktree has been removed");
    let earlier = context.backlog.unlanded_before(record);
    Ok(BatchEntry {
        record: context.worktree_of(record).await?.ok_or_else(removed)?,
        message: record.commit_message(&context.brief(&record.id).await?),
        tree: record.progress.work().map(|work| work.tree.clone()).unwrap_or_default(),
        own_check: record.own_check.clone(),
        awaits: earlier.iter().map(|earlier| (earlier.id.clone(), earlier.label().to_owned())).collect(),
    })
}

#[cfg(test)]
mod tests;
