//! Git's own folder for a worktree. Anything unusual in it may be work: a lock, a submodule, a half-done operation.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::errors::io_failure;
use super::fingerprint::{Fingerprint, Manifest, files_below};
use super::{WorktreeRecord, git_dirs};
use crate::api::Result;
use crate::host::{Config, blocking};

const USUAL_NAMES: &str =
    "HEAD ORIG_HEAD FETCH_HEAD commondir gitdir index logs refs reftable info config.worktree lemon-omp";
/// In a private git folder: what a worktree shares with its repository, and a link to the submodules.
const USUAL_INSIDE: &str = "HEAD ORIG_HEAD FETCH_HEAD index logs refs info config.worktree config hooks objects \
    packed-refs shallow lfs rr-cache description modules";

/// Of each unusual file or folder, by name. What merely reading a repository changes is left out.
pub async fn fingerprints(config: &Config, record: &WorktreeRecord) -> Result<BTreeMap<String, Fingerprint>> {
    Ok(in_both_folders(config, record).await?.into_iter().collect())
}

/// The private git folder begins with a copy of the real one's, so a name may come twice.
async fn in_both_folders(config: &Config, record: &WorktreeRecord) -> Result<Vec<(String, Fingerprint)>> {
    let (admin_dir, private) = (record.admin_dir(), record.private_git().git_dir());
    let limit = config.git_timeout;
    blocking(move || {
        let mut all = Vec::from_iter(take_fingerprints(&admin_dir, USUAL_NAMES, limit)?);
        if private.exists() {
            all.extend(take_fingerprints(&private, USUAL_INSIDE, limit)?);
        }
        Ok(all)
    })
    .await
}

fn take_fingerprints(admin_dir: &Path, usual: &str, limit: Duration) -> Result<BTreeMap<String, Fingerprint>> {
    let mut all = BTreeMap::new();
    for entry in admin_dir.read_dir().map_err(io_failure(admin_dir.display()))? {
        let entry = entry.map_err(io_failure(admin_dir.display()))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if usual.split(' ').any(|usual| usual == name) || name.starts_with("sharedindex.") {
            continue;
        }
        let path = entry.path();
        let files = files_below(admin_dir, &path, git_dirs::is_cache).map_err(io_failure(path.display()))?;
        // A sandbox needs this folder, in case it fills a submodule.
        if files.is_empty() && name == "modules" {
            continue;
        }
        let manifest = Manifest::of_files(admin_dir, files, limit).map_err(io_failure(path.display()))?;
        all.insert(name, manifest.fingerprint());
    }
    Ok(all)
}

/// The unusual ones that are not as they were when the worker began.
pub async fn changed(config: &Config, record: &WorktreeRecord) -> Result<Vec<String>> {
    let mut now = in_both_folders(config, record).await?;
    now.retain(|(name, fingerprint)| record.git_files.get(name) != Some(fingerprint));
    Ok(BTreeMap::from_iter(now).into_keys().collect())
}
