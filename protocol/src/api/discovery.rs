//! A session that omp has stored on disk.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Millis, SessionId};
use crate::text::Untrusted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredSession {
    pub omp_session_id: Untrusted,
    pub title: Option<Untrusted>,
    pub cwd: String,
    pub created_at: Option<Millis>,
    pub updated_at: Millis,
    pub model: Option<Untrusted>,
    pub last_status: LastStatus,
    /// The last turn is unfinished. That is a hint of a crash, and no proof.
    pub interrupted: bool,
    /// Written in the last two minutes with no exit marker, so probably open in another omp.
    pub active_elsewhere: bool,
    /// Our session that has it open.
    pub live_id: Option<SessionId>,
    pub source: Source,
    /// The kept worktree that a resume would work in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<WorktreeName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorktreeName {
    pub path: String,
    pub branch: String,
}

words! {
    LastStatus {
        Completed = "completed",
        Error = "error",
        Aborted = "aborted",
        Interrupted = "interrupted",
        Exited = "exited",
        Empty = "empty",
        Unknown = "unknown",
    }

    /// Whose history folder holds the file.
    Source {
        Lemon = "lemon",
        Omp = "omp",
    }
}
