//! A cgroup v2 for a worker that has a memory limit, so that the kernel enforces it between two samples.
//!
//! Only omp and its children are in it. The keeper stays outside, and survives to give its proof.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Config;
use crate::api::{SessionId, Snapshot};

fn folder(config: &Config, id: &SessionId) -> Option<PathBuf> {
    Some(config.cgroup.as_ref()?.join(&**id))
}

/// Returns its `cgroup.procs`. Where it cannot be made, the sampled figure holds the limit alone.
pub fn create(config: &Config, session: &Snapshot) -> Option<PathBuf> {
    let (most, folder) = (session.budget.max_memory_bytes?, folder(config, &session.id)?);
    let made = fs::create_dir(&folder).and_then(|()| {
        fs::write(folder.join("memory.max"), most.to_string())?;
        // Absent where the kernel has no swap.
        let _ = fs::write(folder.join("memory.swap.max"), "0");
        fs::write(folder.join("memory.oom.group"), "1")
    });
    made.inspect_err(|error| tracing::warn!(%error, "cannot make a cgroup")).ok().map(|()| folder.join("cgroup.procs"))
}

/// Removes it, and returns whether the kernel killed the worker for its memory.
pub fn remove(config: &Config, id: &SessionId) -> bool {
    let was_killed = |folder: &Path| {
        let events = fs::read_to_string(folder.join("memory.events")).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    };
    folder(config, id).is_some_and(|folder| (was_killed(&folder), fs::remove_dir(folder)).0)
}
