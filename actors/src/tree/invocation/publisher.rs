//! The one writer of what a [`LiveSession`] shows, and of the events, metrics and notifications that follow from it.
//!
//! The invocation makes it, and lends it to its driver. While a driver runs, the state machine has the snapshot, so
//! the invocation changes that only before the driver starts and after it has stopped.

use std::sync::{Arc, MutexGuard};

use lemon_omp_protocol::session::{self, Approval, Carryover, Ending, Handover};
use metrics::counter;

use super::LiveSession;
use super::session::{Details, QueuePlace};
use crate::api::{
    ApprovalId, Code, Decision, Entry, Error, Event, ExitReason, LimitKind, LogEntry, Millis, ModelCall, Reason,
    Remedy, Resources, Result, Ruling, SessionEvent, Snapshot, Status, Update, Worktree,
};
use crate::host::omp::Plan;
use crate::host::{clock, lock, measures};
use crate::tree::events::EventBus;
use crate::tree::notifier::{Notification, Notifier};

#[derive(Clone)]
pub(super) struct Publisher {
    pub session: Arc<LiveSession>,
    events: EventBus,
    notifier: Notifier,
}

impl Publisher {
    pub fn new(session: Arc<LiveSession>, events: EventBus, notifier: Notifier) -> Self {
        Self { session, events, notifier }
    }

    fn details(&self) -> MutexGuard<'_, Details> {
        lock(&self.session.details)
    }

    pub fn publish(&self, reason: Reason, now: Arc<Snapshot>) {
        let before = self.session.snapshot.send_replace(now.clone());
        let machine_has_messages = match now.status {
            Status::Queued => false,
            Status::Starting => !now.waiting_messages.is_empty(),
            Status::Running | Status::Idle | Status::Closed | Status::Failed => true,
        };
        if machine_has_messages {
            self.details().plan = None;
        }
        if let Some(client) = &self.session.client {
            if matches!(reason, Reason::Settled | Reason::Exited) {
                client.tell(Update::Settled(now.clone()));
            } else if differs_for_client(&before, &now) {
                client.tell(Update::State(now.clone()));
            }
        }
        if let Some(question) = &now.question
            && before.question != now.question
        {
            self.notify(Notification::QuestionAsked { session: now.clone(), question: question.clone() });
        }
        if reason == Reason::Settled {
            self.session.floors.end_turn();
            self.session.settled.send_replace(now.clone());
            self.turn_ended(&now);
        }
        self.events.publish(Event::Session(SessionEvent { reason, session: now }));
    }

    pub fn update(&self, change: impl FnOnce(&mut Snapshot)) {
        let mut snapshot = self.session.snapshot();
        change(Arc::make_mut(&mut snapshot));
        self.publish(Reason::Updated, snapshot);
    }

    pub fn add_notices(&self, notices: impl IntoIterator<Item = String>) {
        for notice in notices {
            self.update(|session| session.add_notice(&notice.into()));
        }
    }

    pub fn log(&self, entry: Entry, at: Millis) {
        self.details().ring.push(entry, at);
        self.session.logged.send_replace(());
    }

    pub fn log_notice(&self, text: String) {
        self.log(Entry::Notice { text: text.into() }, clock::unix_ms());
    }

    pub fn tell_client(&self, update: Update) {
        if let Some(client) = &self.session.client {
            client.tell(update);
        }
    }

    /// The first report counts.
    pub fn report_start(&self, outcome: Result<()>) {
        let is_first = self.session.started.borrow().is_none();
        if is_first {
            self.session.started.send_replace(Some(outcome));
        }
    }

    pub fn plan(&self) -> Option<Arc<Plan>> {
        self.session.plan()
    }

    pub fn set_plan(&self, plan: Arc<Plan>) {
        self.details().plan = Some(plan);
    }

    pub fn set_keeper_pid(&self, pid: Option<u32>) {
        self.details().keeper_pid = pid;
    }

    pub fn set_resources(&self, resources: Resources) {
        self.details().resources = Some(resources);
    }

    pub fn limit_hit(&self, session: Arc<Snapshot>, limit: LimitKind) {
        tracing::warn!(session = %session.id, %limit, "reached a limit");
        counter!(measures::LIMITS, "limit" => limit.as_str()).increment(1);
        self.notify(Notification::LimitHit { session, limit });
    }

    fn turn_ended(&self, session: &Arc<Snapshot>) {
        if let Some(outcome) = session.last_turn {
            counter!(measures::TURNS, "outcome" => outcome.as_str()).increment(1);
        }
        if let Some(began) = session.turn_started_at {
            measures::record_time_since(measures::TURN_TIME, began);
        }
        self.notify(Notification::TurnEnded { session: session.clone() });
    }

    fn notify(&self, notification: Notification) {
        self.notifier.notify(&self.session.config, notification);
    }
}

/// Approvals.
impl Publisher {
    /// One that its state machine has just opened, shown or decided.
    pub fn approval_changed(&self, approval: Approval) {
        let request = &approval.request;
        match &approval.ruling {
            _ if !approval.is_shown => {}
            None => self.notify(Notification::ApprovalRequested {
                session: self.session.snapshot(),
                approval: request.clone(),
            }),
            Some(_) => measures::record_time_since(measures::APPROVAL_WAIT, request.requested_at_ms),
        }
        self.publish_approval(approval);
    }

    /// For those that a crashed driver left open.
    pub fn expire_approvals(&self) {
        for approval in self.session.approvals().into_iter().filter(|approval| approval.ruling.is_none()) {
            let ruling = Ruling { decision: Decision::Expired, by: None, at_ms: clock::unix_ms() };
            self.publish_approval(Approval { ruling: Some(ruling), ..approval });
        }
    }

    pub fn forget_approval(&self, id: &ApprovalId) {
        self.details().approvals.retain(|approval| approval.request.approval_id != *id);
    }

    fn publish_approval(&self, approval: Approval) {
        self.keep_approval(approval.clone());
        let Approval { request, ruling, is_shown, .. } = approval;
        match ruling {
            _ if !is_shown => {}
            None => {
                self.tell_client(Update::Approval(request.clone()));
                self.events.publish(Event::ApprovalRequested(request));
            }
            Some(ruling) => {
                self.tell_client(Update::ApprovalOver(request.approval_id.clone()));
                self.events.publish(Event::ApprovalResolved(Arc::new(request.resolved(ruling.decision, ruling.by))));
            }
        }
    }

    fn keep_approval(&self, approval: Approval) {
        let approvals = &mut self.details().approvals;
        match approvals.iter_mut().find(|known| known.request.approval_id == approval.request.approval_id) {
            Some(known) => *known = approval,
            None => approvals.push(approval),
        }
    }
}

/// What the ledger lacks.
impl Publisher {
    pub fn add_call(&self, call: ModelCall) {
        self.details().unrecorded_calls.push(call);
    }

    pub fn unrecorded_calls(&self) -> Vec<ModelCall> {
        self.details().unrecorded_calls.clone()
    }

    pub fn mark_calls_recorded(&self, through: u64) {
        self.details().unrecorded_calls.retain(|call| call.number > through);
    }

    /// With the number to pass to [`mark_entries_recorded`](Self::mark_entries_recorded).
    pub fn unrecorded_entries(&self) -> (Vec<LogEntry>, u64) {
        self.details().ring.unrecorded()
    }

    pub fn mark_entries_recorded(&self, through: u64) {
        self.details().ring.mark_recorded(through);
    }
}

/// Parking.
impl Publisher {
    pub fn set_in_transit(&self, is_in_transit: bool) {
        self.session.is_in_transit.send_replace(is_in_transit);
    }

    pub fn set_handover(&self, handover: Option<Box<Handover>>) {
        self.details().handover = Some(handover);
    }

    /// Whether the driver has got that far.
    pub fn has_handover(&self) -> bool {
        self.details().handover.is_some()
    }

    /// `None` also where omp was never ready, so that the plan still stands.
    pub fn take_handover(&self) -> Option<Box<Handover>> {
        self.details().handover.take().flatten()
    }

    /// It frees the slot.
    pub fn publish_parked(&self, parked: Arc<Snapshot>) {
        self.details().resources = None;
        self.session.queue_place.send_replace(QueuePlace::Waiting);
        self.publish(Reason::Updated, parked);
        self.report_start(Ok(()));
    }

    pub fn number_log_after(&self, last_stored: u64) {
        self.details().ring.follow(last_stored);
        self.session.logged.send_replace(());
    }
}

/// The end.
impl Publisher {
    /// From now on it takes no command.
    pub fn mark_ending(&self) {
        self.details().is_ending = true;
        self.set_in_transit(false);
    }

    /// Logs the last entries, and returns the last state, not yet published.
    pub fn conclude(&self, ending: &Ending, worktree: Option<Worktree>) -> Arc<Snapshot> {
        let now = clock::unix_ms();
        let mut last = Snapshot::clone(&self.session.snapshot());
        last.resources = self.session.resources().map(|sample| Resources { memory_bytes: 0, processes: 0, ..sample });
        last.worktree = worktree.or(last.worktree);
        let unfinished_answer = self.details().ring.unfinished_answer();
        if let Some(text) = unfinished_answer {
            self.log(Entry::Answer { text }, now);
        }
        let plan = self.details().plan.take();
        if let Some(plan) = plan {
            self.give_up_plan(&plan, &mut last, ending);
        } else if let Some(handover) = self.take_handover() {
            // It was on its way to the queue.
            self.give_up_messages(&handover.with_history, &mut last, false);
        }
        for entry in session::conclude(&mut last, ending, now) {
            self.log(entry, now);
        }
        Arc::new(last)
    }

    /// Logs its messages as not sent. A parked session ends as it would have in the state that it was parked in.
    fn give_up_plan(&self, plan: &Plan, last: &mut Snapshot, ending: &Ending) {
        let carryover = plan.with_prompt_carried().carryover;
        let may_have_been_sent = ending.reason == ExitReason::Stopped;
        self.give_up_messages(&carryover, last, may_have_been_sent);
        if last.status == Status::Queued && carryover.is_mid_turn && ending.error.is_none() {
            last.status = Status::Running;
        } else if last.parked.is_some() && !carryover.has_work() {
            last.status = Status::Idle;
        }
    }

    fn give_up_messages(&self, carryover: &Carryover, last: &mut Snapshot, may_have_been_sent: bool) {
        last.waiting_messages.clear();
        for (delivery, message) in carryover.messages() {
            self.log(session::unsent_message(delivery, message, may_have_been_sent), clock::unix_ms());
        }
    }

    /// `failure` is why the session never started, where that is known.
    pub fn publish_end(&self, last: Arc<Snapshot>, failure: Option<Error>) {
        let before = self.session.snapshot();
        if let Some(limit) = last.limit.filter(|_| before.limit != last.limit) {
            self.limit_hit(last.clone(), limit);
        }
        if matches!(before.status, Status::Starting | Status::Running)
            || (before.parked.is_some() && last.status == Status::Failed)
        {
            self.turn_ended(&last);
        }
        let failure = failure.unwrap_or_else(|| {
            let why = last.error.as_deref().unwrap_or("the session was closed before it had started");
            Code::StartupFailed.error(why).remedy(Remedy::CheckOmp)
        });
        self.publish(Reason::Exited, last);
        self.set_in_transit(false);
        self.report_start(Err(failure.session(&self.session.id)));
    }
}

fn differs_for_client(before: &Snapshot, now: &Snapshot) -> bool {
    before.todos != now.todos
        || before.question != now.question
        || before.title != now.title
        || before.model != now.model
        || before.thinking != now.thinking
        || before.approval_mode != now.approval_mode
}
