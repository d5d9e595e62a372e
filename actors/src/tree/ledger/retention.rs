//! What may go once a session is old.

use std::collections::HashMap;

use rusqlite::{Result, params};

use super::Store;
use super::records::Column;
use crate::api::{Millis, Snapshot};

/// Without its row, a dropped task's worktree would be taken for new work, and its followers would start without it.
const FORGET_TASK: &str = "DELETE FROM tasks WHERE id = ?1 AND is_over AND id NOT IN (SELECT id FROM worktrees)
                           AND NOT EXISTS (SELECT 1 FROM tasks WHERE NOT is_over AND instr(record, ?1))";

impl Store {
    /// Takes the details out of some sessions that ended before `cutoff`, and returns whether there may be more. What a
    /// resume needs stays, and so do the totals.
    pub fn expire(&mut self, cutoff: Millis) -> Result<bool> {
        const BATCH: usize = 100;
        let old: Vec<Snapshot> = self.records(
            "SELECT rowid, snapshot FROM sessions WHERE ended_at < ? AND NOT expired LIMIT ?",
            params![cutoff, BATCH],
        )?;
        let transaction = self.connection.transaction()?;
        for session in &old {
            transaction.execute(
                "UPDATE sessions SET expired = TRUE, snapshot = ? WHERE id = ?",
                params![Column(&session.without_details()), &*session.id],
            )?;
            transaction.execute("DELETE FROM log WHERE session = ?", [&*session.id])?;
            transaction.execute(FORGET_TASK, [&*session.id])?;
            transaction.execute("DELETE FROM approvals WHERE session = ?", [&*session.id])?;
            transaction.execute("DELETE FROM calls WHERE session = ?", [&*session.id])?;
        }
        transaction.commit()?;
        Ok(old.len() == BATCH)
    }

    /// By omp's id, the stored sessions whose runs all ended before `cutoff` and left no worktree. Each comes with the
    /// time before which its file cannot be of our making.
    pub fn unneeded_histories(&self, cutoff: Millis) -> Result<HashMap<String, Millis>> {
        let sql = "SELECT omp_session_id, iif(max(began_history), 0, min(started_at)) FROM sessions
                   WHERE omp_session_id IS NOT NULL GROUP BY omp_session_id
                   HAVING min(ifnull(ended_at < ?, FALSE)) AND max(began_history IS NOT FALSE)
                   AND NOT max(worktree IS NOT NULL AND worktree IN (
                       SELECT id FROM worktrees UNION SELECT content ->> '$.id' FROM set_aside WHERE source = 'worktrees'
                   ))";
        self.connection.prepare(sql)?.query_map([cutoff], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    }
}
