//! What we ask of the bridge. It keeps one dialog open for that, and each answer to it is a list of directives.

use super::{Effect, Reply, Session, Ticket};
use crate::api::script::Outcome;
use crate::api::{Code, Data, Error};
use crate::omp::Request;
use crate::omp::bridge::{Ability, Directive};

const MAX_UNANSWERED: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Directives {
    dialog: Option<String>,
    unsent: Vec<(Option<Ticket>, Directive)>,
    /// Those that run until they are done or the turn is cancelled.
    slow: Vec<Ticket>,
}

impl Session {
    pub(super) fn lacks(&self, needs: impl IntoIterator<Item = Ability>) -> Option<Error> {
        let missing = needs.into_iter().find(|ability| !self.omp.bridge.abilities.contains(ability))?;
        Some(
            Code::Unsupported
                .error(format!("this omp does not let the bridge {}", missing.in_words()))
                .hint("use omp 18.2"),
        )
    }

    pub(super) fn direct(&mut self, ticket: Ticket, directive: Directive) {
        let refusal = match directive {
            _ if self.directives.slow.len() + self.directives.unsent.len() >= MAX_UNANSWERED => {
                Some(Error::not_ready(&self.snapshot.id, "has too many requests that omp has not answered"))
            }
            Directive::Complete(_) | Directive::CallTool(_) if self.stop.is_some() => Some(cancelled()),
            Directive::Complete(_) if let Some(limit) = self.spent_limit() => Some(limit.refusal()),
            _ => self.lacks(directive.needs()),
        };
        if let Some(error) = refusal {
            return self.callers.answer(ticket, Err(error));
        }
        self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the request"));
        if matches!(directive, Directive::Complete(_) | Directive::CallTool(_)) {
            self.callers.wait_on(ticket);
            self.directives.slow.push(ticket);
        }
        self.queue_directive(Some(ticket), directive);
    }

    pub(super) fn queue_directive(&mut self, ticket: Option<Ticket>, directive: Directive) {
        self.directives.unsent.push((ticket, directive));
        self.send_directives();
    }

    pub(super) fn on_listening(&mut self, dialog: String) {
        self.directives.dialog = Some(dialog);
        self.send_directives();
    }

    fn send_directives(&mut self) {
        let Directives { dialog, unsent, .. } = &mut self.directives;
        unsent.retain(|(ticket, _)| ticket.is_none_or(|ticket| self.callers.is_waiting(ticket)));
        if let Some(dialog) = dialog.take_if(|_| !unsent.is_empty()) {
            let list: Vec<_> =
                unsent.drain(..).map(|(ticket, directive)| (ticket.map(|ticket| ticket.0), directive)).collect();
            self.answer_bridge(dialog, &list);
        }
    }

    pub(super) fn answer_bridge(&mut self, dialog: String, answer: &impl serde::Serialize) {
        if !self.closing {
            let value = Some(Data::of(answer).json().to_string());
            self.effects.push(Effect::Write(dialog, Request::ExtensionUiResponse { value, cancelled: None }));
        }
    }

    pub(super) fn on_directive_done(&mut self, ticket: Ticket, outcome: Outcome) {
        self.directives.slow.retain(|slow| *slow != ticket);
        self.callers.answer(ticket, outcome.map(Reply::Data).map_err(|reason| Code::Rejected.error(reason)));
    }

    pub(super) fn has_slow_directives(&self) -> bool {
        !self.directives.slow.is_empty()
    }

    /// omp's own abort reaches none of them.
    pub(super) fn abort_directives(&mut self) {
        let slow = std::mem::take(&mut self.directives.slow);
        slow.iter().for_each(|ticket| self.callers.answer(*ticket, Err(cancelled())));
        if !slow.is_empty() {
            self.queue_directive(None, Directive::Abort {});
        }
    }
}

pub(super) fn cancelled() -> Error {
    Code::Cancelled.error("the prompt was cancelled")
}
