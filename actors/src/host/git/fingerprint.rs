//! The files of a worktree, judged without git: no ignore rule, index flag or filter can hide a change from this.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::command::{self as git, io_failure};
use crate::api::Result;
use crate::host::blocking;
use crate::host::ids::hex;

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

    /// Of one file or folder in a git folder, without what merely reading a repository changes.
    pub async fn of_git_files(git_dir: PathBuf, entry: PathBuf, limit: Duration) -> Result<Self> {
        let failed = io_failure(entry.display().to_string());
        let take = move || Self::hash(&git_dir, walk_part(&git_dir, &entry, super::nested::is_cache)?, limit);
        blocking(take).await.map_err(failed)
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
    /// The `brought` files came after it was taken, and do not count while they are as `setup` has them.
    pub async fn still_fits(
        &self,
        root: String,
        brought: Vec<String>,
        setup: SetupFiles,
        limit: Duration,
    ) -> Result<bool> {
        let (expected, failed) = (self.clone(), io_failure(root.clone()));
        let compare = move || {
            let mut paths = walk(root.as_ref())?;
            let brought: BTreeSet<_> = brought.iter().map(Path::new).collect();
            paths.retain(|path| !brought.contains(&**path) || !setup.owns(root.as_ref(), path));
            // A build's gigabytes need not be read to know that they are new.
            Ok(paths.len() == expected.files && Manifest::hash(root.as_ref(), paths, limit)?.fingerprint() == expected)
        };
        blocking(compare).await.map_err(failed)
    }
}

/// What the set-up command made, changed or deleted, and what was copied in for the worker.
#[derive(Clone, Default)]
pub struct SetupFiles(BTreeMap<PathBuf, Hash>);

impl SetupFiles {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, root: &Path, files: Vec<PathBuf>) -> io::Result<()> {
        for file in files {
            let content = hash(&root.join(&file), &mut [0; 16 << 10], || false)?;
            self.0.insert(file, content);
        }
        Ok(())
    }

    pub fn lists(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// Whether one of its files had any of these contents, under whatever name.
    pub fn had_any_of(&self, contents: &[Vec<u8>]) -> bool {
        const PLAIN_AND_EXECUTABLE: [u32; 2] = [0o100000, 0o100100];
        let hash_as = |mode: u32, content| Sha256::new_with_prefix(mode.to_le_bytes()).chain_update(content).finalize();
        let contents = contents.iter().filter(|content| !content.is_empty());
        let hashes = contents.flat_map(|content| PLAIN_AND_EXECUTABLE.map(|mode| Hash::from(hash_as(mode, content))));
        let hashes: BTreeSet<_> = hashes.collect();
        self.0.values().any(|made| hashes.contains(made))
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

fn walk(root: &Path) -> io::Result<Vec<PathBuf>> {
    walk_part(root, root, |_| false)
}

/// All but the folders at or below `part`, by their paths from `root`. Follows no link.
fn walk_part(root: &Path, part: &Path, is_skipped: fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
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
