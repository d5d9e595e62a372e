//! The files by which clients and other daemons find this one, and noticing that one is no longer in its place.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::unix::AsyncFd;

/// Only where the user has used up the kernel's inotify instances or watches.
const FALLBACK_INTERVAL: Duration = Duration::from_secs(5);

/// A file that this process keeps open, so that no other file can get its inode.
#[derive(Clone)]
pub struct Landmark {
    pub path: PathBuf,
    device: u64,
    inode: u64,
}

impl Landmark {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        let file = path.metadata()?;
        Ok(Self { path, device: file.dev(), inode: file.ino() })
    }

    /// An error that says nothing of the file, such as a lack of memory, does not count against it.
    pub fn is_in_place(&self) -> bool {
        match self.path.metadata() {
            Ok(file) => file.dev() == self.device && file.ino() == self.inode,
            Err(error) => !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }
}

/// Completes with the path of the first that is removed, renamed or replaced, alone or with a folder above it.
pub async fn until_lost(landmarks: Vec<Landmark>) -> PathBuf {
    let watcher = Watcher::new(&landmarks);
    if let Err(error) = &watcher {
        tracing::warn!(%error, "cannot watch the state folder; looking at it every {FALLBACK_INTERVAL:?}");
    }
    loop {
        let all = landmarks.clone();
        let lost = tokio::task::spawn_blocking(move || all.into_iter().find(|landmark| !landmark.is_in_place()));
        if let Ok(Some(landmark)) = lost.await {
            return landmark.path;
        }
        let has_heard = match &watcher {
            Ok(watcher) => Watcher::until_change(watcher).await.is_ok(),
            Err(_) => false,
        };
        if !has_heard {
            tokio::time::sleep(FALLBACK_INTERVAL).await;
        }
    }
}

struct Watcher(Inotify);

impl AsRawFd for Watcher {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

impl Watcher {
    fn new(landmarks: &[Landmark]) -> io::Result<AsyncFd<Self>> {
        let watcher = Self(Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?);
        let folders: Vec<_> = landmarks.iter().filter_map(|landmark| landmark.path.parent()).collect();
        let real_folders = folders.iter().map(|folder| folder.canonicalize()).collect::<io::Result<Vec<_>>>()?;
        // Only for their own moves, or every file in the home folder would wake the daemon.
        let itself = AddWatchFlags::IN_MOVE_SELF | AddWatchFlags::IN_DELETE_SELF | AddWatchFlags::IN_DONT_FOLLOW;
        for above in folders.into_iter().chain(real_folders.iter().map(PathBuf::as_path)).flat_map(Path::ancestors) {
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
        watcher.async_io(tokio::io::Interest::READABLE, |watcher| Ok(watcher.0.read_events()?)).await.map(drop)
    }
}
