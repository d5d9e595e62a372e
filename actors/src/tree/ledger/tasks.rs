//! Tasks. Their records are types of the tasks actor, which the ledger stores without knowing them.

use std::sync::Arc;

use rusqlite::{OptionalExtension, Result, params};

use super::Store;
use super::records::{Column, Record};
use crate::api::{SessionId, Snapshot};
use crate::host::git::WorktreeRecord;
use crate::text::Untrusted;

/// A task's row as it is to be written. What is `None` stays as it is.
pub struct TaskRow<R, B> {
    pub id: SessionId,
    pub record: Arc<R>,
    /// Set for a new task.
    pub brief: Option<B>,
    pub check_output: Option<Untrusted>,
    pub is_over: bool,
}

impl Store {
    /// All or none.
    pub fn save_tasks<R: Record, B: Record>(&mut self, rows: &[TaskRow<R, B>]) -> Result<()> {
        let transaction = self.connection.transaction()?;
        for TaskRow { id, record, brief, check_output, is_over } in rows {
            if let Some(brief) = brief {
                transaction
                    .prepare_cached(
                        "INSERT OR IGNORE INTO tasks (id, record, brief, is_over) VALUES (?, '', ?, FALSE)",
                    )?
                    .execute(params![&**id, Column(brief)])?;
            }
            transaction
                .prepare_cached(
                    "UPDATE tasks SET record = ?, check_output = ifnull(?, check_output), is_over = ? WHERE id = ?",
                )?
                .execute(params![Column(record), check_output.as_deref(), is_over, &**id])?;
        }
        transaction.commit()
    }

    pub fn tasks<R: Record>(&self) -> Result<Vec<R>> {
        self.records("SELECT rowid, record FROM tasks", [])
    }

    pub fn brief<B: Record>(&self, id: &SessionId) -> Result<Option<B>> {
        Ok(self.records("SELECT rowid, brief FROM tasks WHERE id = ?", [&**id])?.pop())
    }

    pub fn check_output(&self, id: &SessionId) -> Result<Option<Untrusted>> {
        let sql = "SELECT check_output FROM tasks WHERE id = ?";
        let output: Option<Option<String>> = self.connection.query_row(sql, [&**id], |row| row.get(0)).optional()?;
        Ok(output.flatten().map(Untrusted::from))
    }

    pub fn queued_turn(&self, id: &SessionId) -> Result<u64> {
        self.connection.query_row("SELECT queued_turn FROM tasks WHERE id = ?", [&**id], |row| row.get(0))
    }

    pub fn worktrees_of_no_task(&self) -> Result<Vec<WorktreeRecord>> {
        self.records("SELECT rowid, record FROM worktrees WHERE id NOT IN (SELECT id FROM tasks) ORDER BY rowid", [])
    }

    /// Oldest first.
    pub fn sessions_in_worktree(&self, name: &str) -> Result<Vec<Snapshot>> {
        self.records("SELECT rowid, snapshot FROM sessions WHERE worktree = ? ORDER BY rowid", [name])
    }

    pub fn session(&self, id: &SessionId) -> Result<Option<Snapshot>> {
        Ok(self.records("SELECT rowid, snapshot FROM sessions WHERE id = ?", [&**id])?.pop())
    }
}
