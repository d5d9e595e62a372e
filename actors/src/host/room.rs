//! Whether the host has the memory and the disk for one more worker.

use std::path::Path;

use crate::api::{Code, Result};
use crate::keeper::kibibytes;
use crate::tree::Tree;

/// What an omp that is still starting is about to take.
const OMP_BYTES: u64 = 250 << 20;

pub fn check(tree: &Tree, workspace: &Path, booting: usize) -> Result<()> {
    let limits = tree.limits();
    let low = |what: String, floor: u64, setting: &str| {
        let refusal = Code::HostLow.error(format!("less than {} MiB of {what} is free", floor >> 20));
        Err(refusal.hint(format!("free some, add --queue to wait for it, or lower {setting}")))
    };
    let memory =
        kibibytes("/proc/meminfo", "MemAvailable").map(|free| (free << 10).saturating_sub(booting as u64 * OMP_BYTES));
    if memory.is_some_and(|free| free < limits.min_free_memory_bytes) {
        return low("memory".to_owned(), limits.min_free_memory_bytes, "LEMON_OMP_MIN_FREE_MEMORY");
    }
    for (folder, name) in [(&*tree.config.state_dir, "the state folder's disk"), (workspace, "the workspace's disk")] {
        let free =
            nix::sys::statvfs::statvfs(folder).map(|disk| disk.blocks_available().saturating_mul(disk.fragment_size()));
        if free.is_ok_and(|free| free < limits.min_free_disk_bytes) {
            return low(name.to_owned(), limits.min_free_disk_bytes, "LEMON_OMP_MIN_FREE_DISK");
        }
    }
    Ok(())
}
