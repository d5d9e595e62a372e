//! Moving a session, once, off a model that is withdrawn or keeps failing.

use super::Session;
use super::messages::Outgoing;
use super::phase::Phase;
use super::requests::{Purpose, Verdict};
use crate::api::{Delivery, Prompt};
use crate::omp::Request;
use crate::text::Untrusted;

/// omp would go on to ten attempts, over five minutes.
const FAILED_ATTEMPTS: u32 = 2;

#[derive(Debug)]
pub(super) struct Move {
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

    pub(super) fn is_moving_to_restart(&self) -> bool {
        self.requests.any(|purpose| matches!(purpose, Purpose::Fallback(change) if change.restarts_turn))
    }

    /// Returns whether a move has begun.
    pub(super) fn fall_back(&mut self, cause: &Untrusted, restarts_turn: bool) -> bool {
        let current = self.snapshot.model.as_deref();
        let Some(to) =
            self.opening.fallback_model.take().filter(|to| Some(&**to) != current && !self.phase.is_closing())
        else {
            return false;
        };
        let Some((provider, id)) = to.split_once('/') else { return false };
        let request = Request::SetModel { provider: provider.to_owned(), model_id: id.to_owned() };
        self.request(request, Purpose::Fallback(Move { to: to.to_string(), cause: cause.clone(), restarts_turn }));
        true
    }

    pub(super) fn on_fallback_reply(&mut self, Move { to, cause, restarts_turn }: Move, verdict: Verdict) {
        let from = self.snapshot.model.clone().unwrap_or_default();
        match &verdict {
            Ok(_) => self.notice(&format!("Moved from {from} to the fallback model {to}, after: {}", cause.line(200))),
            Err(reason) => self.notice(&format!("Could not move to the fallback model {to}: {reason}")),
        }
        self.refresh();
        if restarts_turn && matches!(self.phase, Phase::Turn(_)) {
            match verdict {
                Ok(_) => {
                    let text = &Prompt::continuation();
                    self.write_prompt(Outgoing { text, delivery: Delivery::FollowUp, sender: None, is_logged: false });
                }
                Err(_) => self.go_on_if_quiet(),
            }
        }
    }
}
