//! The ledger owns the database: sessions and their transcripts, model calls, the queue, worktrees, approvals and tokens.
//!
//! Queries run one at a time, in order, on a blocking thread. Its crash costs nothing: SQLite rolls back what was
//! half done, and whoever had no answer asks again.

mod approvals;
mod backup;
mod callers;
mod cost;
mod database;
mod fault;
mod records;
mod retention;
mod scripts;
mod sessions;
mod worktrees;

use std::sync::Arc;

pub use backup::back_up;
pub use callers::Claim;
use database::Database;
pub use database::Durability;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use rusqlite::Connection;
pub use sessions::Unfinished;

use crate::api::results::LedgerHealth;
use crate::api::{Result, View};
use crate::tasks::blocking;
use crate::tree::Tree;

pub enum LedgerMsg {
    /// From [`ask`]; the query answers its own caller.
    Query(Box<dyn FnOnce(&mut Database) + Send>),
    #[cfg(feature = "faults")]
    Panic,
}

/// Runs one of the [`Store`]'s queries, each of which is harmless to repeat. What it wrote is on the disk when it returns.
pub async fn run<T: Send + 'static>(
    tree: &Tree,
    query: impl Fn(&mut Store) -> rusqlite::Result<T> + Send + Sync + 'static,
) -> Result<T> {
    run_with(tree, Durability::Synced, query).await
}

pub async fn run_with<T: Send + 'static>(
    tree: &Tree,
    durability: Durability,
    query: impl Fn(&mut Store) -> rusqlite::Result<T> + Send + Sync + 'static,
) -> Result<T> {
    ask(tree, move |database| database.query(durability, &query)).await
}

/// Fails, with the cure, if the ledger is damaged or deleted.
pub async fn require_sound(tree: &Tree) -> Result<()> {
    ask(tree, Database::require_sound).await
}

pub async fn health(tree: &Tree) -> LedgerHealth {
    let set_aside = run(tree, |store| store.count_set_aside()).await;
    let problem = require_sound(tree).await.err();
    LedgerHealth {
        cure: problem.as_ref().and_then(|error| error.details.hint.clone()),
        problem: problem.map(|error| error.message),
        // Where they cannot be counted, `problem` says why.
        set_aside: set_aside.unwrap_or_default(),
    }
}

/// Succeeds once the actor takes a message, whatever the state of its file.
pub async fn ping(tree: &Tree) -> Result<()> {
    ask(tree, |_| Ok(())).await
}

async fn ask<T: Send + 'static>(
    tree: &Tree,
    work: impl Fn(&mut Database) -> Result<T> + Send + Sync + 'static,
) -> Result<T> {
    let work = Arc::new(work);
    tree.ledger
        .ask(|reply| {
            let work = work.clone();
            LedgerMsg::Query(Box::new(move |database| _ = reply.send(work(database))))
        })
        .await
}

pub struct Ledger;

impl Actor for Ledger {
    type Msg = LedgerMsg;
    /// Empty while a query has it.
    type State = Option<Database>;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, _: ActorRef<LedgerMsg>, tree: Arc<Tree>) -> Result<Self::State, ActorProcessingErr> {
        let state_dir = tree.config.state_dir.clone();
        Ok(Some(blocking(move || Database::open(state_dir)).await?))
    }

    async fn handle(
        &self,
        _: ActorRef<LedgerMsg>,
        message: LedgerMsg,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            LedgerMsg::Query(query) => {
                let mut database = state.take().ok_or("the database is gone")?;
                *state = blocking(move || {
                    query(&mut database);
                    Some(database)
                })
                .await;
            }
            #[cfg(feature = "faults")]
            LedgerMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<LedgerMsg>, state: &mut Self::State) -> Result<(), ActorProcessingErr> {
        // Closing folds the write-ahead log into the file, so a stopped supervisor's ledger is one file.
        let database = state.take();
        blocking(move || drop(database)).await;
        Ok(())
    }
}

/// The queries.
pub struct Store(Connection);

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
