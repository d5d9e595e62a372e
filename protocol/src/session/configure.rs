//! Changing an open session. The model and the thinking level go one after another, with nothing rolled back.

use super::requests::{Purpose, Verdict};
use super::{Reply, Session, Ticket};
use crate::api::{Code, Error, ModelSelector, Step, Thinking, limits};
use crate::omp::Request;
use crate::text::Untrusted;

#[derive(Debug)]
pub(super) struct Change {
    ticket: Ticket,
    /// The step that omp is to answer.
    step: Step,
    thinking: Option<Thinking>,
    applied: Vec<Step>,
}

impl Change {
    fn failure(&self, cause: Error) -> Error {
        if self.applied.is_empty() {
            return cause;
        }
        let applied: Vec<_> = self.applied.iter().map(|step| step.as_str()).collect();
        let message = format!("applied {}, but the {} step failed: {cause}", applied.join(" and "), self.step);
        let mut error = Code::PartiallyApplied
            .error(message)
            .hint("nothing was rolled back; `lemon-omp show` has what is in effect");
        (error.details.applied, error.details.failed_step) = (self.applied.clone(), Some(self.step));
        error
    }
}

impl Session {
    pub(super) fn configure(&mut self, ticket: Ticket, model: Option<ModelSelector>, thinking: Option<Thinking>) {
        if let Some(refusal) = self.too_many_requests() {
            return self.callers.answer(ticket, Err(refusal));
        }
        let change = Change { ticket, step: Step::Model, thinking, applied: Vec::new() };
        // A model's id may hold further slashes.
        match model.as_ref().map(|model| model.split_once('/').filter(|(_, id)| !id.is_empty())) {
            Some(Some((provider, id))) => {
                self.take_step(change, Request::SetModel { provider: provider.to_owned(), model_id: id.to_owned() });
            }
            Some(None) => {
                let error = Code::InvalidParams.error("the model must be a full provider/id").field("model");
                self.callers.answer(ticket, Err(error.hint("`lemon-omp models` lists them")));
            }
            None if thinking.is_some() => self.next_step(change),
            None => {
                self.callers.answer(ticket, Err(Code::InvalidParams.error("give a model, a thinking level, or both")))
            }
        }
    }

    pub(super) fn rename(&mut self, ticket: Ticket, title: &Untrusted) {
        self.set_title(title);
        self.callers.answer(ticket, Ok(Reply::Done));
    }

    pub(super) fn set_title(&mut self, title: &Untrusted) {
        if let Some(title) = title.line(limits::TITLE).unless_blank() {
            self.request(Request::SetSessionName { name: title.to_string() }, Purpose::Optional);
            self.snapshot.title = Some(title);
            self.changed();
        }
    }

    fn next_step(&mut self, mut change: Change) {
        // A caller that has been told "outcome unknown" gets no further change behind its back.
        match change.thinking.take().filter(|_| self.callers.is_waiting(change.ticket)) {
            Some(level) => {
                self.take_step(Change { step: Step::Thinking, ..change }, Request::SetThinkingLevel { level })
            }
            None => self.take_step(Change { step: Step::Snapshot, ..change }, Request::GetState),
        }
    }

    fn take_step(&mut self, change: Change, request: Request) {
        self.callers.on_silence(change.ticket, change.failure(Error::outcome_unknown(&self.snapshot.id, "the change")));
        self.request(request, Purpose::Configure(change));
    }

    pub(super) fn on_configure_reply(&mut self, mut change: Change, verdict: Verdict) {
        match verdict {
            Ok(state) if change.step == Step::Snapshot => {
                self.apply_state(&state);
                self.callers.answer(change.ticket, Ok(Reply::Done));
            }
            Ok(_) => {
                change.applied.push(change.step);
                self.next_step(change);
            }
            Err(reason) => {
                let refusal =
                    Code::Rejected.error(format!("omp refused: {reason}")).hint("`lemon-omp models` lists the models");
                self.callers.answer(change.ticket, Err(change.failure(refusal)));
                self.refresh();
            }
        }
    }
}
