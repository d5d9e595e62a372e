//! How the fleet's own failures are worded.

use std::fmt::Display;

use lemon_omp_present::phrases;
use lemon_omp_protocol::api::{Code, Error, Remedy, Slug};

pub fn nats_failed(cause: impl Display) -> Error {
    Code::HostUnreachable.error(format!("NATS failed: {cause}")).remedy(Remedy::ListHosts)
}

pub fn not_connected() -> Error {
    nats_failed("this host is not connected to it")
}

pub fn subscription_ended() -> Error {
    nats_failed("the subscription has ended")
}

pub fn not_sent(host: &str) -> Error {
    Code::HostUnreachable.error(format!("the host {host} is unreachable; nothing was sent")).remedy(Remedy::ListHosts)
}

/// Of a request that changes nothing.
pub fn no_answer(host: &str) -> Error {
    Code::HostUnreachable.error(format!("the host {host} did not answer")).remedy(Remedy::ListHosts)
}

/// Of a request that changes something.
pub fn outcome_unknown(host: &str) -> Error {
    Code::OutcomeUnknown
        .error(format!("the host {host} did not answer, and may have done it (outcome unknown)"))
        .remedy(Remedy::CheckSessions)
}

/// For what was not found, and may be on a host that did not answer.
pub fn naming_silent_hosts(mut error: Error, silent: &[Slug]) -> Error {
    if !silent.is_empty() {
        error.message = format!("{error} ({})", phrases::unreachable(silent)).into();
    }
    error
}
