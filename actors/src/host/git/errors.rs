//! Errors that all git work shares.

use std::fmt::Display;

use crate::api::{Code, Error};

/// With its cure, for an error that becomes a part of another.
pub fn in_one_line(error: &Error) -> String {
    match &error.details.hint {
        Some(hint) => format!("{error}; {hint}"),
        None => error.to_string(),
    }
}

pub fn io_failure(what: impl Display) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Code::WorktreeFailed.error(format!("cannot read {what}: {error}"))
}
