//! The files by which clients and other daemons find this one, and noticing that one is no longer in its place.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::blocking;

/// Only where the user has used up the kernel's inotify instances or watches.
const FALLBACK_INTERVAL: Duration = Duration::from_secs(5);

/// A file that this process keeps open, so that no other file can get its inode.
#[derive(Clone)]
pub struct WatchedFile {
    pub path: PathBuf,
    device: u64,
    inode: u64,
}

impl WatchedFile {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        let found = path.metadata()?;
        Ok(Self { path, device: found.dev(), inode: found.ino() })
    }

    /// An error that says nothing of the file, such as a lack of memory, does not count against it.
    pub fn is_in_place(&self) -> bool {
        match self.path.metadata() {
            Ok(found) => found.dev() == self.device && found.ino() == self.inode,
            Err(error) => !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }
}

/// Completes with the path of the first that is removed, renamed or replaced, alone or with a folder above it.
pub async fn until_lost(files: Vec<WatchedFile>) -> PathBuf {
    let watched = files.clone();
    let watcher = blocking(move || FolderWatcher::new(&watched)).await;
    if let Err(error) = &watcher {
        tracing::warn!(%error, "cannot watch the state folder; looking at it every {FALLBACK_INTERVAL:?}");
    }
    loop {
        let all = files.clone();
        let lost = tokio::task::spawn_blocking(move || all.into_iter().find(|file| !file.is_in_place()));
        if let Ok(Some(file)) = lost.await {
            return file.path;
        }
        let has_changed = match &watcher {
            Ok(watcher) => FolderWatcher::until_change(watcher).await.is_ok(),
            Err(_) => false,
        };
        if !has_changed {
            tokio::time::sleep(FALLBACK_INTERVAL).await;
        }
    }
}

struct FolderWatcher(Inotify);

impl AsRawFd for FolderWatcher {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

impl FolderWatcher {
    fn new(files: &[WatchedFile]) -> io::Result<AsyncFd<Self>> {
        let watcher = Self(Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?);
        let folders: Vec<_> = files.iter().filter_map(|file| file.path.parent()).collect();
        let real_folders = folders.iter().map(|folder| folder.canonicalize()).collect::<io::Result<Vec<_>>>()?;
        // Only for their own moves, or every file in the home folder would wake the daemon.
        let itself = AddWatchFlags::IN_MOVE_SELF | AddWatchFlags::IN_DELETE_SELF | AddWatchFlags::IN_DONT_FOLLOW;
        let both_names = folders.into_iter().chain(real_folders.iter().map(PathBuf::as_path));
        for above in both_names.flat_map(Path::ancestors) {
            watcher.add(above, itself)?;
        }
        // Last, because a watch replaces an earlier one of the same folder.
        for folder in &real_folders {
            watcher.add(folder, itself | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_MOVE)?;
        }
        // SAFETY: the watcher owns its descriptor, and never changes it.
        Ok(unsafe { AsyncFd::register(watcher) }?)
    }

    fn add(&self, path: &Path, events: AddWatchFlags) -> io::Result<()> {
        match self.0.add_watch(path, events) {
            // A folder that we may only pass through is someone else's.
            Ok(_) | Err(Errno::EACCES) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn until_change(watcher: &AsyncFd<Self>) -> io::Result<()> {
        watcher.async_io(Interest::READABLE, |watcher| Ok(watcher.0.read_events()?)).await?;
        Ok(())
    }
}
