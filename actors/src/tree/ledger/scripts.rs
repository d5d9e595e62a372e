//! The texts of init files, and of projects' settings, and the digests of workspaces' trusted code.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, Result};

use super::Store;
use crate::api::Data;

/// Digests, by the name of a file or folder in a checkout.
pub type TrustedCode = BTreeMap<String, String>;

/// No file has this path.
fn key_of_code(checkout: &str) -> String {
    format!("code:{checkout}")
}

impl Store {
    /// A record that cannot be read trusts nothing.
    pub fn trusted_code(&self, checkout: &str) -> Result<TrustedCode> {
        let text = self.script(&key_of_code(checkout))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    /// What was trusted in the checkout's other folders stays so.
    pub fn trust_code(&self, checkout: &str, more: &TrustedCode) -> Result<()> {
        let mut all = self.trusted_code(checkout)?;
        all.extend(more.clone());
        self.save_script(&key_of_code(checkout), Some(Data::of(&all).json().get())).map(drop)
    }

    /// Returns whether any was trusted.
    pub fn distrust_code(&self, checkout: &str) -> Result<bool> {
        self.save_script(&key_of_code(checkout), None)
    }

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
