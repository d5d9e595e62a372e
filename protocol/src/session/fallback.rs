//! Moving a session, once, off a model that is withdrawn or keeps failing.

use super::requests::{Purpose, Verdict};
use super::{Effect, Session};
use crate::api::{Delivery, Entry, Prompt};
use crate::omp::Request;
use crate::text::Untrusted;

/// omp would go on to ten attempts, over five minutes.
const FAILED_ATTEMPTS: u32 = 2;

#[derive(Debug)]
pub(super) struct Move {
    to: String,
    cause: Untrusted,
    /// omp has given the turn up, so it must be told to go on.
    pub restarts_turn: bool,
}

/// Another model would refuse a bad or oversized request just the same.
pub(super) fn is_the_models_fault(status: Option<u16>) -> bool {
    !matches!(status, Some(400 | 413 | 422))
}

impl Session {
    pub(super) fn fall_back_from_retry(&mut self, attempt: u32, cause: &Untrusted) {
        if attempt >= FAILED_ATTEMPTS {
            self.fall_back(cause, false);
        }
    }

    /// Returns whether a move has begun.
    pub(super) fn fall_back(&mut self, cause: &Untrusted, restarts_turn: bool) -> bool {
        let current = self.snapshot.model.as_deref();
        let Some(to) = self.opening.fallback_model.take().filter(|to| Some(&**to) != current && !self.closing) else {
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
        if restarts_turn && self.turn.is_some() && self.stop.is_none() {
            match verdict {
                Ok(_) => {
                    let (delivery, prompt) = (Delivery::FollowUp, Prompt::continuation());
                    self.effects.push(Effect::Log(Entry::Message { delivery, text: Untrusted::new(&prompt) }));
                    self.write_prompt(&prompt, delivery, None);
                }
                Err(_) => self.go_on_if_quiet(),
            }
        }
    }
}
