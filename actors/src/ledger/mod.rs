//! The ledger owns the database: sessions and their transcripts, model calls, the queue, worktrees, approvals and tokens.
//!
//! Queries run one at a time, in order, on a blocking thread. Its crash costs nothing: SQLite rolls back what was
//! half done, and whoever had no answer asks again.

mod approvals;
mod callers;
mod cost;
mod scripts;
mod sessions;
mod worktrees;

use std::path::Path;
use std::sync::Arc;

pub use callers::Claim;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, Params, ToSql};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use sessions::Unfinished;

use crate::api::{Code, Result, View};
use crate::folders;
use crate::tasks::blocking;
use crate::tree::Tree;

/// Never change one that is released; add the next.
const MIGRATIONS: &[M] = &[M::up(include_str!("migrations/1.sql")), M::up(include_str!("migrations/2.sql"))];

pub enum LedgerMsg {
    /// From [`run`]; the query answers its own caller.
    Query(Box<dyn FnOnce(&mut Store) + Send>),
    #[cfg(feature = "faults")]
    Panic,
}

/// Runs one of the [`Store`]'s queries, each of which is harmless to repeat.
pub async fn run<T: Send + 'static>(
    tree: &Tree,
    query: impl Fn(&mut Store) -> rusqlite::Result<T> + Send + Sync + 'static,
) -> Result<T> {
    let query = Arc::new(query);
    let failed = |error| {
        metrics::counter!(crate::observe::LEDGER_FAILURES).increment(1);
        tracing::warn!(%error, "a query of the ledger failed");
        Code::Unavailable
            .error(format!("the ledger failed: {error}"))
            .hint("check that the state folder's disk has room")
    };
    tree.ledger
        .ask(|reply| {
            let query = query.clone();
            LedgerMsg::Query(Box::new(move |store| _ = reply.send(query(store).map_err(failed))))
        })
        .await
}

pub struct Ledger;

impl Actor for Ledger {
    type Msg = LedgerMsg;
    /// Empty while a query has it.
    type State = Option<Store>;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, _: ActorRef<LedgerMsg>, tree: Arc<Tree>) -> Result<Option<Store>, ActorProcessingErr> {
        let path = folders::ledger(&tree.config.state_dir);
        let opened =
            blocking(move || Store::open(&path).map_err(|cause| format!("cannot open {}: {cause}", path.display())));
        Ok(Some(opened.await?))
    }

    async fn handle(
        &self,
        _: ActorRef<LedgerMsg>,
        message: LedgerMsg,
        state: &mut Option<Store>,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            LedgerMsg::Query(query) => {
                let mut store = state.take().ok_or("the store is gone")?;
                *state = blocking(move || {
                    query(&mut store);
                    Some(store)
                })
                .await;
            }
            #[cfg(feature = "faults")]
            LedgerMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<LedgerMsg>, state: &mut Option<Store>) -> Result<(), ActorProcessingErr> {
        // Closing folds the write-ahead log into the file, so a stopped supervisor's ledger is one file to back up.
        state.take();
        Ok(())
    }
}

pub struct Store(Connection);

impl Store {
    fn open(path: &Path) -> Result<Self, ActorProcessingErr> {
        // Only if new: closing any descriptor of the file would drop the locks that SQLite holds on it.
        if !path.exists() {
            folders::open_private(path)?;
        }
        let mut connection = Connection::open(path)?;
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512")
            .map_err(|error| {
                format!("{error}; restore it from a backup, or move it aside to start with an empty one")
            })?;
        match Migrations::from_slice(MIGRATIONS).to_latest(&mut connection) {
            Err(rusqlite_migration::Error::MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead)) => {
                Err("a newer lemon-omp wrote it; upgrade, or choose another state folder".into())
            }
            migrated => Ok(migrated.map(|()| Self(connection))?),
        }
    }

    /// The rows of a query whose one column is JSON.
    fn documents<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> rusqlite::Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(params, |row| row.get(0).map(|Json(document)| document))?.collect()
    }
}

/// A column that holds a type as JSON.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0)
            .map(Into::into)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

/// [`View::sees`] as a condition on the column `owner`, for the parameters of a [`Seen`].
const VISIBLE: &str = "(:key IS NULL OR owner = :key OR instr(owner, :below) = 1)";

struct Seen<'a> {
    key: Option<&'a str>,
    below: Option<String>,
}

impl<'a> From<&'a View> for Seen<'a> {
    fn from(view: &'a View) -> Self {
        match view {
            View::Everything => Self { key: None, below: None },
            View::Namespace(key) => Self { key: Some(key), below: Some(format!("{key}/")) },
            View::Only(key) => Self { key: Some(key), below: None },
        }
    }
}
