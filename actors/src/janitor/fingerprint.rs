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

use super::git::{self, io_failure};
use crate::api::Result;
use crate::ids::hex;
use crate::tasks::blocking;

const MAX_THREADS: usize = 4;

type Hash = [u8; 32];
/// Stands for a file that is not there.
const ABSENT: Hash = [0; 32];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    files: usize,
    sha256: String,
}

/// The hash of everything that is not a directory, by its path from the root.
pub struct Manifest(BTreeMap<PathBuf, Hash>);

impl Manifest {
    pub async fn take(root: String, limit: Duration) -> Result<Self> {
        let failed = io_failure(root.clone());
        blocking(move || Self::hash(root.as_ref(), walk(root.as_ref())?, limit)).await.map_err(failed)
    }

    fn hash(root: &Path, paths: Vec<PathBuf>, limit: Duration) -> io::Result<Self> {
        let began = Instant::now();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let hash_all = |share: &[PathBuf]| {
            let mut buffer = vec![0; 64 << 10];
            share
                .iter()
                .map(|path| hash(&root.join(path), &mut buffer, || began.elapsed() > limit))
                .collect::<io::Result<Vec<_>>>()
        };
        let shares: io::Result<Vec<_>> = std::thread::scope(|scope| {
            let running: Vec<_> =
                paths.chunks(paths.len() / threads + 1).map(|share| scope.spawn(|| hash_all(share))).collect();
            running
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        Ok(Self(paths.into_iter().zip(shares?.into_iter().flatten()).collect()))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint { files: self.0.len(), sha256: hex(&Sha256::digest(encode(&self.0))) }
    }

    pub fn changes_since(&self, before: &Self) -> SetupFiles {
        let made = self.0.iter().filter(|(path, hash)| before.0.get(*path) != Some(hash));
        let deleted = before.0.keys().filter(|path| !self.0.contains_key(*path)).map(|path| (path, &ABSENT));
        SetupFiles(made.chain(deleted).map(|(path, hash)| (path.clone(), *hash)).collect())
    }
}

impl Fingerprint {
    pub async fn still_fits(&self, root: String, limit: Duration) -> Result<bool> {
        let (expected, failed) = (self.clone(), io_failure(root.clone()));
        let compare = move || {
            let paths = walk(root.as_ref())?;
            // A build's gigabytes need not be read to know that they are new.
            Ok(paths.len() == expected.files && Manifest::hash(root.as_ref(), paths, limit)?.fingerprint() == expected)
        };
        blocking(compare).await.map_err(failed)
    }
}

/// What the set-up command made, changed or deleted.
#[derive(Default)]
pub struct SetupFiles(BTreeMap<PathBuf, Hash>);

impl SetupFiles {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the set-up made this path, and it is still as the set-up left it.
    pub fn owns(&self, root: &Path, path: &Path) -> bool {
        self.0.get(path).is_some_and(|made| match hash(&root.join(path), &mut [0; 16 << 10], || false) {
            Err(error) => error.kind() == io::ErrorKind::NotFound && *made == ABSENT,
            Ok(now) => now == *made,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&self.0)
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Self {
        let mut files = BTreeMap::new();
        while let Some((hash, rest)) = bytes.split_first_chunk()
            && let Some(end) = memchr::memchr(0, rest)
        {
            files.insert(git::path(&rest[..end]).to_owned(), *hash);
            bytes = &rest[end + 1..];
        }
        Self(files)
    }
}

/// A folder's size, and a stamp that changes with any write in it. What cannot be read is left out.
pub async fn measure(root: String) -> (u64, Hash) {
    blocking(move || {
        let (mut bytes, mut stamp) = (0, Sha256::new());
        for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten() {
            let Ok(file) = entry.metadata() else { continue };
            bytes += if file.is_dir() { 0 } else { file.len() };
            stamp.update(entry.path().as_os_str().as_bytes());
            [file.len() as i64, file.mtime(), file.mtime_nsec()]
                .iter()
                .for_each(|number| stamp.update(number.to_le_bytes()));
        }
        (bytes, stamp.finalize().into())
    })
    .await
}

/// Each hash, its path, and a NUL.
fn encode(files: &BTreeMap<PathBuf, Hash>) -> Vec<u8> {
    files.iter().flat_map(|(path, hash)| [hash, path.as_os_str().as_bytes(), &[0]]).collect::<Vec<_>>().concat()
}

/// Follows no link.
fn walk(root: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_root_links(false) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            paths.push(entry.path().strip_prefix(root).map_err(io::Error::other)?.to_owned());
        }
    }
    Ok(paths)
}

/// Over the type, the executable bit, and the content or the link's target.
fn hash(path: &Path, buffer: &mut [u8], is_late: impl Fn() -> bool) -> io::Result<Hash> {
    const TYPE_AND_EXECUTABLE: u32 = 0o170100;
    let metadata = fs::symlink_metadata(path)?;
    let mut hasher = Sha256::new_with_prefix((metadata.mode() & TYPE_AND_EXECUTABLE).to_le_bytes());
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
