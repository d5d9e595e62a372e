//! Columns that hold a record. A row whose record cannot be read is moved to the table `set_aside`, and the query goes on.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use lemon_omp_protocol::stored::{self, Document, Format};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Params, Result, Row, ToSql, params};
use serde_json::{Map, Value, json};

use super::Store;
use crate::api::results::Token;
use crate::api::{ApprovalRecord, Entry, Grant, Snapshot};
use crate::host::clock;
use crate::host::git::{Intent, WorktreeRecord};
use crate::host::omp::Plan;

/// What a table keeps in its column of JSON.
pub trait Record: Format {
    const TABLE: &str;

    /// Clears the place of a row that has been copied aside.
    fn vacate(store: &Store, rowid: i64) -> Result<()> {
        store.connection.execute(&format!("DELETE FROM {} WHERE rowid = ?", Self::TABLE), [rowid]).map(drop)
    }
}

impl<T: Record> Record for Arc<T> {
    const TABLE: &str = T::TABLE;

    fn vacate(store: &Store, rowid: i64) -> Result<()> {
        T::vacate(store, rowid)
    }
}

impl Record for Snapshot {
    const TABLE: &str = "sessions";

    fn vacate(store: &Store, rowid: i64) -> Result<()> {
        store.stand_in_for_session(rowid)
    }
}

impl Record for Entry {
    const TABLE: &str = "log";

    fn vacate(store: &Store, rowid: i64) -> Result<()> {
        let notice = Self::Notice { text: "This entry could not be read, and was set aside".to_owned().into() };
        store.connection.execute("UPDATE log SET entry = ? WHERE rowid = ?", params![Column(&notice), rowid]).map(drop)
    }
}

impl Record for ApprovalRecord {
    const TABLE: &str = "approvals";
}

impl Record for Grant {
    const TABLE: &str = "grants";
}

impl Record for Token {
    const TABLE: &str = "tokens";
}

impl Record for Plan {
    const TABLE: &str = "queue";
}

impl Format for Plan {
    fn prepare(document: &mut Document) -> serde_json::Result<()> {
        document.require(&["/prompt", "/is_mode_chosen", "/origin"])?;
        if document.fields["origin"].is_object() {
            document.require(&["/origin/head_ref"])?;
        }
        document.default_to(Self { is_queued: true, ..Self::default() })
    }
}

impl Record for WorktreeRecord {
    const TABLE: &str = "worktrees";
}

impl Format for WorktreeRecord {
    fn prepare(document: &mut Document) -> serde_json::Result<()> {
        // Read as null, they would mean that no worker ever had it, and that it merges into no branch.
        document.require(&["/fingerprint", "/origin/head_ref"])?;
        document.default_to(json!({"created_at": 0, "was_set_up": false}))
    }
}

impl Record for Intent {
    const TABLE: &str = "landings";
}

impl Format for Intent {}

/// A record as the parameter of a query.
pub struct Column<'a, T>(pub &'a T);

impl<T: Record> ToSql for Column<'_, T> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        stored::write(self.0).map(Into::into).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl Store {
    /// The records of a query whose columns are the `rowid` and the record.
    pub(super) fn records<T: Record>(&self, sql: &str, params: impl Params + Copy) -> Result<Vec<T>> {
        self.rows(sql, params, |record, _| Ok(record))
    }

    /// The same, for a query with more columns after those two.
    pub(super) fn rows<T: Record, U>(
        &self,
        sql: &str,
        params: impl Params + Copy,
        combine: impl Fn(T, &Row) -> Result<U>,
    ) -> Result<Vec<U>> {
        // Once a row is gone, another may take its place within the query's limit.
        loop {
            let mut found = Vec::new();
            let mut unreadable = Vec::new();
            let mut query = self.connection.prepare_cached(sql)?;
            let mut rows = query.query(params)?;
            while let Some(row) = rows.next()? {
                match stored::read(row.get_ref(1)?.as_bytes().unwrap_or_default()) {
                    Ok(record) => found.push(combine(record, row)?),
                    Err(cause) => unreadable.push((row.get(0)?, cause.to_string())),
                }
            }
            drop(rows);
            if unreadable.is_empty() {
                return Ok(found);
            }
            if let Err(error) = self.set_aside::<T>(&unreadable) {
                tracing::warn!(table = T::TABLE, %error, "cannot set unreadable rows aside; passing over them");
                return Ok(found);
            }
        }
    }

    fn set_aside<T: Record>(&self, rows: &[(i64, String)]) -> Result<()> {
        let transaction = self.connection.unchecked_transaction()?;
        for (rowid, cause) in rows {
            self.move_aside::<T>(*rowid, cause)?;
        }
        transaction.commit()
    }

    pub(super) fn move_aside<T: Record>(&self, rowid: i64, cause: &str) -> Result<()> {
        let whole =
            self.connection.query_row(&format!("SELECT * FROM {} WHERE rowid = ?", T::TABLE), [rowid], as_json)?;
        self.connection.execute(
            "INSERT INTO set_aside (at, source, cause, content) VALUES (?, ?, ?, ?)",
            params![clock::unix_ms(), T::TABLE, cause, whole.to_string()],
        )?;
        tracing::error!(table = T::TABLE, cause, "a row of the ledger cannot be read, and is set aside");
        T::vacate(self, rowid)
    }

    /// Reads the small tables first, so that a bad row there is told of before it is needed.
    pub fn count_set_aside(&self) -> Result<u64> {
        self.tokens()?;
        self.grants()?;
        self.connection.query_row("SELECT count(*) FROM set_aside", [], |row| row.get(0))
    }
}

/// Every column by its name. Bytes that are not text are in base64.
fn as_json(row: &Row) -> Result<Value> {
    let mut columns = Map::new();
    for (index, name) in row.as_ref().column_names().enumerate() {
        let value = match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => json!(number),
            ValueRef::Real(number) => json!(number),
            ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => json!(text),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => json!({"base64": BASE64_STANDARD.encode(bytes)}),
        };
        columns.insert(name.to_owned(), value);
    }
    Ok(columns.into())
}
