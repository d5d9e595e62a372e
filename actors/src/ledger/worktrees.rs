//! The worktrees that we made and that still exist.

use rusqlite::{OptionalExtension, Result, params};

use super::{Json, Store};
use crate::janitor::{SetupFiles, WorktreeRecord};

impl Store {
    /// With no `setup`, the stored one stays.
    pub fn save_worktree(&self, record: &WorktreeRecord, setup: Option<&SetupFiles>) -> Result<()> {
        let sql = "INSERT INTO worktrees (id, record, setup) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET record = ?2, setup = ifnull(?3, setup)";
        self.0.execute(sql, params![&*record.id, Json(record), setup.map(SetupFiles::to_bytes)]).map(drop)
    }

    pub fn worktree(&self, id: &str) -> Result<Option<WorktreeRecord>> {
        Ok(self.documents("SELECT record FROM worktrees WHERE id = ?", [id])?.pop())
    }

    /// Oldest first.
    pub fn worktrees(&self) -> Result<Vec<WorktreeRecord>> {
        self.documents("SELECT record FROM worktrees ORDER BY rowid", [])
    }

    pub fn setup_files(&self, id: &str) -> Result<SetupFiles> {
        let stored =
            self.0.query_row("SELECT setup FROM worktrees WHERE id = ?", [id], |row| row.get::<_, Option<Vec<u8>>>(0));
        Ok(SetupFiles::from_bytes(&stored.optional()?.flatten().unwrap_or_default()))
    }

    /// The sessions that worked in it stop saying that it is kept.
    pub fn forget_worktree(&mut self, id: &str) -> Result<()> {
        let transaction = self.0.transaction()?;
        transaction.execute("DELETE FROM worktrees WHERE id = ?", [id])?;
        transaction.execute(
            "UPDATE sessions SET snapshot = json_set(snapshot, '$.worktree.kept', json('false'), '$.worktree.reason', NULL)
             WHERE worktree = ? AND ended_at IS NOT NULL",
            [id],
        )?;
        transaction.commit()
    }
}
