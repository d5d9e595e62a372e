//! The layout of the state folder.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::api::SessionId;

/// Holds what lives no longer than the processes: locks, sockets and the keepers' records.
pub fn run_dir(state_dir: &Path) -> PathBuf {
    state_dir.join("run")
}

/// Locked for as long as a supervisor uses the state folder.
pub fn supervisor_lock(state_dir: &Path) -> PathBuf {
    run_dir(state_dir).join("supervisor.lock")
}

pub(crate) fn keeper_record(state_dir: &Path, id: &SessionId) -> PathBuf {
    run_dir(state_dir).join(format!("{id}.keeper"))
}

/// Emptied as a supervisor starts, so what a killed one left there does not stay.
pub(crate) fn scratch_dir(state_dir: &Path) -> PathBuf {
    run_dir(state_dir).join("scratch")
}

pub(crate) fn ledger(state_dir: &Path) -> PathBuf {
    state_dir.join("ledger.db")
}

/// Creates a folder and its parents, and closes it to other users. One that is meant to be shared, like `/tmp`, is
/// left as it is.
pub fn make_private(folder: &Path) -> io::Result<()> {
    const STICKY: u32 = 0o1000;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mode = folder.metadata()?.permissions().mode();
    if mode & 0o077 != 0 && mode & STICKY == 0 {
        std::fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Opens a file for appending; a new one is closed to other users.
pub fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}
