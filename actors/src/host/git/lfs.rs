//! The large files that commits only point to. A bundle holds the pointers, so their content travels beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Repository;
use super::command::Git;
use crate::api::Result;

/// Pointers are smaller, by LFS's own rule.
const POINTER_FILTER: &str = "--filter=blob:limit=1024";

/// The digests that the blobs of these `revisions` point to, each with where its content would be.
pub async fn pointed_to(git: &Git<'_>, repository: &Repository, revisions: &str) -> Result<BTreeMap<String, PathBuf>> {
    let setting = git.maybe(&["config", "lfs.storage"]).await?;
    let store = Path::new(&repository.common_dir).join(setting.as_deref().unwrap_or("lfs")).join("objects");
    if !store.is_dir() {
        return Ok(BTreeMap::new());
    }
    let blobs = git.blobs(revisions, &[POINTER_FILTER]).await?;
    let contents = git.contents(blobs.iter().map(|(object, _)| &**object)).await?;
    let place = |digest: &str| (digest.to_owned(), store.join(&digest[..2]).join(&digest[2..4]).join(digest));
    Ok(contents.iter().filter_map(|content| digest_in(content)).map(place).collect())
}

fn digest_in(pointer: &[u8]) -> Option<&str> {
    let text = str::from_utf8(pointer).ok().filter(|text| text.starts_with("version https://git-lfs."))?;
    let digest = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    (digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digest)
}
