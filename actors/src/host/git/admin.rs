//! Git's own folder for a worktree. Anything unusual in it may be work: a lock, a submodule, a half-done operation.

use std::collections::BTreeMap;

use super::WorktreeRecord;
use super::command::io_failure;
use super::fingerprint::{Fingerprint, Manifest};
use crate::api::Result;
use crate::host::Config;

const PLAIN_FILES: &str = "HEAD ORIG_HEAD FETCH_HEAD commondir gitdir index logs refs reftable info config.worktree";

/// Of each unusual file or folder, by name.
pub async fn fingerprints(config: &Config, record: &WorktreeRecord) -> Result<BTreeMap<String, Fingerprint>> {
    let folder = record.admin_dir();
    let entries = std::fs::read_dir(&folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut all = BTreeMap::new();
    for entry in entries.map_err(io_failure(folder.display()))? {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !PLAIN_FILES.split(' ').any(|plain| plain == name) && !name.starts_with("sharedindex.") {
            let manifest = Manifest::of_git_files(folder.clone(), entry.path(), config.git_timeout).await?;
            all.insert(name, manifest.fingerprint());
        }
    }
    Ok(all)
}

/// The unusual ones that are not as they were when the worker began.
pub async fn changed(config: &Config, record: &WorktreeRecord) -> Result<Vec<String>> {
    let now = fingerprints(config, record).await?;
    Ok(now
        .into_iter()
        .filter(|(name, print)| record.git_files.get(name) != Some(print))
        .map(|(name, _)| name)
        .collect())
}
