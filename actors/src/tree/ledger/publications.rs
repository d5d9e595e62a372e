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
    /// With no `branch`, the one that was last saved for this remote.
    pub fn publication(&self, task: &SessionId, remote: &str, branch: Option<&str>) -> Result<Option<Publication>> {
        let query = "SELECT branch, pushed, pending, source FROM publications
                     WHERE task = ?1 AND remote = ?2 AND branch = coalesce(?3, branch) ORDER BY rowid DESC";
        self.connection
            .query_row(query, params![&**task, remote, branch], |row| {
                Ok(Publication {
                    task: task.clone(),
                    remote: remote.to_owned(),
                    branch: row.get(0)?,
                    pushed: row.get(1)?,
                    pending: row.get(2)?,
                    source: row.get(3)?,
                })
            })
            .optional()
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
