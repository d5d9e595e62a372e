//! What was pushed where for a task. It is the only proof that a commit on a remote is ours to replace.

use rusqlite::{OptionalExtension, Result, params};

use super::Store;
use crate::api::SessionId;

#[derive(Clone)]
pub struct Publication {
    pub task: SessionId,
    pub remote: String,
    pub branch: String,
    /// The last commit that the remote is known to have taken.
    pub pushed: Option<String>,
    /// One whose push has begun, and may or may not have arrived.
    pub pending: Option<String>,
    /// A digest of all that `pushed` was made from.
    pub source: Option<String>,
}

impl Store {
    /// The last one that a push has reached.
    pub fn published_branch(&self, task: &SessionId, remote: &str) -> Result<Option<String>> {
        let query =
            "SELECT branch FROM publications WHERE task = ? AND remote = ? AND pushed NOT NULL ORDER BY rowid DESC";
        self.connection.query_row(query, [&**task, remote], |row| row.get(0)).optional()
    }

    /// An empty one if nothing was pushed there.
    pub fn publication(&self, task: SessionId, remote: String, branch: String) -> Result<Publication> {
        let query = "SELECT pushed, pending, source FROM publications WHERE task = ? AND remote = ? AND branch = ?";
        let row = self.connection.query_row(query, [&*task, &remote, &branch], |row| row.try_into()).optional()?;
        let (pushed, pending, source) = row.unwrap_or_default();
        Ok(Publication { task, remote, branch, pushed, pending, source })
    }

    pub fn save_publication(&self, publication: &Publication) -> Result<()> {
        let Publication { task, remote, branch, pushed, pending, source } = publication;
        self.connection.execute(
            "INSERT OR REPLACE INTO publications (task, remote, branch, pushed, pending, source) VALUES (?, ?, ?, ?, ?, ?)",
            params![&**task, remote, branch, pushed, pending, source],
        )?;
        Ok(())
    }
}
