//! Changing an open session. The model and the thinking level go one after another, with nothing rolled back.

use super::requests::{OmpReply, Purpose};
use super::{Reply, Session, Ticket};
use crate::api::{Code, Error, ModelSelector, Remedy, Result, Step, Thinking, limits};
use crate::omp::Request;
use crate::text::Untrusted;

#[derive(Debug)]
pub(super) struct Reconfiguration {
    ticket: Ticket,
    /// The step that omp is to answer.
    step: Step,
    thinking: Option<Thinking>,
    applied: Vec<Step>,
}

impl Reconfiguration {
    fn failure(&self, cause: Error) -> Error {
        if self.applied.is_empty() {
            return cause;
        }
        let applied: Vec<_> = self.applied.iter().map(|step| step.as_str()).collect();
        let message = format!("applied {}, but the {} step failed: {cause}", applied.join(" and "), self.step);
        let mut error = Code::PartiallyApplied.error(message).remedy(Remedy::CheckConfiguration);
        error.details.applied = self.applied.clone();
        error.details.failed_step = Some(self.step);
        error
    }
}

impl Session {
    pub(super) fn configure(&mut self, ticket: Ticket, model: Option<ModelSelector>, thinking: Option<Thinking>) {
        let change = Reconfiguration { ticket, step: Step::Model, thinking, applied: Vec::new() };
        if let Err(refusal) = self.begin_reconfiguration(change, model) {
            self.callers.answer(ticket, Err(refusal));
        }
    }

    fn begin_reconfiguration(&mut self, change: Reconfiguration, model: Option<ModelSelector>) -> Result<()> {
        self.require_room_for_request()?;
        match model {
            Some(model) => self.take_step(change, set_model_request(&model)?),
            None if change.thinking.is_some() => self.next_step(change),
            None => return Err(Code::InvalidParams.error("give a model, a thinking level, or both")),
        }
        Ok(())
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

    fn next_step(&mut self, mut change: Reconfiguration) {
        let thinking = change.thinking.take();
        match thinking {
            // A caller that has been told "outcome unknown" gets no further change behind its back.
            Some(level) if self.callers.is_waiting(change.ticket) => {
                change.step = Step::Thinking;
                self.take_step(change, Request::SetThinkingLevel { level });
            }
            _ => {
                change.step = Step::Snapshot;
                self.take_step(change, Request::GetState);
            }
        }
    }

    fn take_step(&mut self, change: Reconfiguration, request: Request) {
        let unknown = Error::outcome_unknown(&self.snapshot.id, "the change");
        self.callers.set_timeout_error(change.ticket, change.failure(unknown));
        self.request(request, Purpose::Configure(change));
    }

    pub(super) fn on_configure_reply(&mut self, mut change: Reconfiguration, reply: OmpReply) {
        match reply {
            Ok(state) if change.step == Step::Snapshot => {
                self.apply_state(&state);
                self.callers.answer(change.ticket, Ok(Reply::Done));
            }
            Ok(_) => {
                change.applied.push(change.step);
                self.next_step(change);
            }
            Err(reason) => {
                let refusal = Code::Rejected.error(format!("omp refused: {reason}")).remedy(Remedy::ListModels);
                self.callers.answer(change.ticket, Err(change.failure(refusal)));
                self.refresh();
            }
        }
    }
}

fn set_model_request(model: &ModelSelector) -> Result<Request> {
    // A model's id may hold further slashes.
    match model.split_once('/') {
        Some((provider, id)) if !id.is_empty() => {
            Ok(Request::SetModel { provider: provider.to_owned(), model_id: id.to_owned() })
        }
        _ => {
            let error = Code::InvalidParams.error("the model must be a full provider/id").field("model");
            Err(error.remedy(Remedy::ListModels))
        }
    }
}
