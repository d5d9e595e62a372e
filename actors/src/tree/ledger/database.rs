//! The ledger's files: opening them, syncing them, and noticing that they are damaged or gone.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ractor::ActorProcessingErr;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};

use super::Store;
use super::fault::Fault;
use crate::api::{Code, Error, Result};
use crate::host::{folders, measures};

/// Never change one that is released; add the next.
const MIGRATIONS: &[M] = &[
    M::up(include_str!("migrations/1.sql")),
    M::up(include_str!("migrations/2.sql")),
    M::up(include_str!("migrations/3.sql")),
    M::up(include_str!("migrations/4.sql")),
    M::up(include_str!("migrations/5.sql")),
    M::up(include_str!("migrations/6.sql")),
];
const TOO_NEW: &str = "a newer lemon-omp wrote it; upgrade, or choose another state folder";
const MAGIC: &[u8] = b"SQLite format 3\0";
/// The byte of the header that is 1 in a file that has never had a write-ahead log.
const WRITE_VERSION: usize = 18;
/// A start waits for the check of every page. Damage in a larger file is found when a query or a backup meets it.
const MAX_CHECKED_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Durability {
    Synced,
    /// For a write that nobody is promised and nothing acts on. It reaches the disk with the next one that is synced.
    Unsynced,
}

/// With a fault the supervisor still runs, so that it can tell of it.
pub struct Database {
    state_dir: PathBuf,
    opened: Result<Opened, Fault>,
}

struct Opened {
    /// Before `file`, so that it is dropped first: closing any descriptor of the file drops SQLite's locks on it.
    store: Store,
    file: File,
    log: File,
    /// When the file had last been written, as of the last check of its pages.
    checked: Option<SystemTime>,
    damage: Option<Fault>,
}

impl Database {
    pub fn open(state_dir: PathBuf) -> Result<Self, String> {
        let opened = match Opened::open(&state_dir) {
            Ok(opened) => opened,
            Err(error) => match error.downcast_ref().and_then(Fault::behind) {
                Some(fault) => Err(fault),
                None => return Err(format!("cannot open {}: {error}", folders::ledger(&state_dir).display())),
            },
        };
        if let Err(fault) = &opened {
            tracing::error!("{}", fault.error(&state_dir));
        }
        Ok(Self { state_dir, opened })
    }

    pub fn query<T>(
        &mut self,
        durability: Durability,
        query: impl FnOnce(&mut Store) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let opened = self.opened.as_mut().map_err(|fault| fault.error(&self.state_dir))?;
        opened.query(durability, query).map_err(|error| opened.explain(&error, &self.state_dir))
    }

    pub fn require_sound(&mut self) -> Result<()> {
        let fault = match &mut self.opened {
            Ok(opened) => opened.fault(&folders::ledger(&self.state_dir)),
            Err(fault) => Some(fault.clone()),
        };
        fault.map_or(Ok(()), |fault| Err(fault.error(&self.state_dir)))
    }
}

/// Whether this version could open a ledger that another process may be using. It blocks.
pub fn check_version(state_dir: &Path) -> Result<(), String> {
    let path = folders::ledger(state_dir);
    let unusable = |cause: &dyn std::fmt::Display| format!("cannot open {}: {cause}", path.display());
    let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY);
    let version =
        connection.and_then(|connection| connection.pragma_query_value(None, "user_version", |row| row.get(0)));
    let version: usize = version.map_err(|error| unusable(&error))?;
    if version > MIGRATIONS.len() { Err(unusable(&TOO_NEW)) } else { Ok(()) }
}

impl Opened {
    fn open(state_dir: &Path) -> Result<Result<Self, Fault>, ActorProcessingErr> {
        let path = folders::ledger(state_dir);
        let mark = folders::ledger_mark(state_dir);
        let has_mark = mark.try_exists()?;
        if has_mark && (!path.try_exists()? || path.metadata()?.len() == 0) {
            return Ok(Err(Fault::Missing));
        }
        let file = if path.try_exists()? { File::open(&path)? } else { folders::open_private(&path)? };
        move_stale_log_aside(&file, &path)?;
        let connection = Connection::open(&path)?;
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -512; PRAGMA journal_mode = WAL")?;
        let mut store = Store { connection };
        let checked = Some(file.metadata()?.modified()?);
        if let Some(fault) = store.find_damage(&file)? {
            return Ok(Err(fault));
        }
        store.migrate()?;
        if !has_mark {
            // In this order, so that a power cut never leaves the mark alone.
            folders::sync_with_ancestors(state_dir)?;
            folders::open_private(&mark)?;
            folders::sync(state_dir)?;
        }
        let log = File::open(log_of(&path))?;
        // A supervisor that was killed may have left writes that this one is about to act on.
        log.sync_data()?;
        Ok(Ok(Self { store, file, log, checked, damage: None }))
    }

    fn query<T>(
        &mut self,
        durability: Durability,
        query: impl FnOnce(&mut Store) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        // Either way the log is written in order, so a sync also carries every earlier write.
        self.store.connection.execute_batch(match durability {
            Durability::Synced => "PRAGMA synchronous = FULL",
            Durability::Unsynced => "PRAGMA synchronous = NORMAL",
        })?;
        query(&mut self.store)
    }

    /// Counts and logs a failed query, and remembers any damage that it has met.
    fn explain(&mut self, error: &rusqlite::Error, state_dir: &Path) -> Error {
        metrics::counter!(measures::LEDGER_FAILURES).increment(1);
        tracing::warn!(%error, "a query of the ledger failed");
        let Some(fault) = Fault::behind(error) else {
            return Code::Unavailable
                .error(format!("the ledger failed: {error}"))
                .hint("check that the state folder's disk has room");
        };
        self.damage = Some(fault.clone());
        fault.error(state_dir)
    }

    fn fault(&mut self, path: &Path) -> Option<Fault> {
        if !is_at(&self.file, path) || !is_at(&self.log, &log_of(path)) {
            return Some(Fault::Unlinked);
        }
        // Writes go to the log, so the file itself seldom changes.
        let modified = self.file.metadata().and_then(|file| file.modified()).ok();
        if self.damage.is_none() && modified != self.checked {
            match self.store.find_damage(&self.file) {
                Ok(damage) => self.damage = damage,
                Err(error) => tracing::warn!(%error, "cannot check the ledger"),
            }
            self.checked = modified;
        }
        self.damage.clone()
    }
}

impl Store {
    fn migrate(&mut self) -> Result<(), ActorProcessingErr> {
        match Migrations::from_slice(MIGRATIONS).to_latest(&mut self.connection) {
            Err(rusqlite_migration::Error::MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead)) => {
                Err(TOO_NEW.into())
            }
            Err(rusqlite_migration::Error::RusqliteError { err, .. }) => Err(err.into()),
            migrated => Ok(migrated?),
        }
    }

    fn find_damage(&self, file: &File) -> Result<Option<Fault>, ActorProcessingErr> {
        if !header(file)?.starts_with(MAGIC) {
            return Ok(Some(Fault::Damaged("its header is gone".to_owned())));
        }
        if file.metadata()?.len() > MAX_CHECKED_BYTES {
            return Ok(None);
        }
        // Or the pages would come from the cache.
        self.connection.execute_batch("PRAGMA shrink_memory")?;
        match self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
            Ok(verdict) if verdict == "ok" => Ok(None),
            Ok(verdict) => Ok(Some(Fault::Damaged(verdict.lines().last().unwrap_or_default().to_owned()))),
            Err(error) => Ok(Some(Fault::behind(&error).ok_or(error)?)),
        }
    }
}

/// Padded with zeros.
fn header(file: &File) -> io::Result<[u8; WRITE_VERSION + 1]> {
    let mut header = [0; WRITE_VERSION + 1];
    file.read_at(&mut header, 0)?;
    Ok(header)
}

fn log_of(ledger: &Path) -> PathBuf {
    ledger.with_extension("db-wal")
}

/// A log beside a restored backup is that of the ledger before it, and SQLite would mix the two.
fn move_stale_log_aside(file: &File, path: &Path) -> io::Result<()> {
    let log = log_of(path);
    if header(file)?[WRITE_VERSION] == 1 && log.try_exists()? {
        fs::rename(&log, path.with_extension("db-wal.old"))?;
    }
    Ok(())
}

fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}
