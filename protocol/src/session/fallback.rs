//! Moving a session, once, off a model that is withdrawn or keeps failing.

use super::Session;
use super::messages::OutgoingPrompt;
use super::phase::Phase;
use super::requests::{OmpReply, Purpose};
use crate::api::{Delivery, Prompt, limits};
use crate::omp::Request;
use crate::text::Untrusted;

/// omp would go on to ten attempts, over five minutes.
const FAILED_ATTEMPTS: u32 = 2;

#[derive(Debug)]
pub(super) struct ModelSwitch {
    to: String,
    cause: Untrusted,
    /// omp has given the turn up, so it must be told to go on.
    restarts_turn: bool,
}

/// How providers word a retired model or an empty balance that they report as a bad request.
const REFUSALS_OF_THE_MODEL: [&str; 22] = [
    "valid model",
    "unknown model",
    "no such model",
    "unsupported model",
    "model_not_",
    "model not ",
    "model is not",
    "model does not exist",
    "no endpoints",
    "no longer available",
    "no longer supported",
    "has been deprecated",
    "decommissioned",
    "discontinued",
    "retired",
    "end of life",
    "balance",
    "credit",
    "billing",
    "quota",
    "usage limit",
    "insufficient",
];

/// Another model would refuse a bad or oversized request just the same.
pub(super) fn is_the_models_fault(status: Option<u16>, message: &str) -> bool {
    let message = message.to_lowercase();
    let names_a_missing_model =
        message.contains("model") && ["does not exist", "not found"].iter().any(|words| message.contains(words));
    let is_refusal_of_the_model =
        names_a_missing_model || REFUSALS_OF_THE_MODEL.iter().any(|words| message.contains(words));
    !matches!(status, Some(400 | 413 | 422)) || is_refusal_of_the_model
}

impl Session {
    pub(super) fn fall_back_from_retry(&mut self, attempt: u32, cause: &Untrusted) {
        if attempt >= FAILED_ATTEMPTS {
            self.fall_back(cause, false);
        }
    }

    pub(super) fn is_falling_back_to_restart(&self) -> bool {
        self.requests.any(|purpose| matches!(purpose, Purpose::Fallback(switch) if switch.restarts_turn))
    }

    /// Does nothing where there is no other model to move to.
    pub(super) fn fall_back(&mut self, cause: &Untrusted, restarts_turn: bool) {
        // Taken, so that it is tried only once.
        let Some(to) = self.options.fallback_model.take() else { return };
        if self.snapshot.model.as_deref() == Some(&*to) || self.phase.is_closing() {
            return;
        }
        let Some((provider, id)) = to.split_once('/') else { return };
        let request = Request::SetModel { provider: provider.to_owned(), model_id: id.to_owned() };
        let switch = ModelSwitch { to: to.to_string(), cause: cause.clone(), restarts_turn };
        self.request(request, Purpose::Fallback(switch));
    }

    pub(super) fn on_fallback_reply(&mut self, ModelSwitch { to, cause, restarts_turn }: ModelSwitch, reply: OmpReply) {
        let from = self.snapshot.model.clone().unwrap_or_default();
        match &reply {
            Ok(_) => self.notice(&format!(
                "Moved from {from} to the fallback model {to}, after: {}",
                cause.line(limits::ACTIVITY)
            )),
            Err(reason) => self.notice(&format!("Could not move to the fallback model {to}: {reason}")),
        }
        self.refresh();
        if !restarts_turn || !matches!(self.phase, Phase::Turn(_)) {
            return;
        }
        if reply.is_ok() {
            let text = &Prompt::continuation();
            self.write_prompt(OutgoingPrompt { text, delivery: Delivery::FollowUp, sender: None, is_logged: false });
        } else {
            self.go_on_if_quiet();
        }
    }
}
