//! omp's dialogs. An approval waits for a decision; every other one is declined, or it would hold omp for ever.
//!
//! Only `resolve` closes an approval, so each gets one answer however callers, cancels and deadlines race.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::describe::Description;
use super::{Deadline, Effect, Reply, Session, Ticket, describe};
use crate::api::{Action, ApprovalId, ApprovalRequest, Code, Decision, Entry, PendingApproval, Reason, Ruling, limits};
use crate::network::Destination;
use crate::omp::Request;
use crate::omp::bridge::Announcement;
use crate::omp::frame::Dialog;
use crate::text::Untrusted;

/// One approval, as the supervisor follows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub request: Arc<ApprovalRequest>,
    /// What a grant must match. `None` where no grant may.
    pub identity: Option<Arc<str>>,
    /// No grant answered it, so people have been asked.
    pub is_shown: bool,
    pub ruling: Option<Ruling>,
}

#[derive(Debug, Default)]
pub(super) struct OpenApprovals {
    /// Oldest first.
    open: Vec<OpenApproval>,
    asked: u128,
}

#[derive(Debug)]
struct OpenApproval {
    asker: Asker,
    expires: Instant,
    approval: Approval,
}

#[derive(Debug, PartialEq)]
enum Asker {
    /// With its dialog.
    Omp(String),
    Caller(Ticket),
}

impl OpenApprovals {
    fn take(&mut self, is_wanted: impl Fn(&OpenApproval) -> bool) -> Option<OpenApproval> {
        let at = self.open.iter().position(is_wanted)?;
        Some(self.open.remove(at))
    }
}

impl OpenApproval {
    fn id(&self) -> &ApprovalId {
        &self.approval.request.approval_id
    }
}

impl Session {
    /// Closes a dialog with no answer.
    pub(super) fn dismiss(&mut self, dialog: String) {
        if !self.phase.is_closing() {
            let response = Request::ExtensionUiResponse { value: None, cancelled: Some(true) };
            self.effects.push(Effect::Write(dialog, response));
        }
    }

    pub(super) fn on_dialog(&mut self, dialog: Dialog) {
        if let Some(withdrawn) = dialog.withdraws() {
            self.withdraw_approval(&Asker::Omp(withdrawn.clone()));
            self.on_dialog_withdrawn(withdrawn);
        } else if let Some(tool) = dialog.tool_to_approve() {
            let announced = self.take_announced_call(tool);
            let call = Announcement { tool: tool.to_owned(), ..announced.unwrap_or_default() };
            self.on_approval_dialog(dialog, call);
        } else if dialog.blocks() {
            self.decline(dialog);
        }
    }

    fn on_approval_dialog(&mut self, dialog: Dialog, call: Announcement) {
        if self.phase.is_stopping() || self.phase.is_closing() {
            // While a dialog is open, omp does not answer an abort.
            self.dismiss(dialog.id);
        } else if let Some(timeout) = self.timeout_of_next_approval() {
            let described = describe::from_call(&call, &dialog.title);
            self.open_approval(Asker::Omp(dialog.id), call, described, timeout);
        } else {
            self.decline(dialog);
        }
    }

    fn decline(&mut self, dialog: Dialog) {
        self.count_as_declined(&dialog.title);
        self.dismiss(dialog.id);
    }

    pub(super) fn count_as_declined(&mut self, title: &str) {
        self.snapshot.declined_prompts += 1;
        let title = Untrusted::new(title).line(limits::ACTIVITY);
        self.log(Entry::Notice { text: format!("Declined: {title}").into() });
        self.changed();
    }

    pub(super) fn ask_person(&mut self, ticket: Ticket, call: Announcement) {
        let described = describe::from_call(&call, "");
        self.ask_for_caller(ticket, call, described);
    }

    /// The approval mode has no say in it.
    pub(super) fn ask_for_host(&mut self, ticket: Ticket, host: &Destination) {
        let reason = Untrusted::new("a connection out of its sandbox");
        let call = Announcement { tool: "network".to_owned(), reason: Some(reason), ..Announcement::default() };
        self.ask_for_caller(ticket, call, describe::from_host(host));
    }

    fn ask_for_caller(&mut self, ticket: Ticket, call: Announcement, described: Description) {
        if self.phase.is_stopping() {
            self.callers.answer(ticket, Ok(Reply::Decided(Decision::Cancelled)));
        } else if let Some(timeout) = self.timeout_of_next_approval() {
            self.callers.wait_without_deadline(ticket);
            self.open_approval(Asker::Caller(ticket), call, described, timeout);
        } else {
            self.callers.answer(ticket, Ok(Reply::Decided(Decision::Deny)));
        }
    }

    /// `None` where it is to be declined at once.
    fn timeout_of_next_approval(&self) -> Option<Duration> {
        if self.approvals.open.len() >= limits::PENDING_APPROVALS {
            return None;
        }
        self.options.approval_timeout
    }

    fn open_approval(&mut self, asker: Asker, call: Announcement, described: Description, timeout: Duration) {
        self.approvals.asked += 1;
        let session = &self.snapshot;
        let tool = Untrusted::new(&call.tool).line(limits::TOOL_NAME);
        let request = ApprovalRequest {
            approval_id: ApprovalId::nth(self.options.seed, self.approvals.asked),
            run_id: session.id.clone(),
            session_key: session.owner.session_key(&session.id),
            agent_id: call.subagent.map(|id| id.line(limits::NAME)),
            tool: format!("omp:{tool}").into(),
            action: Action {
                omp_session: session.id.clone(),
                tool,
                tool_call_id: call.id.map(|id| id.line(limits::NAME)),
                details: described.details,
                complete: described.identity.is_some(),
            },
            rationale: call.reason.map(|reason| reason.line(limits::ACTIVITY)),
            requested_at_ms: self.now.unix_ms,
            expires_at_ms: self.now.unix_ms + timeout.as_millis() as u64,
            owner: session.owner.clone(),
        };
        let approval = Approval {
            request: Arc::new(request),
            identity: described.identity.map(Into::into),
            is_shown: false,
            ruling: None,
        };
        self.effects.push(Effect::Approval(approval.clone()));
        self.approvals.open.push(OpenApproval { asker, expires: self.now.instant + timeout, approval });
        self.update_approval_deadline();
    }

    pub(super) fn show_approval(&mut self, ticket: Ticket, id: &ApprovalId) {
        if let Some(open) = self.approvals.open.iter_mut().find(|open| open.id() == id)
            && !open.approval.is_shown
        {
            open.approval.is_shown = true;
            let approval = open.approval.clone();
            self.snapshot.pending_approvals.push(PendingApproval {
                id: id.clone(),
                tool: approval.request.action.tool.clone(),
                details: approval.request.action.details.head(limits::APPROVAL_DETAILS),
                requested_at: approval.request.requested_at_ms,
            });
            self.publish(Reason::ApprovalRequested);
            self.effects.push(Effect::Approval(approval));
        }
        self.callers.answer(ticket, Ok(Reply::Done));
    }

    pub(super) fn decide(&mut self, ticket: Ticket, id: &ApprovalId, decision: Decision, by: Untrusted) {
        // The timer may be late.
        self.expire_approvals();
        let Some(open) = self.approvals.take(|open| open.id() == id) else {
            self.callers.answer(ticket, Err(Code::ApprovalConflict.error("it is no longer pending")));
            return;
        };
        self.resolve(open, decision, Some(by));
        self.callers.answer(ticket, Ok(Reply::Done));
    }

    pub(super) fn expire_approvals(&mut self) {
        let now = self.now.instant;
        self.resolve_each(|open| open.expires <= now, Decision::Timeout);
    }

    pub(super) fn withdraw_approvals(&mut self, because: Decision) {
        self.resolve_each(|_| true, because);
    }

    pub(super) fn withdraw_approval_of(&mut self, ticket: Ticket) {
        self.withdraw_approval(&Asker::Caller(ticket));
    }

    fn withdraw_approval(&mut self, asker: &Asker) {
        if let Some(open) = self.approvals.take(|open| open.asker == *asker) {
            self.resolve(open, Decision::Cancelled, None);
        }
    }

    pub(super) fn has_open_approvals(&self) -> bool {
        !self.approvals.open.is_empty()
    }

    pub(super) fn end_turns_approvals(&mut self) {
        // A call that a caller made may outlast the turn.
        if !self.has_slow_directives() {
            self.resolve_each(|open| matches!(open.asker, Asker::Omp(_)), Decision::Cancelled);
        }
        self.resume_matching_dialogs();
    }

    /// For the decisions that nobody made.
    fn resolve_each(&mut self, is_wanted: impl Fn(&OpenApproval) -> bool, decision: Decision) {
        while let Some(open) = self.approvals.take(&is_wanted) {
            self.resolve(open, decision, None);
        }
    }

    fn resolve(&mut self, open: OpenApproval, decision: Decision, by: Option<Untrusted>) {
        let OpenApproval { asker, mut approval, .. } = open;
        let counts = &mut self.snapshot.approvals;
        match decision {
            Decision::Deny => counts.denied += 1,
            Decision::Timeout => counts.expired += 1,
            _ if decision.approves() => counts.approved += 1,
            _ => {}
        }
        match asker {
            Asker::Caller(ticket) => self.callers.answer(ticket, Ok(Reply::Decided(decision))),
            Asker::Omp(dialog) if by.is_none() => self.dismiss(dialog),
            Asker::Omp(dialog) => {
                let choice = if decision.approves() { "Approve" } else { "Deny" };
                let response = Request::ExtensionUiResponse { value: Some(choice.to_owned()), cancelled: None };
                self.effects.push(Effect::Write(dialog, response));
            }
        }
        let ruling = Ruling { decision, by, at_ms: self.now.unix_ms };
        self.log(Entry::Notice { text: format!("{}: {ruling}", approval.request.action.tool).into() });
        approval.ruling = Some(ruling);
        self.snapshot.pending_approvals.retain(|pending| pending.id != approval.request.approval_id);
        self.publish(if approval.is_shown { Reason::ApprovalResolved } else { Reason::Updated });
        self.effects.push(Effect::Approval(approval));
        self.update_approval_deadline();
    }

    fn update_approval_deadline(&mut self) {
        self.clear_deadline(Deadline::Approval);
        if let Some(first_expiry) = self.approvals.open.iter().map(|open| open.expires).min() {
            self.deadlines.insert(Deadline::Approval, first_expiry);
        }
    }
}
