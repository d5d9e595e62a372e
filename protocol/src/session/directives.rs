//! What we ask of the bridge. It keeps one dialog open for that, and each answer to it is a list of directives.

use std::collections::BTreeMap;

use super::{Effect, Reply, Session, Ticket};
use crate::api::script::Outcome;
use crate::api::{ApprovalMode, Code, Data, Error, Result};
use crate::omp::bridge::{Ability, Directive, NumberedDirective};
use crate::omp::{Request, TESTED_OMP};

const MAX_UNANSWERED: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Directives {
    /// The one in which the bridge listens, until it is answered.
    dialog: Option<String>,
    has_listened: bool,
    unsent: Vec<(DirectivePurpose, Directive)>,
    /// By number. One stays after its caller has given up, because a late answer may still change the state.
    sent: BTreeMap<u64, DirectivePurpose>,
    last_number: u64,
}

/// Why a directive is sent, and so what its answer leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum DirectivePurpose {
    /// The bridge gives no answer to it.
    Unanswered,
    Quick(Ticket),
    SetMode(Ticket, ApprovalMode),
    /// This and the next run until they are done or the turn is cancelled.
    Tool(Ticket),
    Completion(Ticket),
    /// With the epoch at which it was asked.
    PendingWork(u64),
    GoOn,
}

impl DirectivePurpose {
    fn caller(self) -> Option<Ticket> {
        match self {
            Self::Quick(ticket) | Self::SetMode(ticket, _) | Self::Tool(ticket) | Self::Completion(ticket) => {
                Some(ticket)
            }
            Self::Unanswered | Self::PendingWork(_) | Self::GoOn => None,
        }
    }

    fn is_slow(self) -> bool {
        matches!(self, Self::Tool(_) | Self::Completion(_))
    }
}

impl Directives {
    fn open(&self) -> impl Iterator<Item = DirectivePurpose> {
        self.unsent.iter().map(|(purpose, _)| *purpose).chain(self.sent.values().copied())
    }

    /// Gives the number that the answer will have, if there will be one.
    fn expect_answer(&mut self, purpose: DirectivePurpose) -> Option<u64> {
        if purpose == DirectivePurpose::Unanswered {
            return None;
        }
        self.last_number += 1;
        self.sent.insert(self.last_number, purpose);
        Some(self.last_number)
    }
}

impl Session {
    pub(super) fn require_abilities(&self, needed: impl IntoIterator<Item = Ability>) -> Result<()> {
        let abilities = &self.omp.bridge().abilities;
        let Some(missing) = needed.into_iter().find(|ability| !abilities.contains(ability)) else { return Ok(()) };
        let refusal = Code::Unsupported.error(format!("this omp does not let the bridge {}", missing.in_words()));
        Err(refusal.hint(format!("use omp {TESTED_OMP}")))
    }

    pub(super) fn direct(&mut self, ticket: Ticket, directive: Directive) {
        let purpose = match directive {
            Directive::SetMode(mode) => DirectivePurpose::SetMode(ticket, mode),
            Directive::CallTool(_) => DirectivePurpose::Tool(ticket),
            Directive::Complete(_) => DirectivePurpose::Completion(ticket),
            _ => DirectivePurpose::Quick(ticket),
        };
        if let Err(refusal) = self.check_directive(purpose, &directive) {
            self.callers.answer(ticket, Err(refusal));
            return;
        }
        self.callers.set_timeout_error(ticket, Error::outcome_unknown(&self.snapshot.id, "the request"));
        if purpose.is_slow() {
            self.callers.wait_without_deadline(ticket);
        }
        self.queue(purpose, directive);
    }

    fn check_directive(&self, purpose: DirectivePurpose, directive: &Directive) -> Result<()> {
        if self.directives.open().count() >= MAX_UNANSWERED {
            return Err(self.too_many_requests());
        }
        if purpose.is_slow() && self.phase.is_stopping() {
            return Err(cancelled());
        }
        if let Directive::Complete(_) = directive
            && let Some(limit) = self.limit_on_next_call()
        {
            return Err(limit.refusal());
        }
        if let Directive::SetMode(mode) = directive
            && let Some(reason) = self.omp.why_mode_would_not_bind(*mode)
        {
            return Err(Code::Unsupported.error(reason));
        }
        self.require_abilities(directive.needs())
    }

    /// For a directive that has no answer.
    pub(super) fn tell_bridge(&mut self, directive: Directive) {
        self.queue(DirectivePurpose::Unanswered, directive);
    }

    pub(super) fn ask_to_go_on(&mut self) {
        self.queue(DirectivePurpose::GoOn, Directive::GoOn {});
    }

    pub(super) fn ask_for_pending_work(&mut self) {
        if !self.directives.has_listened {
            self.on_pending_work(self.epoch, None);
        } else if !self.is_asking_for_pending_work() {
            self.queue(DirectivePurpose::PendingWork(self.epoch), Directive::PendingWork {});
        }
    }

    pub(super) fn is_asking_for_pending_work(&self) -> bool {
        self.directives.open().any(|purpose| matches!(purpose, DirectivePurpose::PendingWork(_)))
    }

    fn queue(&mut self, purpose: DirectivePurpose, directive: Directive) {
        self.directives.unsent.push((purpose, directive));
        self.send_directives();
    }

    pub(super) fn on_listening(&mut self, dialog: String) {
        self.directives.dialog = Some(dialog);
        self.directives.has_listened = true;
        self.send_directives();
    }

    fn send_directives(&mut self) {
        if self.directives.dialog.is_none() {
            return;
        }
        let mut list = Vec::new();
        for (purpose, directive) in std::mem::take(&mut self.directives.unsent) {
            let has_caller_left = purpose.caller().is_some_and(|ticket| !self.callers.is_waiting(ticket));
            if has_caller_left {
                continue;
            }
            if let DirectivePurpose::Completion(ticket) = purpose {
                if self.must_completions_wait() {
                    self.directives.unsent.push((purpose, directive));
                    continue;
                }
                if let Err(limit) = self.admit_completion() {
                    self.callers.answer(ticket, Err(limit.refusal()));
                    continue;
                }
            }
            let number = self.directives.expect_answer(purpose);
            list.push(NumberedDirective(number, directive));
        }
        if list.is_empty() {
            return;
        }
        if let Some(dialog) = self.directives.dialog.take() {
            self.answer_bridge(dialog, &list);
        }
    }

    /// A call's cost is known only at its end, so under a limit on cost or tokens they go one at a time.
    fn must_completions_wait(&self) -> bool {
        self.has_limit_on_usage()
            && self.directives.sent.values().any(|purpose| matches!(purpose, DirectivePurpose::Completion(_)))
    }

    pub(super) fn answer_bridge(&mut self, dialog: String, answer: &impl serde::Serialize) {
        if !self.phase.is_closing() {
            let value = Some(Data::of(answer).json().to_string());
            self.effects.push(Effect::Write(dialog, Request::ExtensionUiResponse { value, cancelled: None }));
        }
    }

    pub(super) fn on_directive_done(&mut self, number: u64, outcome: Outcome) {
        let Some(purpose) = self.directives.sent.remove(&number) else { return };
        match (purpose, &outcome) {
            (DirectivePurpose::SetMode(_, mode), Ok(_)) => {
                self.snapshot.approval_mode = Some(mode);
                self.notice(&format!("The approval mode is now {mode}"));
            }
            (DirectivePurpose::PendingWork(epoch), _) => {
                let work = outcome.as_ref().ok().and_then(|work| work.read().ok());
                self.on_pending_work(epoch, work);
            }
            (DirectivePurpose::GoOn, _) => self.on_go_on_answered(&outcome),
            _ => {}
        }
        if let Some(ticket) = purpose.caller() {
            let answer = outcome.map(Reply::Data).map_err(|reason| Code::Rejected.error(reason));
            self.callers.answer(ticket, answer);
        }
        self.send_directives();
    }

    pub(super) fn has_open_directives(&self) -> bool {
        self.directives.open().any(|purpose| purpose.caller().is_some())
    }

    pub(super) fn has_slow_directives(&self) -> bool {
        self.directives.open().any(DirectivePurpose::is_slow)
    }

    /// omp's own abort reaches none of them.
    pub(super) fn abort_directives(&mut self) {
        let slow: Vec<_> =
            self.directives.open().filter(|purpose| purpose.is_slow()).filter_map(DirectivePurpose::caller).collect();
        if slow.is_empty() {
            return;
        }
        for ticket in slow {
            self.callers.answer(ticket, Err(cancelled()));
        }
        self.directives.sent.retain(|_, purpose| !purpose.is_slow());
        self.tell_bridge(Directive::Abort {});
    }
}

pub(super) fn cancelled() -> Error {
    Code::Cancelled.error("the prompt was cancelled")
}
