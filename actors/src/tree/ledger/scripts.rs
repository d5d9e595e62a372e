//! The texts of init files, and of projects' settings.

use rusqlite::{OptionalExtension, Result};

use super::Store;

impl Store {
    pub fn script(&self, path: &str) -> Result<Option<String>> {
        self.connection
            .prepare_cached("SELECT text FROM scripts WHERE path = ?")?
            .query_row([path], |row| row.get(0))
            .optional()
    }

    /// With no text it is forgotten. Returns whether anything changed.
    pub fn save_script(&self, path: &str, text: Option<&str>) -> Result<bool> {
        match text {
            Some(text) => {
                self.connection.execute("INSERT OR REPLACE INTO scripts (path, text) VALUES (?, ?)", [path, text])
            }
            None => self.connection.execute("DELETE FROM scripts WHERE path = ?", [path]),
        }
        .map(|rows| rows > 0)
    }
}
