//! The session's client, where it has one: what it is told, and the requests that wait for its answer.

use super::directives::cancelled;
use super::{Effect, Reply, Session, Ticket};
use crate::api::script::Outcome;
use crate::api::{ClientRequest, Code, Data, Entry, Error, Name, Result, Update};
use crate::text::Untrusted;

const MAX_REQUESTS: usize = 64;

impl Session {
    pub(super) fn has_client_requests(&self) -> bool {
        !self.client_requests.is_empty()
    }

    pub(super) fn tell_client(&mut self, update: impl FnOnce() -> Update) {
        if self.options.has_client {
            self.effects.push(Effect::Update(update()));
        }
    }

    pub(super) fn say(&mut self, ticket: Ticket, text: Untrusted) {
        self.tell_client(|| Update::Text(text.clone()));
        self.log(Entry::Say { text });
        self.changed();
        self.callers.answer(ticket, Ok(Reply::Done));
    }

    pub(super) fn ask_client(&mut self, ticket: Ticket, method: Name, params: Data) {
        if let Err(refusal) = self.check_client_request() {
            self.callers.answer(ticket, Err(refusal));
            return;
        }
        self.callers.wait_without_deadline(ticket);
        self.client_requests.push(ticket);
        self.changed();
        self.tell_client(|| Update::Request(ClientRequest { request_id: ticket.0, method, params }));
    }

    fn check_client_request(&self) -> Result<()> {
        let id = &self.snapshot.id;
        if !self.options.has_client {
            let refusal = Code::NoClient.error(format!("session {id} has no client to ask"));
            return Err(refusal.hint("a session has one if an editor opened it"));
        }
        if self.phase.is_stopping() {
            return Err(cancelled());
        }
        if self.client_requests.len() >= MAX_REQUESTS {
            return Err(Error::not_ready(id, "has too many requests that its client has not answered"));
        }
        Ok(())
    }

    pub(super) fn on_client_answer(&mut self, ticket: Ticket, request: Ticket, outcome: Outcome) {
        let Some(at) = self.client_requests.iter().position(|open| *open == request) else {
            self.callers.answer(ticket, Err(Code::NotFound.error("that request is no longer open")));
            return;
        };
        self.client_requests.remove(at);
        let refused = |reason| Code::Rejected.error(format!("the client refused: {reason}"));
        self.callers.answer(request, outcome.map(Reply::Data).map_err(refused));
        self.callers.answer(ticket, Ok(Reply::Done));
        self.changed();
    }

    pub(super) fn withdraw_requests_of(&mut self, ticket: Ticket) {
        self.withdraw_approval_of(ticket);
        if let Some(at) = self.client_requests.iter().position(|open| *open == ticket) {
            self.client_requests.remove(at);
            self.fail_client_request(ticket, cancelled());
            self.changed();
        }
    }

    pub(super) fn withdraw_client_requests(&mut self, because: &Error) {
        for request in std::mem::take(&mut self.client_requests) {
            self.fail_client_request(request, because.clone());
        }
    }

    fn fail_client_request(&mut self, request: Ticket, error: Error) {
        self.callers.answer(request, Err(error));
        self.tell_client(|| Update::RequestOver(request.0));
    }
}
