//! Matches omp's replies to our requests.

use std::collections::VecDeque;

use super::configure::Reconfiguration;
use super::fallback::ModelSwitch;
use super::stop::StopStep;
use super::{Effect, Session, Ticket};
use crate::api::{Delivery, Error, Result};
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
    Configure(Reconfiguration),
    Fallback(ModelSwitch),
}

/// A reply's data, or omp's reason to refuse.
pub(super) type OmpReply = Result<ResponseData, Untrusted>;

#[derive(Debug, Default)]
pub(super) struct Requests {
    written: u64,
    /// Oldest first. One stays after its caller has given up, because a late reply still changes the state.
    unanswered: VecDeque<SentRequest>,
    /// omp acknowledges a prompt before checking it, and may fail the same id afterwards.
    accepted_prompts: VecDeque<String>,
}

#[derive(Debug)]
struct SentRequest {
    id: String,
    command: String,
    purpose: Purpose,
}

impl Requests {
    pub fn any(&self, wanted: impl Fn(&Purpose) -> bool) -> bool {
        self.unanswered.iter().any(|sent| wanted(&sent.purpose))
    }

    pub fn has_unanswered(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// A reply to a command that omp does not know has no id, and answers the oldest request of that command.
    fn take_answered(&mut self, id: Option<&str>, command: &str) -> Option<SentRequest> {
        let at = self.unanswered.iter().position(|sent| match id {
            Some(id) => sent.id == id,
            None => sent.command == command,
        })?;
        self.unanswered.remove(at)
    }

    fn remember_prompt(&mut self, id: String) {
        self.accepted_prompts.push_front(id);
        self.accepted_prompts.truncate(REMEMBERED_PROMPTS);
    }

    /// Whether `id` is a prompt of the current turn.
    pub fn is_prompt(&self, id: &str) -> bool {
        let is_unanswered = |sent: &SentRequest| sent.id == id && matches!(sent.purpose, Purpose::Message(_));
        self.accepted_prompts.iter().any(|known| known == id) || self.unanswered.iter().any(is_unanswered)
    }

    pub fn forget_prompts(&mut self) {
        self.accepted_prompts.clear();
    }
}

impl Session {
    pub(super) fn require_room_for_request(&self) -> Result<()> {
        if self.requests.unanswered.len() >= MAX_UNANSWERED {
            return Err(self.too_many_requests());
        }
        Ok(())
    }

    pub(super) fn too_many_requests(&self) -> Error {
        Error::not_ready(&self.snapshot.id, "has too many requests that omp has not answered")
    }

    /// Returns its id. Nothing is written once the session is closing.
    pub(super) fn request(&mut self, request: Request, purpose: Purpose) -> String {
        self.requests.written += 1;
        let id = format!("c{}", self.requests.written);
        if !self.phase.is_closing() {
            self.requests.unanswered.push_back(SentRequest { id: id.clone(), command: request.name(), purpose });
            self.effects.push(Effect::Write(id.clone(), request));
        }
        id
    }

    pub(super) fn on_response(&mut self, response: Response) {
        let Response { id, command, success, error, data } = response;
        let reply = if success { Ok(data) } else { Err(error.unwrap_or_else(|| Untrusted::new("no reason given"))) };
        let Some(sent) = self.requests.take_answered(id.as_deref(), &command) else {
            if let Err(reason) = reply
                && let Some(id) = id
                && self.requests.is_prompt(&id)
            {
                self.on_prompt_failed(&id, &reason);
            }
            return;
        };
        match sent.purpose {
            Purpose::Optional => {}
            Purpose::Handshake => self.on_handshake(reply),
            Purpose::Refresh => self.on_refresh_reply(reply),
            Purpose::SettleCheck(epoch) => self.on_settle_check(epoch, reply),
            Purpose::Probe(epoch) => self.on_probe_reply(epoch, reply),
            Purpose::Message(sender) => {
                self.requests.remember_prompt(sent.id.clone());
                self.on_message_reply(&sent.id, sender, reply);
            }
            Purpose::Stop(step) => self.on_stop_reply(step, reply),
            Purpose::Fallback(switch) => self.on_fallback_reply(switch, reply),
            Purpose::Configure(change) => self.on_configure_reply(change, reply),
        }
    }
}
