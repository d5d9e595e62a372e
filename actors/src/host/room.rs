//! Whether the host has the memory and the disk for one more worker.

use std::path::{Path, PathBuf};

use super::keeper::kibibytes;
use super::{Limits, blocking};
use crate::api::{Code, Error, Remedy, Result, Snapshot};

/// What an omp that is still starting is about to take.
const OMP_BYTES: u64 = 250 << 20;

/// Free bytes at one moment. What cannot be measured holds nothing back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    memory: Option<u64>,
    state_disk: Option<u64>,
    workspace_disk: Option<u64>,
}

impl Room {
    pub async fn measure(state_dir: PathBuf, workspace: PathBuf) -> Self {
        blocking(move || Self {
            memory: kibibytes("/proc/meminfo", "MemAvailable").map(|free| free << 10),
            state_disk: free_disk(&state_dir),
            workspace_disk: free_disk(&workspace),
        })
        .await
    }

    pub fn check(&self, limits: &Limits, booting: usize) -> Result<()> {
        let memory = self.memory.map(|free| free.saturating_sub(booting as u64 * OMP_BYTES));
        if memory.is_some_and(|free| free < limits.min_free_memory_bytes) {
            return Err(low("memory", limits.min_free_memory_bytes));
        }
        for (free, disk) in
            [(self.state_disk, "the state folder's disk"), (self.workspace_disk, "the workspace's disk")]
        {
            if free.is_some_and(|free| free < limits.min_free_disk_bytes) {
                return Err(low(disk, limits.min_free_disk_bytes));
            }
        }
        Ok(())
    }
}

/// The folder whose disk a session will fill. A new worktree takes its room in the folder that will hold it.
pub fn workspace_of(session: &Snapshot) -> &Path {
    let beside_worktree = session.worktree.as_ref().and_then(|worktree| Path::new(&worktree.path).parent());
    beside_worktree.unwrap_or(session.repo.as_ref())
}

fn free_disk(folder: &Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(folder).ok()?;
    Some(disk.blocks_available().saturating_mul(disk.fragment_size()))
}

fn low(what: &str, floor: u64) -> Error {
    Code::HostLow.error(format!("less than {} MiB of {what} is free", floor >> 20)).remedy(Remedy::QueueOrFreeRoom)
}
