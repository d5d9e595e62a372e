//! The large files that commits only point to. A bundle holds the pointers, so their content travels beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Repository;
use super::command::Git;
use super::private::large_file_store;
use crate::api::Result;
use crate::host::{beneath, blocking, folders};

/// Pointers are smaller, by LFS's own rule.
const POINTER_LIMIT: &str = "1024";

/// The digests that the blobs of these `revisions` point to, each with its content's file if this host has that.
pub async fn pointed_to(
    git: &Git<'_>,
    repository: &Repository,
    revisions: &str,
) -> Result<BTreeMap<String, Option<PathBuf>>> {
    let setting = git.maybe(&["config", "lfs.storage"]).await?;
    let store = large_file_store(repository.common_dir.as_ref(), setting.as_deref());
    if !folders::is_dir(&store).await {
        return Ok(BTreeMap::new());
    }
    let blobs = git.small_blob_contents(revisions, POINTER_LIMIT).await?;
    let look_up = move || {
        let digests = blobs.iter().filter_map(|blob| digest_in(blob));
        digests.map(|digest| (digest.to_owned(), content_file(&store, digest))).collect()
    };
    Ok(blocking(look_up).await)
}

/// A worker may have put a link there.
fn content_file(store: &Path, digest: &str) -> Option<PathBuf> {
    let name = Path::new(&digest[..2]).join(&digest[2..4]).join(digest);
    beneath::open(store, &name).ok()?.map(|_| store.join(name))
}

fn digest_in(pointer: &[u8]) -> Option<&str> {
    let text = str::from_utf8(pointer).ok().filter(|text| text.starts_with("version https://git-lfs."))?;
    let digest = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    (digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digest)
}
