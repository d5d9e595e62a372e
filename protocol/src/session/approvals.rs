//! omp's dialogs. An approval waits for a decision; every other one is declined, or it would hold omp for ever.
//!
//! Only this module answers a dialog, so each gets one answer however callers, cancels and deadlines race.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Deadline, Effect, Reply, Session, Ticket, describe};
use crate::api::{Action, ApprovalId, ApprovalRequest, Code, Decision, Entry, PendingApproval, Reason, Ruling, limits};
use crate::omp::Request;
use crate::omp::bridge::Announcement;
use crate::omp::frame::Dialog;
use crate::text::Untrusted;

/// Well below the 30 s after which omp stops waiting for the bridge.
const DIALOG_DELAY: Duration = Duration::from_secs(10);
const MAX_ANNOUNCED: usize = 1024;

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
pub(super) struct Approvals {
    open: Vec<Open>,
    asked: u128,
    /// The bridge's announcements, with their dialogs' ids. Only the first has been answered, so omp's next
    /// approval dialog is about it.
    announced: VecDeque<(String, Announcement)>,
    /// An announced dialog did not come. Until the turn ends, none can be matched for sure.
    is_out_of_step: bool,
}

#[derive(Debug, PartialEq)]
enum Asker {
    /// With its dialog.
    Omp(String),
    Caller(Ticket),
}

#[derive(Debug)]
struct Open {
    asker: Asker,
    expires: Instant,
    approval: Approval,
}

impl Session {
    fn dismiss(&mut self, dialog: String) {
        if !self.phase.is_closing() {
            self.effects
                .push(Effect::Write(dialog, Request::ExtensionUiResponse { value: None, cancelled: Some(true) }));
        }
    }

    pub(super) fn on_announcement(&mut self, dialog: String, call: Announcement) {
        if self.approvals.announced.len() >= MAX_ANNOUNCED {
            self.lose_step();
        }
        if self.approvals.is_out_of_step {
            return self.dismiss(dialog);
        }
        self.approvals.announced.push_back((dialog, call));
        if self.approvals.announced.len() == 1 {
            self.release_announced();
        }
    }

    fn release_announced(&mut self) {
        self.clear(Deadline::Dialog);
        if let Some((dialog, _)) = self.approvals.announced.front() {
            self.dismiss(dialog.clone());
            self.set(Deadline::Dialog, DIALOG_DELAY);
        }
    }

    pub(super) fn lose_step(&mut self) {
        self.approvals.is_out_of_step = true;
        for (dialog, _) in std::mem::take(&mut self.approvals.announced).into_iter().skip(1) {
            self.dismiss(dialog);
        }
    }

    pub(super) fn on_dialog(&mut self, dialog: Dialog) {
        if let Some(at) = self
            .approvals
            .open
            .iter()
            .position(|open| matches!(&open.asker, Asker::Omp(id) if dialog.withdraws() == Some(id)))
        {
            return self.rule(at, Decision::Cancelled, None);
        }
        let Some(tool) = dialog.tool_to_approve() else {
            return if dialog.blocks() {
                self.decline(dialog)
            };
        };
        let call = self.approvals.announced.pop_front_if(|(_, call)| call.tool == tool).map(|(_, call)| call);
        if call.is_some() {
            self.release_announced();
        }
        match self.opening.approval_timeout {
            // While a dialog is open, omp does not answer an abort.
            _ if self.phase.is_stopping() || self.phase.is_closing() => self.dismiss(dialog.id),
            Some(timeout) if self.approvals.open.len() < limits::PENDING_APPROVALS => {
                let call = Announcement { tool: tool.to_owned(), ..call.unwrap_or_default() };
                self.ask(Asker::Omp(dialog.id), call, &dialog.title, timeout)
            }
            _ => self.decline(dialog),
        }
    }

    fn decline(&mut self, dialog: Dialog) {
        self.snapshot.declined_prompts += 1;
        let text = format!("Declined: {}", Untrusted::new(&dialog.title).line(limits::ACTIVITY)).into();
        self.effects.push(Effect::Log(Entry::Notice { text }));
        self.dismiss(dialog.id);
        self.changed();
    }

    pub(super) fn ask_person(&mut self, ticket: Ticket, call: Announcement) {
        match self.opening.approval_timeout.filter(|_| self.approvals.open.len() < limits::PENDING_APPROVALS) {
            _ if self.phase.is_stopping() => self.callers.answer(ticket, Ok(Reply::Decided(Decision::Cancelled))),
            None => self.callers.answer(ticket, Ok(Reply::Decided(Decision::Deny))),
            Some(timeout) => {
                self.callers.wait_on(ticket);
                self.ask(Asker::Caller(ticket), call, "", timeout);
            }
        }
    }

    /// `title` is omp's summary, for a call whose arguments are not known.
    fn ask(&mut self, asker: Asker, call: Announcement, title: &str, timeout: Duration) {
        let tool = &*call.tool;
        let described = match &call.arguments {
            Some(arguments) => describe::from_arguments(&call, arguments),
            None => describe::from_title(title),
        };
        self.approvals.asked += 1;
        let (session, tool) = (&self.snapshot, Untrusted::new(tool).line(limits::TOOL_NAME));
        let request = ApprovalRequest {
            approval_id: ApprovalId::nth(self.opening.seed, self.approvals.asked),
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
        self.approvals.open.push(Open { asker, expires: self.now.instant + timeout, approval });
        self.watch_expiry();
    }

    fn position(&self, id: &ApprovalId) -> Option<usize> {
        self.approvals.open.iter().position(|open| open.approval.request.approval_id == *id)
    }

    pub(super) fn show_approval(&mut self, ticket: Ticket, id: &ApprovalId) {
        if let Some(at) = self.position(id).filter(|at| !self.approvals.open[*at].approval.is_shown) {
            let approval = &mut self.approvals.open[at].approval;
            approval.is_shown = true;
            let (action, approval) = (approval.request.action.clone(), approval.clone());
            self.snapshot.pending_approvals.push(PendingApproval {
                id: id.clone(),
                tool: action.tool,
                details: action.details.head(limits::APPROVAL_DETAILS),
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
        let ruled = self.position(id).map(|at| self.rule(at, decision, Some(by)));
        self.callers.answer(
            ticket,
            ruled.map(|()| Reply::Done).ok_or_else(|| Code::ApprovalConflict.error("it is no longer pending")),
        );
    }

    pub(super) fn expire_approvals(&mut self) {
        while let Some(at) = self.approvals.open.iter().position(|open| open.expires <= self.now.instant) {
            self.rule(at, Decision::Timeout, None);
        }
    }

    pub(super) fn withdraw_approvals(&mut self, because: Decision) {
        while self.has_open_approvals() {
            self.rule(0, because, None);
        }
    }

    pub(super) fn withdraw_approval_of(&mut self, ticket: Ticket) {
        if let Some(at) = self.approvals.open.iter().position(|open| open.asker == Asker::Caller(ticket)) {
            self.rule(at, Decision::Cancelled, None);
        }
    }

    pub(super) fn has_open_approvals(&self) -> bool {
        !self.approvals.open.is_empty()
    }

    pub(super) fn end_turns_approvals(&mut self) {
        // A call that a caller made may outlast the turn.
        if !self.has_slow_directives() {
            while let Some(at) = self.approvals.open.iter().position(|open| matches!(open.asker, Asker::Omp(_))) {
                self.rule(at, Decision::Cancelled, None);
            }
        }
        self.approvals.is_out_of_step = false;
    }

    fn rule(&mut self, at: usize, decision: Decision, by: Option<Untrusted>) {
        let Open { asker, mut approval, .. } = self.approvals.open.remove(at);
        let counts = &mut self.snapshot.approvals;
        counts.approved += u64::from(decision.approves());
        counts.denied += u64::from(decision == Decision::Deny);
        counts.expired += u64::from(decision == Decision::Timeout);
        match asker {
            Asker::Caller(ticket) => self.callers.answer(ticket, Ok(Reply::Decided(decision))),
            Asker::Omp(dialog) if by.is_none() => self.dismiss(dialog),
            Asker::Omp(dialog) => {
                let value = Some(if decision.approves() { "Approve" } else { "Deny" }.to_owned());
                self.effects.push(Effect::Write(dialog, Request::ExtensionUiResponse { value, cancelled: None }));
            }
        }
        let ruling = Ruling { decision, by, at_ms: self.now.unix_ms };
        self.effects
            .push(Effect::Log(Entry::Notice { text: format!("{}: {ruling}", approval.request.action.tool).into() }));
        approval.ruling = Some(ruling);
        self.snapshot.pending_approvals.retain(|pending| pending.id != approval.request.approval_id);
        self.publish(if approval.is_shown { Reason::ApprovalResolved } else { Reason::Updated });
        self.effects.push(Effect::Approval(approval));
        self.watch_expiry();
    }

    fn watch_expiry(&mut self) {
        self.clear(Deadline::Approval);
        self.deadlines.extend(self.approvals.open.iter().map(|open| (Deadline::Approval, open.expires)).min());
    }
}
