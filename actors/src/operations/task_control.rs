//! What a person does with tasks: reply, retry, land and drop.

use std::sync::Arc;

use lemon_omp_protocol::task::{Event, Stage};

use super::lookup::Found;
use super::once::once;
use super::task_review::require_reviewed;
use super::task_rules::{Projects, rules_of};
use super::{Caller, control};
use crate::api::params::{Land, Retry, SendMessage, SendToTask};
use crate::api::results::{Receipt, TaskList};
use crate::api::{ApprovalMode, Class, Code, Delivery, Error, Folder, Prompt, Result, SessionId, SessionRef, Snapshot};
use crate::host::{clock, folders};
use crate::text::Untrusted;
use crate::tree::tasks::{Brief, Order, Reopener, TaskRecord, continue_conversation};

/// `omp.tasks.send`
pub async fn send_to_task(caller: &Caller, params: SendToTask) -> Result<Receipt> {
    caller.check_prompt(&params.message)?;
    once(caller, params.idempotency_key.clone(), params, deliver).await
}

async fn deliver(caller: Caller, SendToTask { id, message, mode, .. }: SendToTask) -> Result<Receipt> {
    let found = caller.find(&id).await?;
    caller.require_folder_of(&found.snapshot()).await?;
    let id = found.snapshot().id.clone();
    let is_task = caller.task_of(&id).is_some();
    if let Found::Live(live) = &found
        && !live.has_ended()
    {
        let direct = SendMessage { id: id.clone().into(), message: message.clone(), mode, idempotency_key: None };
        match control::deliver(caller.clone(), direct).await {
            // Both say that nothing was sent.
            Err(error) if error.code() == Some(Code::SessionNotReady) && is_task => {}
            Err(error) if error.code() == Some(Code::SessionNotRunning) => {
                live.until_ended().await;
            }
            outcome => return outcome,
        }
    }
    if caller.services.lifecycle.is_draining() {
        return Err(Error::shutting_down());
    }
    let session = found.snapshot();
    if !is_task && session.worktree.is_none() {
        reopen(&caller, &session, message).await?;
        return Ok(Receipt { accepted: true, delivery: Delivery::Prompt });
    }
    let record = caller.task(&id.into()).await?;
    let delivery = if record.progress.is_being_worked_on() { Delivery::FollowUp } else { Delivery::Prompt };
    caller.give_work(&[record], Event::Reply(message)).await?;
    Ok(Receipt { accepted: true, delivery })
}

/// A session that was not isolated has nothing to check or land, and only goes on with its conversation.
async fn reopen(caller: &Caller, session: &Snapshot, message: Prompt) -> Result<()> {
    let services = &caller.services;
    caller.require_mode_of(session)?;
    if let Some(limit) = session.budget.is_spent_by(session.usage) {
        return Err(limit.refusal());
    }
    let reopener = Reopener { admission: &services.admission, board: &services.board, ledger: &services.ledger };
    let mut queued = reopener.ended(&session.id).await?.ok_or_else(|| Error::no_session(&session.id))?;
    services.admission.check(&queued, 1, 0).await?;
    let mut plan = caller.plan_to_reopen(session, Some(message));
    if !continue_conversation(&caller.config, &mut queued, &mut plan).await {
        let message = format!("session {} has ended, and omp has stored no conversation of it", session.id);
        return Err(Code::SessionNotRunning.error(message).hint("start a new one"));
    }
    reopener.queue(caller.config.clone(), queued, plan).await
}

/// `omp.tasks.retry`
pub async fn retry(caller: &Caller, Retry { ids, failed, only_check, cwd }: Retry) -> Result<TaskList> {
    let records = match Choice::of(ids, failed, cwd, "failed")? {
        Choice::Named(ids) => caller.tasks_named(&ids).await?,
        Choice::All(folder) => caller.tasks_in(folder.as_ref(), |record| *record.stage() == Stage::Failed).await?,
    };
    caller.give_work(&records, if only_check == Some(true) { Event::Recheck } else { Event::Retry }).await
}

/// `omp.tasks.land`
pub async fn land(caller: &Caller, Land { ids, ready, cwd, work }: Land) -> Result<TaskList> {
    let backlog = &caller.services.backlog;
    let records = match Choice::of(ids, ready, cwd, "ready")? {
        Choice::Named(ids) => {
            let records = caller.tasks_named(&ids).await?;
            for record in &records {
                require_earlier_ones(caller, record, &records)?;
            }
            records
        }
        Choice::All(folder) => {
            let is_due = |record: &TaskRecord| *record.stage() == Stage::Ready || record.progress.is_landing();
            let mut records = caller.tasks_in(folder.as_ref(), is_due).await?;
            records.retain(|record| backlog.unlanded_before(record).iter().all(|earlier| is_due(earlier)));
            records
        }
    };
    if let Some(reviewed) = work {
        records.iter().try_for_each(|record| require_reviewed(record, &reviewed))?;
    }
    caller.order_all(&records, Event::Land(clock::unix_ms()), None).await
}

/// No task lands that its caller did not name.
fn require_earlier_ones(caller: &Caller, record: &TaskRecord, named: &[Arc<TaskRecord>]) -> Result<()> {
    let is_coming =
        |earlier: &TaskRecord| earlier.progress.is_landing() || named.iter().any(|other| other.id == earlier.id);
    match caller.services.backlog.unlanded_before(record).iter().find(|earlier| !is_coming(earlier)) {
        Some(earlier) if *record.stage() == Stage::Ready => Err(Code::TaskNotReady
            .error(format!("task {} comes after {}, which has not landed", record.label(), earlier.label()))
            .hint("land that one first, or both together")),
        _ => Ok(()),
    }
}

enum Choice {
    Named(Vec<SessionRef>),
    All(Option<Folder>),
}

impl Choice {
    /// `key` is the name of the parameter `all`.
    fn of(ids: Option<Vec<SessionRef>>, all: Option<bool>, cwd: Option<Folder>, key: &str) -> Result<Self> {
        match (ids.filter(|ids| !ids.is_empty()), all == Some(true)) {
            (Some(_), false) if cwd.is_some() => {
                Err(Class::InvalidParams.error(format!("cwd is only for {key}")).field("cwd"))
            }
            (Some(ids), false) => Ok(Self::Named(ids)),
            (None, true) => Ok(Self::All(cwd)),
            _ => Err(Class::InvalidParams.error(format!("give ids or {key}, and not both")).field("ids")),
        }
    }
}

impl Caller {
    async fn tasks_named(&self, references: &[SessionRef]) -> Result<Vec<Arc<TaskRecord>>> {
        let mut records = Vec::<Arc<TaskRecord>>::new();
        for reference in references {
            let record = self.task(reference).await?;
            if !records.iter().any(|known| known.id == record.id) {
                records.push(record);
            }
        }
        Ok(records)
    }

    /// For an event that leads to a turn, which the caller's floor must allow.
    async fn give_work(&self, records: &[Arc<TaskRecord>], event: Event) -> Result<TaskList> {
        if self.binding_floor().is_some() {
            for record in records {
                let session = if record.progress.has_run() {
                    self.find(&record.id.clone().into()).await?.snapshot()
                } else {
                    Arc::new(Brief::load(&self.services.ledger, &record.id).await?.session)
                };
                self.require_mode_of(&session)?;
            }
        }
        self.order_all(records, event, self.binding_floor()).await
    }

    /// The tasks take their projects' settings as those are now.
    async fn order_all(
        &self,
        records: &[Arc<TaskRecord>],
        event: Event,
        floor: Option<ApprovalMode>,
    ) -> Result<TaskList> {
        let backlog = &self.services.backlog;
        let mut projects = Projects::default();
        let mut orders = Vec::new();
        for record in records {
            let checkout = &record.origin.checkout;
            self.require_folder(checkout).await?;
            // A checkout that is gone would seem to have no settings, and so no check.
            let is_there = folders::is_dir(checkout).await;
            let project = if is_there { Some(rules_of(projects.settings(self, checkout).await?)) } else { None };
            let is_owners = record.owner == self.view.owner();
            orders.push(Order { id: record.id.clone(), event: event.clone(), project, floor, is_owners });
        }
        backlog.order(&self.config, orders).await?;
        let now = records.iter().filter_map(|record| backlog.get(&record.id));
        Ok(Vec::from_iter(now.map(|record| backlog.describe(&record))).into())
    }

    fn require_mode_of(&self, session: &Snapshot) -> Result<()> {
        match self.binding_floor().filter(|floor| session.approval_mode < Some(*floor)) {
            None => Ok(()),
            Some(floor) => Err(Class::Forbidden
                .error(format!("session {} has a looser approval mode than your floor, {floor}", session.id))
                .hint("resume it, which gives it a mode that your floor allows")),
        }
    }

    /// Tells a task what has been done to its session or its worktree. Any other session has no task to tell.
    pub(super) async fn tell_task(&self, id: &SessionId, event: Event) -> Result<()> {
        if self.task_of(id).is_none() {
            return Ok(());
        }
        self.services
            .backlog
            .order(&self.config, vec![Order { id: id.clone(), event, project: None, floor: None, is_owners: false }])
            .await
    }

    pub(super) async fn drop_task(&self, id: &SessionId, reason: &str) -> Result<()> {
        self.tell_task(id, Event::Drop(Untrusted::new(reason))).await
    }
}
