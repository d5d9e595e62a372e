//! The files in a worktree that are not the worker's, and so stay out of its diff, its merge and its history.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::command::Git;
use super::errors::io_failure;
use super::fingerprint::{Hash, Manifest, encode, hash_content, hash_file};
use crate::api::Result;
use crate::host::{blocking, git_plumbing};

/// Stands for a file that is not there.
const ABSENT: Hash = [0; 32];
/// Blobs below this size are compared with the set-up's files by content.
const SMALL_BLOB: &str = "128k";

/// What the set-up command made, changed or deleted, and what was copied in for the worker.
#[derive(Clone, Default)]
pub struct SetupFiles(BTreeMap<PathBuf, Hash>);

impl SetupFiles {
    pub fn between(before: &Manifest, after: &Manifest) -> Self {
        let mut files = BTreeMap::new();
        for (path, hash) in &after.0 {
            if before.0.get(path) != Some(hash) {
                files.insert(path.clone(), *hash);
            }
        }
        for path in before.0.keys() {
            if !after.0.contains_key(path) {
                files.insert(path.clone(), ABSENT);
            }
        }
        Self(files)
    }

    /// With these files of the worktree at `root` too, as they are now.
    pub async fn including(mut self, root: &str, files: Vec<PathBuf>) -> Result<Self> {
        let folder = PathBuf::from(root);
        let add_all = move || -> io::Result<Self> {
            for file in files {
                let hash = hash_file(&folder.join(&file))?;
                self.0.insert(file, hash);
            }
            Ok(self)
        };
        blocking(add_all).await.map_err(io_failure(root))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn lists(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// Whether the set-up made this path, and it is still as the set-up left it.
    pub(super) fn owns(&self, root: &Path, path: &Path) -> bool {
        let Some(made) = self.0.get(path) else { return false };
        match hash_file(&root.join(path)) {
            Ok(now) => now == *made,
            Err(error) => error.kind() == io::ErrorKind::NotFound && *made == ABSENT,
        }
    }

    /// Whether any blob of these `revisions`, of the repository at `folder` in the worktree, is one of these files by
    /// name or by content.
    pub(super) async fn occur_in(&self, git: &Git<'_>, revisions: &str, folder: &Path) -> Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        let blobs = git.blobs(revisions, &[]).await?;
        if blobs.iter().any(|blob| self.lists(&folder.join(&blob.path))) {
            return Ok(true);
        }
        let contents = git.small_blob_contents(revisions, SMALL_BLOB).await?;
        Ok(self.had_any_of(&contents))
    }

    fn had_any_of(&self, contents: &[Vec<u8>]) -> bool {
        const PLAIN_AND_EXECUTABLE: [u32; 2] = [0o100000, 0o100100];
        let mut hashes = BTreeSet::new();
        for content in contents.iter().filter(|content| !content.is_empty()) {
            hashes.extend(PLAIN_AND_EXECUTABLE.map(|mode| hash_content(mode, content)));
        }
        self.0.values().any(|made| hashes.contains(made))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&self.0)
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Self {
        let mut files = BTreeMap::new();
        while let Some((hash, rest)) = bytes.split_first_chunk()
            && let Some(end) = memchr::memchr(0, rest)
        {
            files.insert(git_plumbing::path(&rest[..end]).to_owned(), *hash);
            bytes = &rest[end + 1..];
        }
        Self(files)
    }
}
