//! The errors of a merge that changed nothing.

use std::fmt::Display;

use super::errors::in_one_line;
use crate::api::{Code, Error};
use crate::text::Untrusted;

const NAMED_FILES: usize = 20;

pub fn new(message: impl Display, cure: impl Display) -> Error {
    Code::MergeRefused.error(message).hint(cure)
}

/// For a failure of the user's git or hooks.
pub fn to_mend(message: impl Display) -> Error {
    new(message, "mend the cause and merge again")
}

pub fn midway(folder: &str) -> Error {
    let message = format!("nothing was merged, because {folder} is in the middle of a merge, rebase or the like");
    new(message, "finish or abort that first")
}

pub fn stopped() -> Error {
    new("nothing was merged, because the supervisor was stopped", "merge again")
}

/// The message names the first few, and the details hold them all.
pub fn with_files(code: Code, what: &str, files: Vec<String>) -> Error {
    let (named, unnamed) = files.split_at(files.len().min(NAMED_FILES));
    let rest = if unnamed.is_empty() { String::new() } else { format!(" and {} more", unnamed.len()) };
    let mut error = code.error(format!("{what}: {}{rest}", named.join(", ")));
    error.details.files = files.into_iter().map(Untrusted::from).collect();
    error
}

/// Why a merge was refused and what to do, for a sentence that already says that nothing was merged.
pub fn cause(refusal: &Error) -> Untrusted {
    let whole = in_one_line(refusal);
    let openings = ["nothing was merged, because of ", "nothing was merged, because ", "nothing was merged: "];
    Untrusted::new(openings.iter().find_map(|opening| whole.strip_prefix(opening)).unwrap_or(&whole))
}
