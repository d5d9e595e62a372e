//! Telling a failure that would stop any task from one that is a task's own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::{HoldCause, Millis, Park, limits};
use crate::text::Untrusted;

/// A longer wait is cut to this, since one more try costs nothing.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// omp appends the headers' wait to the message in this form.
const RETRY_HINT: &str = "retry-after-ms=";

/// Some providers report these as a bad or forbidden request.
const WORDS_OF_A_LIMIT: [&str; 7] =
    ["balance", "credit", "billing", "quota", "usage limit", "rate limit", "rate_limit"];
const WORDS_OF_A_KEY: [&str; 3] = ["api key", "api_key", "api-key"];
/// For a failure with no HTTP status.
const WORDS_OF_AN_OUTAGE: [&str; 10] = [
    "connect",
    "econn",
    "enotfound",
    "fetch failed",
    "network",
    "socket",
    "timed out",
    "timeout",
    "overloaded",
    "unavailable",
];

/// A failure that is probably not the task's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub cause: HoldCause,
    pub error: Untrusted,
    /// As the provider has asked.
    pub retry_at: Option<Millis>,
}

impl Fault {
    /// `None` where the request itself is at fault, or the model that it names.
    pub fn of_model_call(status: Option<u16>, message: &Untrusted, now: Millis) -> Option<Self> {
        let text = message.to_lowercase();
        let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let cause = match status {
            Some(402 | 429) => HoldCause::Limit,
            Some(400 | 401 | 403) | None if has_any(&WORDS_OF_A_LIMIT) => HoldCause::Limit,
            Some(401 | 403) => HoldCause::Key,
            Some(400) | None if has_any(&WORDS_OF_A_KEY) => HoldCause::Key,
            Some(408 | 500..) => HoldCause::Outage,
            None if has_any(&WORDS_OF_AN_OUTAGE) => HoldCause::Outage,
            Some(_) | None => return None,
        };
        let retry_at = requested_wait(&text).map(|wait| now + wait.min(LONGEST_WAIT).as_millis() as u64);
        Some(Self { cause, error: message.line(limits::ERROR), retry_at })
    }

    pub fn of_omp(error: &Untrusted) -> Self {
        Self { cause: HoldCause::Omp, error: error.line(limits::ERROR), retry_at: None }
    }

    /// What the session that met it is parked with. `model` is its `provider/id`.
    pub fn park(&self, model: Option<&str>) -> Park {
        self.cause.park(model.and_then(provider_of), Some(&self.error), self.retry_at)
    }
}

pub fn provider_of(model: &str) -> Option<&str> {
    model.split_once('/').map(|(provider, _)| provider)
}

fn requested_wait(message: &str) -> Option<Duration> {
    let (_, after) = message.split_once(RETRY_HINT)?;
    let digits = after.split(|letter: char| !letter.is_ascii_digit()).next()?;
    digits.parse().ok().map(Duration::from_millis)
}
