//! The tasks actor owns the tasks. It carries out [`lemon_omp_protocol::task`]: it stores each task's stage, and then
//! runs the job that the stage calls for, which is a turn, a check or a batch of the merge queue.
//!
//! Its crash stops the checks that are running. The next one reads the stages from the ledger, and runs their jobs again.

mod actor;
mod assessing;
mod context;
mod landing;
mod record;
mod reopening;
mod schedule;
mod turn;
mod view;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use actor::{TasksActor, TasksMsg};
use lemon_omp_protocol::task::Event;
pub use record::{Brief, ProjectRules, TaskRecord};
pub use reopening::{Reopener, continue_conversation};
use tokio::sync::watch;
pub use turn::end_of;

use super::actor::{Address, Part, until};
use super::admission::Admission;
use super::board::Board;
use super::invocation::LiveSession;
use super::janitor::Janitor;
use super::ledger::Ledger;
use super::lifecycle::Lifecycle;
use super::notifier::Notifier;
use super::settings::Settings;
use crate::api::{ApprovalMode, Code, Error, Remedy, Result, SessionId};
use crate::host::{Config, lock};

pub type Records = BTreeMap<SessionId, Arc<TaskRecord>>;

/// The handle of the tasks actor. Reads skip its mailbox.
#[derive(Clone)]
pub struct Backlog {
    address: Address<TasksMsg>,
    sessions: Board,
    /// The actor alone changes them, after the ledger has. It also changes when a task's session is parked or asks.
    records: watch::Sender<Records>,
    /// The settings and the environment of whoever gave each task its work. They are never stored.
    configs: Arc<Mutex<HashMap<SessionId, Arc<Config>>>>,
    /// The sessions of an earlier supervisor are back on the board.
    may_begin: watch::Sender<bool>,
    /// Whether a work's commit merges into a tip, by those two commits.
    mergeable: Arc<Mutex<view::Mergeable>>,
}

#[derive(Clone)]
pub struct Arguments {
    pub admission: Admission,
    pub board: Board,
    pub janitor: Janitor,
    pub ledger: Ledger,
    pub lifecycle: Lifecycle,
    pub notifier: Notifier,
    pub settings: Settings,
}

/// What a person asks of one task.
#[derive(Clone)]
pub struct Order {
    pub id: SessionId,
    pub event: Event,
    /// Its project's settings as they are now.
    pub project: Option<ProjectRules>,
    /// That of a caller who gives it work.
    pub floor: Option<ApprovalMode>,
    /// Its caller is the task's owner.
    pub is_owners: bool,
}

impl Backlog {
    pub fn new(sessions: Board) -> Self {
        Self {
            sessions,
            address: Address::default(),
            records: watch::Sender::default(),
            configs: Arc::default(),
            may_begin: watch::Sender::default(),
            mergeable: Arc::default(),
        }
    }

    pub fn part(&self, arguments: Arguments) -> Part {
        let address = self.address.clone();
        Part::actor::<TasksActor>("tasks", &self.address, (self.clone(), arguments)).finished_by(move || {
            let address = address.clone();
            async move {
                address.tell(TasksMsg::Drain);
                address.until_gone().await;
            }
        })
    }

    pub fn begin(&self) {
        self.may_begin.send_replace(true);
    }

    /// All or none. Each must follow those that it comes after. One whose id is known already is passed over.
    pub async fn add(&self, config: &Arc<Config>, tasks: Vec<(TaskRecord, Brief)>) -> Result<()> {
        self.address.ask(TasksMsg::Ping).await?;
        let added = self.address.ask_once(|reply| TasksMsg::Add(tasks, config.clone(), reply)).await;
        added.unwrap_or_else(|| Err(cut_short()))
    }

    /// All or none. It is never repeated, since a reply that came twice would be work done twice.
    pub async fn order(&self, config: &Arc<Config>, orders: Vec<Order>) -> Result<()> {
        self.address.ask(TasksMsg::Ping).await?;
        let done = self.address.ask_once(|reply| TasksMsg::Order(orders, config.clone(), reply)).await;
        done.unwrap_or_else(|| Err(cut_short()))
    }

    /// A session that is not the task's own works in its worktree, so the task is checked again after it.
    pub fn note_visitor(&self, task: SessionId, visitor: Arc<LiveSession>) {
        self.address.tell(TasksMsg::Visitor(task, visitor));
    }

    pub fn get(&self, id: &SessionId) -> Option<Arc<TaskRecord>> {
        self.records.borrow().get(id).cloned()
    }

    /// Oldest first, and so each after those that it comes after.
    pub fn filter(&self, is_wanted: impl Fn(&TaskRecord) -> bool) -> Vec<Arc<TaskRecord>> {
        let mut found: Vec<_> = self.records.borrow().values().filter(|record| is_wanted(record)).cloned().collect();
        found.sort_by_key(|record| record.position);
        found
    }

    /// It also wakes for what changes no record, such as a session that is parked.
    pub fn watch(&self) -> watch::Receiver<Records> {
        self.records.subscribe()
    }

    /// Completes once it can get no further without a person.
    pub async fn until_at_rest(&self, id: &SessionId) {
        let mut changes = self.watch();
        while self.get(id).is_some_and(|record| !self.is_at_rest(&record)) && changes.changed().await.is_ok() {}
    }

    /// Completes once no task has a job that is due.
    pub async fn until_idle(&self) {
        until(self.watch(), |records| !records.values().any(|record| record.has_job())).await;
    }

    pub fn is_idle(&self) -> bool {
        !self.records.borrow().values().any(|record| record.has_job())
    }

    /// Those of the tasks that are not over.
    pub fn configs(&self) -> HashMap<SessionId, Arc<Config>> {
        lock(&self.configs).clone()
    }

    pub fn set_config(&self, id: SessionId, config: Arc<Config>) {
        lock(&self.configs).insert(id, config);
    }
}

fn cut_short() -> Error {
    Code::OutcomeUnknown.error("the request was cut short (outcome unknown)").remedy(Remedy::ReviewTasks)
}
