//! Which jobs are running, and starting those that the tasks' stages call for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lemon_omp_protocol::task::{Event, Fate, Leftover, Stage, TurnEnd};
use ractor::ActorRef;
use tokio::task::AbortHandle;

use super::actor::{Change, TasksMsg};
use super::context::Context;
use super::landing::{self, Departures, Line};
use super::{TaskRecord, assessing, turn};
use crate::api::{Result, SessionId, counted};
use crate::host::git::refusal;
use crate::tree::actor::Tasks;
use crate::tree::janitor::Tried;

const MEASURED_AT_ONCE: usize = 4;

/// As [`Origin::destination`](crate::host::git::Origin::destination) gives it.
pub type Destination = (String, String);

/// Names one run of a job.
pub struct Ticket {
    task: SessionId,
    number: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Start,
    Follow,
    /// Freezing the work, where no check is to run.
    Measure,
    Check,
    ClearAway,
}

struct Job {
    kind: Kind,
    number: u64,
    handle: AbortHandle,
    /// Its task has moved on, so its result counts for nothing.
    is_outdated: bool,
}

pub struct Schedule {
    myself: ActorRef<TasksMsg>,
    context: Context,
    tasks: Tasks,
    jobs: HashMap<SessionId, Job>,
    issued: u64,
    lines: BTreeMap<Destination, Line>,
}

impl Schedule {
    pub fn new(myself: ActorRef<TasksMsg>, context: Context) -> Self {
        let tasks = Tasks::new(myself.get_cell());
        Self { myself, context, tasks, jobs: HashMap::new(), issued: 0, lines: BTreeMap::new() }
    }

    pub fn pipe(&mut self, work: impl Future<Output = TasksMsg> + Send + 'static) {
        self.tasks.pipe(&self.myself, work);
    }

    /// Returns whether its result counts.
    pub fn finish(&mut self, ticket: &Ticket) -> bool {
        if self.jobs.get(&ticket.task).is_none_or(|job| job.number != ticket.number) {
            return false;
        }
        self.jobs.remove(&ticket.task).is_some_and(|job| !job.is_outdated)
    }

    /// A start runs to its end, since only then is it known whether there is a session to close. So does the wait for a
    /// session, which still has its cost to tell.
    pub fn cancel(&mut self, task: &SessionId) {
        match self.jobs.get_mut(task) {
            Some(job) if matches!(job.kind, Kind::Start | Kind::Follow) => job.is_outdated = true,
            Some(job) => {
                job.handle.abort();
                self.jobs.remove(task);
            }
            None => {}
        }
    }

    pub fn cancel_check(&mut self, task: &SessionId) {
        if self.jobs.get(task).is_some_and(|job| matches!(job.kind, Kind::Measure | Kind::Check)) {
            self.cancel(task);
        }
    }

    pub fn is_at_the_janitor(&self) -> bool {
        self.jobs.values().any(|job| !matches!(job.kind, Kind::Start | Kind::Follow))
            || self.lines.values().any(|line| line.is_busy)
    }

    fn count(&self, kind: Kind) -> usize {
        self.jobs.values().filter(|job| job.kind == kind).count()
    }

    pub fn unblocked(&self) -> Vec<Change> {
        let backlog = &self.context.backlog;
        let mut waiting = backlog.filter(|record| matches!(record.stage(), Stage::Waiting(_)));
        // The quick test first, or a long chain would be walked for each of its tasks.
        let has_delivered = |id: &SessionId| backlog.get(id).is_none_or(|earlier| earlier.progress.has_delivered());
        waiting.retain(|record| record.after.iter().all(has_delivered));
        waiting.retain(|record| backlog.unlanded_before(record).iter().all(|earlier| earlier.progress.has_delivered()));
        waiting.iter().map(|record| Change::new(&record.id, Event::Unblocked)).collect()
    }

    /// Returns what to say of the tasks in the batches that it has begun.
    pub fn start_due_jobs(&mut self) -> Vec<Change> {
        // One start at a time, so that the queue has the tasks in their order.
        let mut starts = usize::from(self.count(Kind::Start) == 0);
        let mut checks = self.context.arguments.settings.limits().max_sessions.saturating_sub(self.count(Kind::Check));
        let mut measures = MEASURED_AT_ONCE.saturating_sub(self.count(Kind::Measure));
        let mut removals = usize::from(self.count(Kind::ClearAway) == 0);
        let mut follows = usize::MAX;
        for record in self.context.backlog.filter(|record| record.has_job() && !self.jobs.contains_key(&record.id)) {
            let (kind, room) = match record.stage() {
                Stage::Starting(_) => (Kind::Start, &mut starts),
                Stage::Running => (Kind::Follow, &mut follows),
                Stage::Checking { turn_failure } if turn_failure.is_some() || record.check().is_none() => {
                    (Kind::Measure, &mut measures)
                }
                Stage::Checking { .. } => (Kind::Check, &mut checks),
                Stage::Landed { worktree: Leftover::Unexamined, .. } => (Kind::ClearAway, &mut removals),
                _ => continue,
            };
            if *room > 0 {
                *room -= 1;
                self.start(kind, record);
            }
        }
        self.start_batches()
    }

    fn start(&mut self, kind: Kind, record: Arc<TaskRecord>) {
        self.issued += 1;
        let task = record.id.clone();
        let ticket = Ticket { task: task.clone(), number: self.issued };
        let job = run(self.context.clone(), record);
        let handle = self.tasks.pipe(&self.myself, async move { TasksMsg::Done(ticket, job.await) });
        self.jobs.insert(task, Job { kind, number: self.issued, handle, is_outdated: false });
    }

    /// For each target, the oldest first.
    fn merge_queues(&self) -> BTreeMap<Destination, Vec<SessionId>> {
        let mut landing = self.context.backlog.filter(|record| record.progress.is_landing());
        landing.sort_by_key(|record| match record.stage() {
            Stage::Landing { since } => *since,
            _ => 0,
        });
        let mut queues = BTreeMap::<_, Vec<_>>::new();
        for record in landing {
            queues.entry(record.origin.destination()).or_default().push(record.id.clone());
        }
        queues
    }

    fn start_batches(&mut self) -> Vec<Change> {
        let mut notes = Vec::new();
        for (destination, waiting) in self.merge_queues() {
            let line = self.lines.entry(destination.clone()).or_default();
            if line.is_busy {
                continue;
            }
            line.is_busy = true;
            let chosen = line.queue.next_batch(&waiting);
            let batch = landing::alike(chosen.iter().filter_map(|id| self.context.backlog.get(id)).collect());
            let ids: Vec<_> = batch.iter().map(|record| record.id.clone()).collect();
            let known_good = line.known_good(&batch);
            let at_work = format!("merging and checking a batch of {}", counted(ids.len() as u64, "task"));
            for id in &waiting {
                let note = if ids.contains(id) { &at_work } else { "waiting in the merge queue" };
                notes.push(Change::new(id, Event::Landing(note.to_owned().into())));
            }
            let context = self.context.clone();
            self.pipe(async move {
                let tried = landing::try_batch(&context, &batch, known_good).await;
                TasksMsg::BatchDone(destination, batch, tried)
            });
        }
        notes
    }

    pub fn finish_batch(
        &mut self,
        destination: &Destination,
        batch: &[Arc<TaskRecord>],
        tried: Result<Tried>,
    ) -> Vec<Change> {
        let waiting = self.merge_queues().remove(destination).unwrap_or_default();
        let waiting: Vec<_> = waiting.iter().filter_map(|id| self.context.backlog.get(id)).collect();
        let line = self.lines.entry(destination.clone()).or_default();
        let Departures { mut fates, output } = line.settle(batch, &waiting, tried);
        // A shutdown ends checks and hooks. The next supervisor tries those tasks again.
        if self.context.arguments.lifecycle.is_stopping() {
            fates.retain(|(_, fate)| matches!(fate, Fate::Landed { .. }));
        }
        let to_change = |(id, fate)| {
            let change = Change::new(&id, Event::LeftQueue(fate));
            Change { check_output: change.check_output.or(output.clone()), ..change }
        };
        fates.into_iter().map(to_change).collect()
    }
}

/// The job of the task's stage. `None` if a shutdown has cut it short, so that the next supervisor runs it again.
fn run(context: Context, record: Arc<TaskRecord>) -> BoxFuture<'static, Option<Change>> {
    async move {
        let lifecycle = &context.arguments.lifecycle;
        let event = match record.stage() {
            Stage::Starting(turn) => match turn::start(&context, &record, turn).await {
                Ok(event) => event,
                Err(_) if lifecycle.is_draining() => return None,
                Err(error) => Event::NotStarted(refusal::cause(&error)),
            },
            Stage::Running => match turn::follow(&context, &record.id).await {
                Ok(session) => {
                    let end = TurnEnd { had_no_answer: session.usage == record.usage, ..turn::end_of(&session) };
                    let change = Change::new(&record.id, Event::TurnEnded(end));
                    return Some(Change { ended: Some(session), ..change });
                }
                Err(error) => Event::TurnEnded(TurnEnd { failure: Some(error.message), ..TurnEnd::default() }),
            },
            Stage::Checking { turn_failure } => {
                match assessing::assess(&context, &record, turn_failure.is_some()).await {
                    Ok(assessment) => Event::Assessed(assessment),
                    Err(_) if lifecycle.is_stopping() => return None,
                    Err(error) => Event::NotAssessed(refusal::cause(&error)),
                }
            }
            Stage::Landed { .. } => Event::Examined(assessing::clear_away(&context, &record).await),
            _ => return None,
        };
        Some(Change::new(&record.id, event))
    }
    .boxed()
}
