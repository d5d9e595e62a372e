//! A copy of the ledger as it is at one moment, made while it is in use.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use tempfile::{NamedTempFile, TempPath};

use super::Ledger;
use crate::api::{Code, Error, Result};
use crate::host::{blocking, folders};

impl Ledger {
    /// The file appears whole or not at all. Returns its size.
    pub async fn back_up(&self, file: &Path) -> Result<u64> {
        let target = file.to_owned();
        let draft = blocking(move || begin(&target)).await.map_err(|error| not_written(file, error))?;
        let copy = draft.to_path_buf();
        if self.require_sound().await.is_ok() {
            let ledger = folders::ledger(&self.state_dir);
            // By a connection of its own, so that no session waits for it.
            let copied = blocking(move || {
                copy_into(&Connection::open_with_flags(ledger, OpenFlags::SQLITE_OPEN_READ_ONLY)?, &copy)
            });
            copied.await.map_err(|error| Code::RequestFailed.error(format!("cannot copy the ledger: {error}")))?;
        } else {
            // Only the actor's connection still reaches a deleted file.
            self.run(move |store| copy_into(&store.connection, &copy)).await?;
        }
        let target = file.to_owned();
        blocking(move || finish(draft, target)).await.map_err(|error| not_written(file, error))
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// An empty file beside `file`, closed to other users.
fn begin(file: &Path) -> io::Result<TempPath> {
    if file.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    Ok(NamedTempFile::with_prefix_in(".lemon-omp-backup", folder_of(file))?.into_temp_path())
}

fn copy_into(ledger: &Connection, copy: &Path) -> rusqlite::Result<()> {
    ledger.execute("VACUUM INTO ?", [copy.to_string_lossy()]).map(drop)
}

fn finish(draft: TempPath, file: PathBuf) -> io::Result<u64> {
    folders::sync(&draft)?;
    draft.persist_noclobber(&file)?;
    folders::sync(folder_of(&file))?;
    Ok(file.metadata()?.len())
}

fn not_written(file: &Path, error: io::Error) -> Error {
    let file = file.display();
    match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Code::NameTaken.error(format!("{file} exists, and was left as it is")).hint("name a new file")
        }
        _ => Code::InvalidParams
            .error(format!("cannot write {file}: {error}"))
            .field("file")
            .hint("name a file in a folder that the daemon can write"),
    }
}
