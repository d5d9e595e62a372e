//! Callers' tokens and idempotency keys.

use rusqlite::{Result, params};

use super::Store;
use super::records::Column;
use crate::api::Millis;
use crate::api::results::Token;

const KEYS_KEPT_MS: Millis = 7 * 24 * 3600 * 1000;

/// An idempotency key, as it is stored.
#[derive(Clone)]
pub struct Claim {
    pub owner: String,
    pub key: String,
    pub request: String,
    pub claim: String,
    pub answer: Option<String>,
}

impl Store {
    /// Returns whether the name now belongs to this secret.
    pub fn save_token(&self, digest: &str, token: &Token) -> Result<bool> {
        self.connection.execute(
            "INSERT OR IGNORE INTO tokens (name, digest, record) VALUES (?, ?, ?)",
            params![&*token.name, digest, Column(token)],
        )?;
        Ok(self.token(digest)?.is_some())
    }

    pub fn token(&self, digest: &str) -> Result<Option<Token>> {
        Ok(self.records("SELECT rowid, record FROM tokens WHERE digest = ?", [digest])?.pop())
    }

    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.records("SELECT rowid, record FROM tokens ORDER BY name", [])
    }

    pub fn delete_token(&self, name: &str) -> Result<bool> {
        Ok(self.connection.execute("DELETE FROM tokens WHERE name = ?", [name])? > 0)
    }

    /// Takes the key if it is free, and returns whoever has it.
    pub fn claim_key(&self, wanted: &Claim, now: Millis) -> Result<Claim> {
        let Claim { owner, key, request, claim, .. } = wanted;
        self.connection.execute("DELETE FROM idempotency WHERE at < ?", [now.saturating_sub(KEYS_KEPT_MS)])?;
        let insert = "INSERT OR IGNORE INTO idempotency (owner, key, request, claim, at) VALUES (?, ?, ?, ?, ?)";
        self.connection.execute(insert, params![owner, key, request, claim, now])?;
        self.connection.query_row(
            "SELECT request, claim, answer FROM idempotency WHERE owner = ? AND key = ?",
            [owner, key],
            |row| Ok(Claim { request: row.get(0)?, claim: row.get(1)?, answer: row.get(2)?, ..wanted.clone() }),
        )
    }

    /// With no answer, the key is free again.
    pub fn settle_key(&self, Claim { owner, key, claim, answer, .. }: &Claim) -> Result<()> {
        match answer {
            Some(answer) => self
                .connection
                .execute("UPDATE idempotency SET answer = ? WHERE owner = ? AND key = ?", [answer, owner, key]),
            None => self
                .connection
                .execute("DELETE FROM idempotency WHERE owner = ? AND key = ? AND claim = ?", [owner, key, claim]),
        }
        .map(drop)
    }
}
