//! A cgroup v2 for a worker that has a memory limit, so that the kernel enforces it between two samples.
//!
//! Only omp and its children are in it. The keeper stays outside, and survives to give its proof.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Config, blocking};
use crate::api::{SessionId, Snapshot};

fn folder(config: &Config, id: &SessionId) -> Option<PathBuf> {
    Some(config.cgroup.as_ref()?.join(&**id))
}

/// Returns its `cgroup.procs`. Where it cannot be made, the sampled figure holds the limit alone.
pub fn create(config: &Config, session: &Snapshot) -> Option<PathBuf> {
    let max_bytes = session.budget.max_memory_bytes?;
    let folder = folder(config, &session.id)?;
    match make(&folder, max_bytes.get()) {
        Ok(()) => Some(folder.join("cgroup.procs")),
        Err(error) => {
            tracing::warn!(%error, "cannot make a cgroup");
            None
        }
    }
}

fn make(folder: &Path, max_bytes: u64) -> io::Result<()> {
    fs::create_dir(folder)?;
    fs::write(folder.join("memory.max"), max_bytes.to_string())?;
    if let Err(error) = fs::write(folder.join("memory.swap.max"), "0") {
        tracing::debug!(%error, "the kernel has no limit on swap");
    }
    fs::write(folder.join("memory.oom.group"), "1")
}

/// Removes it, and returns whether the kernel killed the worker for its memory.
pub async fn remove(config: &Config, id: &SessionId) -> bool {
    let Some(folder) = folder(config, id) else { return false };
    blocking(move || {
        let was_killed = was_killed(&folder);
        if let Err(error) = fs::remove_dir(&folder)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(%error, "cannot remove a worker's cgroup");
        }
        was_killed
    })
    .await
}

fn was_killed(folder: &Path) -> bool {
    let events = fs::read_to_string(folder.join("memory.events")).unwrap_or_default();
    events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
}
