//! The tasks actor's messages, and storing each change before anything follows from it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::task::{Event, Fate, Finding, Stage};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::context::Context;
use super::schedule::{Destination, Schedule, Ticket};
use super::{Arguments, Backlog, Brief, Order, TaskRecord, end_of};
use crate::api::{Code, Error, ExitReason, Remedy, Result, SessionId, Snapshot};
use crate::host::{Config, clock, lock, measures};
use crate::text::Untrusted;
use crate::tree::actor::{answer, until};
use crate::tree::invocation::LiveSession;
use crate::tree::janitor::Tried;
use crate::tree::ledger::TaskRow;
use crate::tree::notifier::Notification;

/// Before what the ledger could not take is offered again.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub enum TasksMsg {
    /// From callers. Answered once the ledger has it.
    Add(Vec<(TaskRecord, Brief)>, Arc<Config>, RpcReplyPort<Result<()>>),
    Order(Vec<Order>, Arc<Config>, RpcReplyPort<Result<()>>),
    Ping(RpcReplyPort<Result<()>>),
    Visitor(SessionId, Arc<LiveSession>),
    /// From its own tasks.
    Begin,
    Done(Ticket, Option<Change>),
    BatchDone(Destination, Vec<Arc<TaskRecord>>, Result<Tried>),
    Changes(Vec<Change>),
    /// From the root: stop once the checks that are under way have ended.
    Drain,
}

/// One event for one task, with what else is to be stored.
#[derive(Clone)]
pub struct Change {
    pub id: SessionId,
    pub event: Event,
    /// The session whose end this is.
    pub ended: Option<Arc<Snapshot>>,
    pub check_output: Option<Untrusted>,
}

impl Change {
    pub fn new(id: &SessionId, event: Event) -> Self {
        let run = match &event {
            Event::Assessed(assessment) if let Finding::Checked(run) = &assessment.finding => Some(run),
            Event::LeftQueue(Fate::Failed(run)) => Some(run),
            _ => None,
        };
        Self { id: id.clone(), check_output: run.map(|run| run.output.clone()), event, ended: None }
    }
}

type Row = TaskRow<TaskRecord, Brief>;

#[derive(Default)]
pub struct TasksActor;

pub struct State {
    context: Context,
    schedule: Schedule,
    has_begun: bool,
    is_draining: bool,
    /// Results of jobs that the ledger could not take yet. No job starts meanwhile.
    unsaved: Vec<Change>,
}

impl Actor for TasksActor {
    type Msg = TasksMsg;
    type State = State;
    type Arguments = (Backlog, Arguments);

    async fn pre_start(
        &self,
        myself: ActorRef<TasksMsg>,
        (backlog, arguments): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        match arguments.ledger.run(|store| store.tasks::<TaskRecord>()).await {
            Ok(records) => {
                backlog
                    .records
                    .send_replace(records.into_iter().map(|record| (record.id.clone(), Arc::new(record))).collect());
            }
            // A damaged ledger refuses all new work, and the supervisor stays up to say so.
            Err(error) => tracing::warn!(%error, "cannot read the tasks"),
        }
        let may_begin = backlog.may_begin.subscribe();
        let context = Context { backlog, arguments };
        let mut schedule = Schedule::new(myself, context.clone());
        schedule.pipe(async move {
            until(may_begin, |may| *may).await;
            TasksMsg::Begin
        });
        Ok(State { context, schedule, has_begun: false, is_draining: false, unsaved: Vec::new() })
    }

    async fn handle(
        &self,
        myself: ActorRef<TasksMsg>,
        message: TasksMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            TasksMsg::Add(tasks, config, caller) => answer(caller, state.add(tasks, &config).await),
            TasksMsg::Order(orders, config, caller) => answer(caller, state.obey(orders, &config).await),
            TasksMsg::Ping(caller) => {
                answer(caller, Ok(()));
                return Ok(());
            }
            TasksMsg::Visitor(id, visitor) => state.schedule.pipe(async move {
                let session = visitor.until_ended().await;
                let touched = Change::new(&id, Event::Touched(end_of(&session)));
                let has_worked = session.last_turn.is_some();
                TasksMsg::Changes(Vec::from_iter(has_worked.then_some(Change { ended: Some(session), ..touched })))
            }),
            TasksMsg::Begin => state.has_begun = true,
            TasksMsg::Done(ticket, change) => state.finish_job(ticket, change).await,
            TasksMsg::BatchDone(destination, batch, tried) => {
                let changes = state.schedule.finish_batch(&destination, &batch, tried);
                state.note(changes).await;
            }
            TasksMsg::Changes(changes) => state.note(changes).await,
            TasksMsg::Drain => state.is_draining = true,
        }
        if state.has_begun && state.unsaved.is_empty() && !state.context.arguments.lifecycle.is_draining() {
            let unblocked = state.schedule.unblocked();
            state.note(unblocked).await;
            let batches = state.schedule.start_due_jobs();
            state.note(batches).await;
        }
        if state.is_draining && !state.schedule.is_at_the_janitor() {
            myself.stop(None);
        }
        Ok(())
    }
}

impl State {
    async fn add(&mut self, mut tasks: Vec<(TaskRecord, Brief)>, config: &Arc<Config>) -> Result<()> {
        let backlog = self.context.backlog.clone();
        tasks.retain(|(record, _)| backlog.get(&record.id).is_none());
        self.require_free_names(tasks.iter().map(|(record, _)| record))?;
        let last = backlog.records.borrow().values().map(|record| record.position).max().unwrap_or(0);
        let mut rows = Vec::new();
        for (position, (record, brief)) in (last + 1..).zip(tasks) {
            rows.push(Row { brief: Some(brief), ..row_of(TaskRecord { position, ..record }) });
        }
        for record in self.store(rows).await?.iter().filter(|record| !record.is_over()) {
            backlog.set_config(record.id.clone(), config.clone());
        }
        Ok(())
    }

    fn require_free_names<'a>(&self, newcomers: impl Iterator<Item = &'a TaskRecord>) -> Result<()> {
        let key = |record: &TaskRecord| Some((record.owner.key().cloned(), record.name.clone()?));
        let unfinished = self.context.backlog.filter(|record| !record.is_over());
        let taken: HashMap<_, _> = unfinished.iter().filter_map(|record| Some((key(record)?, &record.id))).collect();
        for record in newcomers {
            if let Some(holder) = key(record).and_then(|key| taken.get(&key)).filter(|holder| ***holder != record.id) {
                let message = format!("the unfinished task {holder} is named {} already", record.label());
                return Err(Code::NameTaken
                    .error(message)
                    .field("name")
                    .hint("close that one, or choose another name"));
            }
        }
        Ok(())
    }

    async fn obey(&mut self, orders: Vec<Order>, config: &Arc<Config>) -> Result<()> {
        let backlog = self.context.backlog.clone();
        let mut rows = Vec::new();
        for Order { id, event, project, floor, .. } in &orders {
            let before = backlog.get(id).ok_or_else(|| Error::no_session(id).remedy(Remedy::ReviewTasks))?;
            let mut record = changed(&before, &Change::new(id, event.clone()))?;
            record.project = project.clone().unwrap_or(record.project);
            record.floor = record.floor.max(*floor);
            rows.push(row_of(record));
        }
        self.require_free_names(rows.iter().filter(|row| !row.is_over).map(|row| &*row.record))?;
        self.store(rows).await?;
        // Another owner's worker must not get this caller's keys.
        for Order { id, event, .. } in orders.into_iter().filter(|order| order.is_owners) {
            match event {
                Event::Reply(_) | Event::Retry => backlog.set_config(id, config.clone()),
                // Its repairs still need the keys of whoever gave it its work.
                Event::Land(_) => {
                    lock(&backlog.configs).entry(id).or_insert_with(|| config.clone());
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn finish_job(&mut self, ticket: Ticket, change: Option<Change>) {
        let is_current = self.schedule.finish(&ticket);
        match change {
            Some(change) if is_current || change.ended.is_some() => self.note(vec![change]).await,
            // The task was dropped while its session was on the way to the queue.
            Some(Change { id, event: Event::Started, .. }) => {
                if let Some(session) = self.context.arguments.board.get(&id) {
                    session.end(ExitReason::Closed);
                }
            }
            Some(_) | None => {}
        }
    }

    /// For what has happened, and so cannot be refused.
    async fn note(&mut self, changes: Vec<Change>) {
        let is_waiting = !self.unsaved.is_empty() && !changes.is_empty();
        self.unsaved.extend(changes);
        if is_waiting || self.unsaved.is_empty() {
            return;
        }
        let mut rows = BTreeMap::<SessionId, Row>::new();
        for change in &self.unsaved {
            let earlier = rows.remove(&change.id);
            let before =
                earlier.as_ref().map(|row| row.record.clone()).or_else(|| self.context.backlog.get(&change.id));
            let Some(record) = before.and_then(|before| changed(&before, change).ok()) else { continue };
            let check_output = change.check_output.clone().or(earlier.and_then(|row| row.check_output));
            rows.insert(change.id.clone(), Row { check_output, ..row_of(record) });
        }
        if self.store(rows.into_values().collect()).await.is_err() {
            return self.schedule.pipe(async {
                tokio::time::sleep(RETRY_PAUSE).await;
                TasksMsg::Changes(Vec::new())
            });
        }
        for change in self.unsaved.drain(..) {
            match change.event {
                Event::Touched(_) => self.schedule.cancel_check(&change.id),
                Event::LeftQueue(fate) => metrics::counter!(measures::LANDINGS, "outcome" => fate.word()).increment(1),
                _ => {}
            }
        }
    }

    /// Writes them, and only then shows them.
    async fn store(&mut self, rows: Vec<Row>) -> Result<Vec<Arc<TaskRecord>>> {
        let records: Vec<_> = rows.iter().map(|row| row.record.clone()).collect();
        self.context.arguments.ledger.run(move |store| store.save_tasks(&rows)).await?;
        let mut moved = Vec::new();
        self.context.backlog.records.send_modify(|known| {
            for record in &records {
                let before = known.insert(record.id.clone(), record.clone());
                if before.is_some_and(|before| before.stage() != record.stage()) {
                    moved.push(record.clone());
                }
            }
        });
        for record in moved {
            self.schedule.cancel(&record.id);
            self.announce(&record);
        }
        Ok(records)
    }

    fn announce(&self, record: &TaskRecord) {
        let backlog = &self.context.backlog;
        let task = backlog.describe(record);
        // Not its reason, which may quote a worker.
        tracing::info!(task = %task.id, state = task.state.as_str(), check = task.check.as_str(), "a task moved on");
        if !record.has_job() && !matches!(record.stage(), Stage::Waiting(_) | Stage::Dropped) {
            let notification = Notification::TaskSettled { task: Box::new(task) };
            self.context.arguments.notifier.notify(&self.context.config_of(record), notification);
        }
        if record.is_over() {
            lock(&backlog.configs).remove(&record.id);
            if let Some(work) = record.progress.work() {
                lock(&backlog.mergeable).remove(&work.commit);
            }
        }
    }
}

fn changed(before: &TaskRecord, change: &Change) -> Result<TaskRecord> {
    let progress = before.progress.after(change.event.clone(), before.label())?;
    let mut record = TaskRecord { updated_at: clock::unix_ms(), ..before.clone() };
    if let Some(session) = &change.ended {
        record.take_in(session);
    }
    if matches!(before.stage(), Stage::Starting(turn) if turn.begins) {
        record.began_at = record.updated_at;
    }
    if progress.work().map(|work| &work.tree) != before.progress.work().map(|work| &work.tree) {
        record.changed_at = record.updated_at;
    }
    record.progress = progress;
    if let Stage::Waiting(turn) | Stage::Starting(turn) = record.progress.stage()
        && !matches!(before.stage(), Stage::Waiting(_) | Stage::Starting(_))
    {
        // The answer of a turn that failed says nothing of the work that lands.
        record.account = record.account.filter(|_| !turn.begins && *before.stage() != Stage::Failed);
        record.turn += 1;
    }
    Ok(record)
}

fn row_of(record: TaskRecord) -> Row {
    Row { id: record.id.clone(), is_over: record.is_over(), record: Arc::new(record), brief: None, check_output: None }
}
