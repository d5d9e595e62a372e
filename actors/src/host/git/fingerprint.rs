//! The files of a worktree, judged without git: no ignore rule, index flag or filter can hide a change from this.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::errors::io_failure;
use crate::api::Result;
use crate::host::blocking;
use crate::host::ids::hex;

const MAX_THREADS: usize = 4;
const BUFFER_BYTES: usize = 64 << 10;

pub type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    files: usize,
    sha256: String,
}

impl Fingerprint {
    /// Whether it was taken of just these files, as they are now.
    pub(super) fn fits(&self, root: &Path, paths: Vec<PathBuf>, limit: Duration) -> io::Result<bool> {
        // A build's gigabytes need not be read to know that they are new.
        if paths.len() != self.files {
            return Ok(false);
        }
        Ok(Manifest::of_files(root, paths, limit)?.fingerprint() == *self)
    }
}

/// The hash of everything that is not a directory, by its path from the root.
pub struct Manifest(pub(super) BTreeMap<PathBuf, Hash>);

impl Manifest {
    pub async fn take(root: &str, limit: Duration) -> Result<Self> {
        let folder = PathBuf::from(root);
        blocking(move || Self::of_files(&folder, all_files(&folder)?, limit)).await.map_err(io_failure(root))
    }

    pub(super) fn of_files(root: &Path, paths: Vec<PathBuf>, limit: Duration) -> io::Result<Self> {
        let began = Instant::now();
        let hash_share = |share: &[PathBuf]| -> io::Result<Vec<Hash>> {
            let mut buffer = vec![0; BUFFER_BYTES];
            share.iter().map(|path| hash_in_time(&root.join(path), &mut buffer, || began.elapsed() > limit)).collect()
        };
        let thread_count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let shares = paths.chunks(paths.len() / thread_count + 1);
        let hashes = std::thread::scope(|scope| -> io::Result<Vec<Hash>> {
            let threads: Vec<_> = shares.map(|share| scope.spawn(|| hash_share(share))).collect();
            let mut hashes = Vec::new();
            for thread in threads {
                let hashed = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                hashes.extend(hashed?);
            }
            Ok(hashes)
        })?;
        Ok(Self(paths.into_iter().zip(hashes).collect()))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint { files: self.0.len(), sha256: hex(&Sha256::digest(encode(&self.0))) }
    }
}

/// Each hash, its path, and a NUL.
pub fn encode(files: &BTreeMap<PathBuf, Hash>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (path, hash) in files {
        bytes.extend_from_slice(hash);
        bytes.extend_from_slice(path.as_os_str().as_bytes());
        bytes.push(0);
    }
    bytes
}

pub fn all_files(root: &Path) -> io::Result<Vec<PathBuf>> {
    files_below(root, root, |_| false)
}

/// All but the folders at or below `part`, by their paths from `root`. Follows no link.
pub fn files_below(root: &Path, part: &Path, is_skipped: fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let entries = walkdir::WalkDir::new(part).follow_root_links(false).into_iter();
    for entry in entries.filter_entry(|entry| !is_skipped(entry.path())) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            paths.push(entry.path().strip_prefix(root).map_err(io::Error::other)?.to_owned());
        }
    }
    Ok(paths)
}

/// Over the type, the executable bit, and the content or the link's target.
pub fn hash_file(path: &Path) -> io::Result<Hash> {
    hash_in_time(path, &mut [0; 16 << 10], || false)
}

/// What [`hash_file`] would give for a file of this mode and content.
pub fn hash_content(mode: u32, content: &[u8]) -> Hash {
    hasher_for(mode).chain_update(content).finalize().into()
}

fn hasher_for(mode: u32) -> Sha256 {
    const TYPE_AND_EXECUTABLE: u32 = 0o170100;
    Sha256::new_with_prefix((mode & TYPE_AND_EXECUTABLE).to_le_bytes())
}

fn hash_in_time(path: &Path, buffer: &mut [u8], is_late: impl Fn() -> bool) -> io::Result<Hash> {
    let metadata = fs::symlink_metadata(path)?;
    let mut hasher = hasher_for(metadata.mode());
    if metadata.is_symlink() {
        hasher.update(fs::read_link(path)?.as_os_str().as_bytes());
    } else if metadata.is_file() {
        let mut file = File::open(path)?;
        while let count @ 1.. = file.read(buffer)? {
            if is_late() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            hasher.update(&buffer[..count]);
        }
    }
    Ok(hasher.finalize().into())
}
