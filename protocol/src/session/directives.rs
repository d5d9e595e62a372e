//! What we ask of the bridge. It keeps one dialog open for that, and each answer to it is a list of directives.

use std::collections::BTreeMap;

use super::{Effect, Reply, Session, Ticket};
use crate::api::script::Outcome;
use crate::api::{ApprovalMode, Code, Data, Error};
use crate::omp::bridge::{Ability, Directive};
use crate::omp::{Request, TESTED_OMP};

const MAX_UNANSWERED: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Directives {
    dialog: Option<String>,
    has_listened: bool,
    unsent: Vec<(Errand, Directive)>,
    /// By number. One stays after its caller has given up, because a late answer may still change the state.
    sent: BTreeMap<u64, Errand>,
    numbered: u64,
}

/// Why a directive is sent, and so what its answer leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Errand {
    /// It has no answer.
    Order,
    Quick(Ticket),
    SetMode(Ticket, ApprovalMode),
    /// This and the next run until they are done or the turn is cancelled.
    Tool(Ticket),
    Completion(Ticket),
    /// With the epoch at which it was asked.
    PendingWork(u64),
}

impl Errand {
    fn caller(self) -> Option<Ticket> {
        match self {
            Self::Quick(ticket) | Self::SetMode(ticket, _) | Self::Tool(ticket) | Self::Completion(ticket) => {
                Some(ticket)
            }
            Self::Order | Self::PendingWork(_) => None,
        }
    }

    fn is_slow(self) -> bool {
        matches!(self, Self::Tool(_) | Self::Completion(_))
    }
}

impl Directives {
    fn open(&self) -> impl Iterator<Item = Errand> {
        self.unsent.iter().map(|(errand, _)| *errand).chain(self.sent.values().copied())
    }
}

impl Session {
    pub(super) fn lacks(&self, needs: impl IntoIterator<Item = Ability>) -> Option<Error> {
        let missing = needs.into_iter().find(|ability| !self.omp.bridge().abilities.contains(ability))?;
        let refusal = Code::Unsupported.error(format!("this omp does not let the bridge {}", missing.in_words()));
        Some(refusal.hint(format!("use omp {TESTED_OMP}")))
    }

    pub(super) fn direct(&mut self, ticket: Ticket, directive: Directive) {
        let errand = match directive {
            Directive::SetMode(mode) => Errand::SetMode(ticket, mode),
            Directive::CallTool(_) => Errand::Tool(ticket),
            Directive::Complete(_) => Errand::Completion(ticket),
            _ => Errand::Quick(ticket),
        };
        let refusal = match errand {
            _ if self.directives.open().count() >= MAX_UNANSWERED => {
                Some(Error::not_ready(&self.snapshot.id, "has too many requests that omp has not answered"))
            }
            _ if errand.is_slow() && self.phase.is_stopping() => Some(cancelled()),
            Errand::Completion(_) if let Some(limit) = self.limit_on_next_call() => Some(limit.refusal()),
            Errand::SetMode(_, mode) if let Some(gap) = self.omp.gap_in_mode(mode) => {
                Some(Code::Unsupported.error(gap))
            }
            _ => self.lacks(directive.needs()),
        };
        if let Some(error) = refusal {
            return self.callers.answer(ticket, Err(error));
        }
        self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the request"));
        if errand.is_slow() {
            self.callers.wait_on(ticket);
        }
        self.queue(errand, directive);
    }

    /// For a directive that has no answer.
    pub(super) fn order(&mut self, directive: Directive) {
        self.queue(Errand::Order, directive);
    }

    pub(super) fn ask_for_pending_work(&mut self) {
        if !self.directives.has_listened {
            self.on_pending_work(self.epoch, None);
        } else if !self.is_asking_for_pending_work() {
            self.queue(Errand::PendingWork(self.epoch), Directive::PendingWork {});
        }
    }

    pub(super) fn is_asking_for_pending_work(&self) -> bool {
        self.directives.open().any(|errand| matches!(errand, Errand::PendingWork(_)))
    }

    fn queue(&mut self, errand: Errand, directive: Directive) {
        self.directives.unsent.push((errand, directive));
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
        for (errand, directive) in std::mem::take(&mut self.directives.unsent) {
            match errand {
                _ if errand.caller().is_some_and(|ticket| !self.callers.is_waiting(ticket)) => {}
                Errand::Completion(_) if self.must_completions_wait() => {
                    self.directives.unsent.push((errand, directive))
                }
                Errand::Completion(ticket) if let Err(limit) = self.admit_completion() => {
                    self.callers.answer(ticket, Err(limit.refusal()));
                }
                Errand::Order => list.push((None, directive)),
                _ => {
                    self.directives.numbered += 1;
                    self.directives.sent.insert(self.directives.numbered, errand);
                    list.push((Some(self.directives.numbered), directive));
                }
            }
        }
        if let Some(dialog) = self.directives.dialog.take_if(|_| !list.is_empty()) {
            self.answer_bridge(dialog, &list);
        }
    }

    /// A call's cost is known only at its end, so under a limit on cost or tokens they go one at a time.
    fn must_completions_wait(&self) -> bool {
        self.has_limit_on_usage() && self.directives.sent.values().any(|errand| matches!(errand, Errand::Completion(_)))
    }

    pub(super) fn answer_bridge(&mut self, dialog: String, answer: &impl serde::Serialize) {
        if !self.phase.is_closing() {
            let value = Some(Data::of(answer).json().to_string());
            self.effects.push(Effect::Write(dialog, Request::ExtensionUiResponse { value, cancelled: None }));
        }
    }

    pub(super) fn on_directive_done(&mut self, number: u64, outcome: Outcome) {
        let Some(errand) = self.directives.sent.remove(&number) else { return };
        match (errand, &outcome) {
            (Errand::SetMode(_, mode), Ok(_)) => {
                self.snapshot.approval_mode = Some(mode);
                self.notice(&format!("The approval mode is now {mode}"));
            }
            (Errand::PendingWork(epoch), _) => {
                self.on_pending_work(epoch, outcome.as_ref().ok().and_then(|work| work.read().ok()));
            }
            _ => {}
        }
        if let Some(ticket) = errand.caller() {
            self.callers.answer(ticket, outcome.map(Reply::Data).map_err(|reason| Code::Rejected.error(reason)));
        }
        self.send_directives();
    }

    pub(super) fn has_open_directives(&self) -> bool {
        self.directives.open().any(|errand| errand.caller().is_some())
    }

    pub(super) fn has_slow_directives(&self) -> bool {
        self.directives.open().any(Errand::is_slow)
    }

    /// omp's own abort reaches none of them.
    pub(super) fn abort_directives(&mut self) {
        let slow: Vec<_> =
            self.directives.open().filter(|errand| errand.is_slow()).filter_map(Errand::caller).collect();
        if slow.is_empty() {
            return;
        }
        for ticket in slow {
            self.callers.answer(ticket, Err(cancelled()));
        }
        self.directives.sent.retain(|_, errand| !errand.is_slow());
        self.order(Directive::Abort {});
    }
}

pub(super) fn cancelled() -> Error {
    Code::Cancelled.error("the prompt was cancelled")
}
