//! Taking a state folder, which one supervisor at a time may use.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::Failure;
use crate::host::{folders, history};

pub struct Lock(File);

/// It blocks.
pub fn take(state_dir: &Path) -> Result<Lock, Failure> {
    let unusable = |error: io::Error| Failure::StateFolder(state_dir.to_owned(), error.to_string());
    if state_dir.is_relative() {
        return Err(unusable(io::Error::other("the path must be absolute")));
    }
    folders::make_private(&folders::run_dir(state_dir)).map_err(unusable)?;
    let file = folders::open_private(&folders::supervisor_lock(state_dir)).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(Failure::InUse(state_dir.to_owned())),
        Err(TryLockError::Error(error)) => return Err(unusable(error)),
    }
    let lock = Lock(file);
    let scratch = folders::scratch_dir(state_dir);
    if let Err(error) = folders::remove_scratch(&scratch) {
        tracing::warn!(%error, "cannot remove what an earlier supervisor left in its scratch folder");
    }
    folders::make_private(&scratch).map_err(unusable)?;
    history::put_away_abandoned(state_dir);
    Ok(lock)
}

/// Closing the file would not do, because a child that is between fork and exec shares the lock.
impl Drop for Lock {
    fn drop(&mut self) {
        if let Err(error) = self.0.unlock() {
            tracing::warn!(%error, "cannot unlock the state folder");
        }
    }
}
