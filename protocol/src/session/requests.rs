//! Matches omp's replies to our requests.

use std::collections::VecDeque;

use super::configure::Change;
use super::fallback::Move;
use super::stop::StopStep;
use super::{Effect, Session, Ticket};
use crate::api::{Delivery, Error};
use crate::omp::Request;
use crate::omp::frame::{Response, ResponseData};
use crate::text::Untrusted;

const MAX_UNANSWERED: usize = 256;
const REMEMBERED_PROMPTS: usize = 64;

/// Why a request was written, and so what its reply leads to.
#[derive(Debug)]
pub(super) enum Purpose {
    /// The session works without it.
    Optional,
    Handshake,
    Refresh,
    /// Holds the epoch at which the turn looked over.
    SettleCheck(u64),
    /// Whether omp answers at all. It holds the epoch too.
    Probe(u64),
    Message(Option<(Ticket, Delivery)>),
    Stop(StopStep),
    Configure(Change),
    Fallback(Move),
}

/// A reply's data, or omp's reason to refuse.
pub(super) type Verdict = Result<ResponseData, Untrusted>;

#[derive(Debug, Default)]
pub(super) struct Requests {
    written: u64,
    /// Oldest first. One stays after its caller has given up, because a late reply still changes the state.
    unanswered: VecDeque<Pending>,
    /// omp acknowledges a prompt before checking it, and may fail the same id afterwards.
    accepted_prompts: VecDeque<String>,
}

#[derive(Debug)]
struct Pending {
    id: String,
    command: String,
    purpose: Purpose,
}

impl Requests {
    pub fn any(&self, wanted: impl Fn(&Purpose) -> bool) -> bool {
        self.unanswered.iter().any(|pending| wanted(&pending.purpose))
    }

    /// Whether `id` is a prompt of the current turn.
    pub fn is_prompt(&self, id: &str) -> bool {
        let is_unanswered = |pending: &Pending| pending.id == id && matches!(pending.purpose, Purpose::Message(_));
        self.accepted_prompts.iter().any(|known| known == id) || self.unanswered.iter().any(is_unanswered)
    }

    pub fn forget_prompts(&mut self) {
        self.accepted_prompts.clear();
    }
}

impl Session {
    pub(super) fn too_many_requests(&self) -> Option<Error> {
        let refusal = || Error::not_ready(&self.snapshot.id, "has too many requests that omp has not answered");
        (self.requests.unanswered.len() >= MAX_UNANSWERED).then(refusal)
    }

    /// Returns its id. Nothing is written once the session is closing.
    pub(super) fn request(&mut self, request: Request, purpose: Purpose) -> String {
        self.requests.written += 1;
        let id = format!("c{}", self.requests.written);
        if !self.phase.is_closing() {
            self.requests.unanswered.push_back(Pending { id: id.clone(), command: request.name(), purpose });
            self.effects.push(Effect::Write(id.clone(), request));
        }
        id
    }

    pub(super) fn on_response(&mut self, response: Response) {
        let Response { id, command, success, error, data } = response;
        let verdict = if success { Ok(data) } else { Err(error.unwrap_or_else(|| Untrusted::new("no reason given"))) };
        let requests = &mut self.requests;
        // A reply to a command that omp does not know has no id.
        let is_answered = |pending: &Pending| id.as_ref().map_or(pending.command == command, |id| pending.id == *id);
        let Some(pending) =
            requests.unanswered.iter().position(is_answered).and_then(|at| requests.unanswered.remove(at))
        else {
            if let Err(reason) = verdict
                && let Some(id) = id.filter(|id| requests.is_prompt(id))
            {
                self.on_prompt_failed(&id, &reason);
            }
            return;
        };
        match pending.purpose {
            Purpose::Optional => {}
            Purpose::Handshake => self.on_handshake(verdict),
            Purpose::Refresh => verdict.iter().for_each(|state| self.apply_state(state)),
            Purpose::SettleCheck(epoch) => self.on_settle_check(epoch, verdict),
            Purpose::Probe(epoch) => self.on_probe_reply(epoch, verdict),
            Purpose::Message(sender) => {
                requests.accepted_prompts.push_front(pending.id.clone());
                requests.accepted_prompts.truncate(REMEMBERED_PROMPTS);
                self.on_message_reply(&pending.id, sender, verdict);
            }
            Purpose::Stop(step) => self.on_stop_reply(step, verdict),
            Purpose::Fallback(change) => self.on_fallback_reply(change, verdict),
            Purpose::Configure(change) => self.on_configure_reply(change, verdict),
        }
    }
}
