//! Git's own folder for a worktree. Anything unusual in it may be work: a lock, a submodule, a half-done operation.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::errors::io_failure;
use super::fingerprint::{Fingerprint, Manifest, files_below};
use super::{WorktreeRecord, nested};
use crate::api::Result;
use crate::host::{Config, blocking};

const USUAL_NAMES: &str = "HEAD ORIG_HEAD FETCH_HEAD commondir gitdir index logs refs reftable info config.worktree";

/// Of each unusual file or folder, by name. What merely reading a repository changes is left out.
pub async fn fingerprints(config: &Config, record: &WorktreeRecord) -> Result<BTreeMap<String, Fingerprint>> {
    let admin_dir = record.admin_dir();
    let limit = config.git_timeout;
    blocking(move || take_fingerprints(&admin_dir, limit)).await
}

fn take_fingerprints(admin_dir: &Path, limit: Duration) -> Result<BTreeMap<String, Fingerprint>> {
    let mut all = BTreeMap::new();
    for entry in admin_dir.read_dir().map_err(io_failure(admin_dir.display()))? {
        let entry = entry.map_err(io_failure(admin_dir.display()))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if is_usual(&name) {
            continue;
        }
        let path = entry.path();
        let files = files_below(admin_dir, &path, nested::is_cache).map_err(io_failure(path.display()))?;
        let manifest = Manifest::of_files(admin_dir, files, limit).map_err(io_failure(path.display()))?;
        all.insert(name, manifest.fingerprint());
    }
    Ok(all)
}

fn is_usual(name: &str) -> bool {
    USUAL_NAMES.split(' ').any(|usual| usual == name) || name.starts_with("sharedindex.")
}

/// The unusual ones that are not as they were when the worker began.
pub async fn changed(config: &Config, record: &WorktreeRecord) -> Result<Vec<String>> {
    let mut now = fingerprints(config, record).await?;
    now.retain(|name, fingerprint| record.git_files.get(name) != Some(fingerprint));
    Ok(now.into_keys().collect())
}
