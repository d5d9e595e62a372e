//! What can be wrong with the ledger's file, and the cure.

use std::path::Path;

use rusqlite::ErrorCode;

use crate::api::{Code, Error};
use crate::host::folders;

#[derive(Clone)]
pub enum Fault {
    /// The state folder had a ledger, and had none when this supervisor started.
    Missing,
    /// The supervisor has the file open, and so still holds all of it.
    Unlinked,
    Damaged(String),
}

impl Fault {
    /// `None` for a failure that may pass, such as a full disk.
    pub fn behind(error: &rusqlite::Error) -> Option<Self> {
        let is_damage = matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase));
        is_damage.then(|| Self::Damaged(error.to_string()))
    }

    pub fn error(&self, state_dir: &Path) -> Error {
        let ledger = folders::ledger(state_dir).display().to_string();
        let mark = folders::ledger_mark(state_dir).display().to_string();
        let (what, cure) = match self {
            Self::Missing => (
                "was deleted or emptied".to_owned(),
                format!("run `lemon-omp stop`, then restore it from a backup; or remove {mark} to begin an empty one"),
            ),
            Self::Unlinked => (
                "was deleted or replaced while in use".to_owned(),
                format!(
                    "the daemon still holds all of it: run `lemon-omp backup FILE`, then `lemon-omp stop`, and move FILE to {ledger}"
                ),
            ),
            Self::Damaged(cause) => (
                format!("is damaged ({cause})"),
                format!(
                    "run `lemon-omp stop`, move it aside, and restore it from a backup; with none, also remove {mark} to begin an empty one"
                ),
            ),
        };
        Code::Unavailable.error(format!("the ledger {ledger} {what}, so no session can start")).hint(cure)
    }
}
