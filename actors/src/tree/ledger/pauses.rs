//! The providers for which the queue is paused. In the table, an empty name stands for all.

use rusqlite::{Result, params};

use super::Store;
use crate::api::Millis;

impl Store {
    pub fn pauses(&self) -> Result<Vec<(Option<String>, Millis)>> {
        let mut query = self.connection.prepare("SELECT nullif(provider, ''), since FROM pauses")?;
        query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    }

    pub fn save_pause(&self, provider: Option<&str>, since: Millis) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO pauses (provider, since) VALUES (?, ?)";
        self.connection.execute(sql, params![provider.unwrap_or_default(), since]).map(drop)
    }

    /// With no provider, every pause goes.
    pub fn delete_pauses(&self, provider: Option<&str>) -> Result<()> {
        self.connection.execute("DELETE FROM pauses WHERE ?1 IS NULL OR provider = ?1", [provider]).map(drop)
    }
}
