//! The session's client, where it has one: what it is told, and the requests that wait for its answer.

use super::{Effect, Reply, Session, Ticket};
use crate::api::script::Outcome;
use crate::api::{ClientRequest, Code, Data, Entry, Error, Name, Update};
use crate::text::Untrusted;

const MAX_REQUESTS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Client {
    requests: Vec<Ticket>,
}

impl Session {
    pub(super) fn has_client_requests(&self) -> bool {
        !self.client.requests.is_empty()
    }

    pub(super) fn tell_client(&mut self, update: impl FnOnce() -> Update) {
        if self.opening.has_client {
            self.effects.push(Effect::Update(update()));
        }
    }

    pub(super) fn say(&mut self, ticket: Ticket, text: Untrusted) {
        self.tell_client(|| Update::Text(text.clone()));
        self.effects.push(Effect::Log(Entry::Say { text }));
        self.changed();
        self.callers.answer(ticket, Ok(Reply::Done));
    }

    pub(super) fn ask_client(&mut self, ticket: Ticket, method: Name, params: Data) {
        let id = &self.snapshot.id;
        let refusal = match () {
            () if !self.opening.has_client => Code::NoClient
                .error(format!("session {id} has no client to ask"))
                .hint("a session has one if an editor opened it, through `lemon-omp acp`"),
            () if self.phase.is_stopping() => super::directives::cancelled(),
            () if self.client.requests.len() >= MAX_REQUESTS => {
                Error::not_ready(id, "has too many requests that its client has not answered")
            }
            () => {
                self.callers.wait_on(ticket);
                self.client.requests.push(ticket);
                self.changed();
                return self.tell_client(|| Update::Request(ClientRequest { request_id: ticket.0, method, params }));
            }
        };
        self.callers.answer(ticket, Err(refusal));
    }

    pub(super) fn on_client_answer(&mut self, ticket: Ticket, request: Ticket, outcome: Outcome) {
        let Some(at) = self.client.requests.iter().position(|open| *open == request) else {
            return self.callers.answer(ticket, Err(Code::NotFound.error("that request is no longer open")));
        };
        self.client.requests.remove(at);
        let refused = |reason| Code::Rejected.error(format!("the client refused: {reason}"));
        self.callers.answer(request, outcome.map(Reply::Data).map_err(refused));
        self.callers.answer(ticket, Ok(Reply::Done));
        self.changed();
    }

    pub(super) fn withdraw_questions_of(&mut self, ticket: Ticket) {
        self.withdraw_approval_of(ticket);
        if self.client.requests.extract_if(.., |request| *request == ticket).count() > 0 {
            self.callers.answer(ticket, Err(super::directives::cancelled()));
            self.tell_client(|| Update::RequestOver(ticket.0));
            self.changed();
        }
    }

    pub(super) fn withdraw_client_requests(&mut self, because: &Error) {
        for request in std::mem::take(&mut self.client.requests) {
            self.callers.answer(request, Err(because.clone()));
            self.tell_client(|| Update::RequestOver(request.0));
        }
    }
}
