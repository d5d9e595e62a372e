//! The worktrees that we made and that still exist, and the merges that are under way.

use std::collections::BTreeSet;

use rusqlite::{OptionalExtension, Result, params};

use super::Store;
use super::records::Column;
use crate::api::Worktree;
use crate::host::git::{Intent, SetupFiles, WorktreeRecord};

impl Store {
    /// With no `setup`, the stored one stays.
    pub fn save_worktree(&self, record: &WorktreeRecord, setup: Option<&SetupFiles>) -> Result<()> {
        let sql = "INSERT INTO worktrees (id, record, setup) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET record = ?2, setup = ifnull(?3, setup)";
        self.connection.execute(sql, params![&*record.id, Column(record), setup.map(SetupFiles::to_bytes)]).map(drop)
    }

    pub fn worktree(&self, id: &str) -> Result<Option<WorktreeRecord>> {
        Ok(self.records("SELECT rowid, record FROM worktrees WHERE id = ?", [id])?.pop())
    }

    /// Oldest first.
    pub fn worktrees(&self) -> Result<Vec<WorktreeRecord>> {
        self.records("SELECT rowid, record FROM worktrees ORDER BY rowid", [])
    }

    pub fn setup_files(&self, id: &str) -> Result<SetupFiles> {
        let stored = self
            .connection
            .query_row("SELECT setup FROM worktrees WHERE id = ?", [id], |row| row.get::<_, Option<Vec<u8>>>(0));
        Ok(SetupFiles::from_bytes(&stored.optional()?.flatten().unwrap_or_default()))
    }

    /// The names of all worktrees that ever came from these checkouts.
    pub fn worktrees_from(&self, checkouts: &[String]) -> Result<BTreeSet<String>> {
        let sql = "SELECT worktree FROM sessions WHERE worktree IS NOT NULL
                   AND snapshot ->> '$.worktree.repo' IN (SELECT value FROM json_each(?))";
        self.connection
            .prepare_cached(sql)?
            .query_map([serde_json::json!(checkouts).to_string()], |row| row.get(0))?
            .collect()
    }

    /// Tells the ended sessions where a worktree and its checkout are now. Their cost stays under the old name.
    pub fn follow_worktree(&self, old: &Worktree, new: &Worktree) -> Result<()> {
        let moved = "UPDATE sessions SET snapshot = json_set(snapshot, '$.worktree.path', ?2,
                         '$.cwd', ?2 || substr(snapshot ->> '$.cwd', length(?3) + 1))
                     WHERE worktree = ?1 AND snapshot ->> '$.worktree.path' = ?3";
        self.connection.execute(moved, [new.name(), &new.path, &old.path])?;
        let renamed = "UPDATE sessions SET snapshot = json_set(snapshot, '$.worktree.repo', ?) WHERE worktree = ?";
        self.connection.execute(renamed, [&new.repo, new.name()]).map(drop)
    }

    pub fn save_landing(&self, worktree: &str, intent: &Intent) -> Result<()> {
        self.connection
            .execute("REPLACE INTO landings (worktree, record) VALUES (?, ?)", params![worktree, Column(intent)])
            .map(drop)
    }

    pub fn landing(&self, worktree: &str) -> Result<Option<Intent>> {
        Ok(self.records("SELECT rowid, record FROM landings WHERE worktree = ?", [worktree])?.pop())
    }

    pub fn worktrees_being_landed(&self) -> Result<Vec<WorktreeRecord>> {
        self.records("SELECT rowid, record FROM worktrees WHERE id IN (SELECT worktree FROM landings)", [])
    }

    pub fn forget_landing(&self, worktree: &str) -> Result<()> {
        self.connection.execute("DELETE FROM landings WHERE worktree = ?", [worktree]).map(drop)
    }

    /// The sessions that worked in it stop saying that it is kept.
    pub fn forget_worktree(&mut self, id: &str) -> Result<()> {
        let transaction = self.connection.transaction()?;
        transaction.execute("DELETE FROM worktrees WHERE id = ?", [id])?;
        transaction.execute("DELETE FROM landings WHERE worktree = ?", [id])?;
        transaction.execute(
            "UPDATE sessions SET snapshot = json_set(snapshot, '$.worktree.kept', json('false'), '$.worktree.reason', NULL)
             WHERE worktree = ? AND ended_at IS NOT NULL",
            [id],
        )?;
        transaction.commit()
    }
}
