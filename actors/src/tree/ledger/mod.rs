//! The ledger owns the database: sessions and their transcripts, model calls, the queue, tasks, worktrees, approvals and tokens.
//!
//! Queries run one at a time, in order, on a blocking thread. Its crash costs nothing: SQLite rolls back what was
//! half done, and whoever had no answer asks again.

mod approvals;
mod backup;
mod callers;
mod cost;
mod database;
mod fault;
mod pauses;
mod publications;
mod records;
mod retention;
mod scripts;
mod sessions;
mod tasks;
#[cfg(test)]
mod tests;
mod worktrees;

use std::path::PathBuf;
use std::sync::Arc;

pub use callers::Claim;
use database::Database;
pub use database::{Durability, check_version};
pub use publications::Publication;
use ractor::{Actor, ActorProcessingErr, ActorRef};
pub use records::Record;
use rusqlite::Connection;
pub use sessions::Unfinished;
pub use tasks::TaskRow;

use crate::api::results::LedgerHealth;
use crate::api::{Result, View};
use crate::host::blocking;
use crate::tree::actor::{Address, Part, answer};

#[derive(Clone)]
pub struct Ledger {
    address: Address<Query>,
    state_dir: PathBuf,
}

/// The ledger's one message. A variant for each of its many queries would only repeat the methods of [`Store`].
struct Query {
    /// The path of the function that asked, for the log.
    origin: &'static str,
    /// It answers its own caller.
    run: Box<dyn FnOnce(&mut Database) + Send>,
}

type Work<T> = Arc<dyn Fn(&mut Database) -> Result<T> + Send + Sync>;

#[derive(Clone)]
struct Arguments {
    state_dir: PathBuf,
}

impl Ledger {
    pub fn new(state_dir: PathBuf) -> Self {
        Self { address: Address::default(), state_dir }
    }

    pub fn part(&self) -> Part {
        let address = self.address.clone();
        Part::actor::<LedgerActor>("ledger", &self.address, Arguments { state_dir: self.state_dir.clone() })
            .finished_by(move || write_the_rest(address.clone()))
    }

    /// Runs one of the [`Store`]'s queries, each of which is harmless to repeat. What it wrote is on the disk when
    /// it returns.
    pub async fn run<T: Send + 'static>(
        &self,
        query: impl Fn(&mut Store) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.run_with(Durability::Synced, query).await
    }

    pub async fn run_with<T: Send + 'static>(
        &self,
        durability: Durability,
        query: impl Fn(&mut Store) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let origin = std::any::type_name_of_val(&query);
        self.ask(origin, move |database| database.query(durability, &query)).await
    }

    /// Fails, with the cure, if the ledger is damaged or deleted.
    pub async fn require_sound(&self) -> Result<()> {
        self.ask("the check of its files", Database::require_sound).await
    }

    pub async fn health(&self) -> LedgerHealth {
        let set_aside = self.run(|store| store.count_set_aside()).await;
        let problem = self.require_sound().await.err();
        LedgerHealth {
            cure: problem.as_ref().and_then(|error| error.details.hint.clone()),
            problem: problem.map(|error| error.message),
            // Where they cannot be counted, `problem` says why.
            set_aside: set_aside.unwrap_or_default(),
        }
    }

    /// Succeeds once the actor takes a message, whatever the state of its file.
    pub async fn ping(&self) -> Result<()> {
        self.ask("a ping", |_| Ok(())).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        origin: &'static str,
        work: impl Fn(&mut Database) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.ask_shared(origin, Arc::new(work)).await
    }

    /// Compiled once for each type of answer, and not for each query.
    async fn ask_shared<T: Send + 'static>(&self, origin: &'static str, work: Work<T>) -> Result<T> {
        let query = |reply| {
            let work = work.clone();
            Query { origin, run: Box::new(move |database| answer(reply, work(database))) }
        };
        self.address.ask(query).await
    }
}

async fn write_the_rest(address: Address<Query>) {
    address.drain();
    address.until_gone().await;
}

#[derive(Default)]
struct LedgerActor;

impl Actor for LedgerActor {
    type Msg = Query;
    /// Empty while a query has it.
    type State = Option<Database>;
    type Arguments = Arguments;

    async fn pre_start(&self, _: ActorRef<Query>, arguments: Arguments) -> Result<Self::State, ActorProcessingErr> {
        let database = blocking(move || Database::open(arguments.state_dir)).await?;
        Ok(Some(database))
    }

    async fn handle(
        &self,
        _: ActorRef<Query>,
        Query { origin, run }: Query,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        tracing::debug!(origin, "ledger");
        let mut database = state.take().ok_or("the database is gone")?;
        *state = blocking(move || {
            run(&mut database);
            Some(database)
        })
        .await;
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Query>, state: &mut Self::State) -> Result<(), ActorProcessingErr> {
        // Closing folds the write-ahead log into the file, so a stopped supervisor's ledger is one file.
        let database = state.take();
        blocking(move || drop(database)).await;
        Ok(())
    }
}

/// The queries.
pub struct Store {
    connection: Connection,
}

/// [`View::sees`] as a condition on the column `owner`, for the parameters of a [`ViewParams`].
const VISIBLE: &str = "(:key IS NULL OR owner = :key OR instr(owner, :below) = 1)";

struct ViewParams<'a> {
    key: Option<&'a str>,
    below: Option<String>,
}

impl<'a> From<&'a View> for ViewParams<'a> {
    fn from(view: &'a View) -> Self {
        match view {
            View::Everything => Self { key: None, below: None },
            View::Namespace(key) => Self { key: Some(key), below: Some(format!("{key}/")) },
            View::Only(key) => Self { key: Some(key), below: None },
        }
    }
}
