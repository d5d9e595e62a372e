//! What is changed on the host for as long as any sandbox needs it. Each holds a shared lock, and the last one tidies up.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::super::lockable;
use super::super::private::PrivateGit;
use crate::host::blocking;

#[derive(Default)]
pub struct Held(Vec<(File, Undo)>);

enum Undo {
    /// Unless something else is in it by then.
    Remove(PathBuf, &'static str),
    PutBackGitFile(PrivateGit),
}

impl Held {
    /// An empty folder for a mount to cover. Git lists none.
    pub(super) fn folder(&mut self, path: &Path) -> io::Result<()> {
        self.placeholder(path, "", || fs::create_dir(path))
    }

    pub(super) fn file(&mut self, path: &Path, content: &'static str) -> io::Result<()> {
        self.placeholder(path, content, || {
            let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            fs::write(&draft, content)?;
            draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            draft.persist_noclobber(path)?;
            Ok(())
        })
    }

    fn placeholder(&mut self, path: &Path, content: &'static str, make: impl Fn() -> io::Result<()>) -> io::Result<()> {
        use io::ErrorKind::{AlreadyExists, NotFound, PermissionDenied, ReadOnlyFilesystem};
        const TRIES: usize = 5;
        // The last holder may be removing it just now.
        for _ in 0..TRIES {
            match make() {
                // Then the worker cannot make it either.
                Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) => return Ok(()),
                Err(error) if error.kind() != AlreadyExists => return Err(error),
                _ if path.is_symlink() => return Ok(()),
                _ => {}
            }
            let lock = match lockable::open(path) {
                Err(error) if error.kind() == NotFound => continue,
                opened => opened?,
            };
            if lock.try_lock_shared().is_err() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            } else if lock.metadata()?.nlink() > 0 {
                self.0.push((lock, Undo::Remove(path.to_owned(), content)));
                return Ok(());
            }
        }
        Err(io::Error::other(format!("another program keeps {} locked", path.display())))
    }

    pub(super) fn swapped_git_file(&mut self, private: &PrivateGit) -> io::Result<()> {
        self.0.push((private.swap_git_file()?, Undo::PutBackGitFile(private.clone())));
        Ok(())
    }

    /// Like dropping it, but it waits.
    pub async fn release(mut self) {
        let all = std::mem::take(&mut self.0);
        if !all.is_empty() {
            blocking(move || release(all)).await;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let all = std::mem::take(&mut self.0);
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if !all.is_empty() => drop(runtime.spawn_blocking(move || release(all))),
            _ => release(all),
        }
    }
}

fn release(all: Vec<(File, Undo)>) {
    for (lock, undo) in all.into_iter().rev() {
        if let Err(error) = undo.run(lock) {
            tracing::debug!(%error, "something that a sandbox needed stays");
        }
    }
}

impl Undo {
    fn run(self, lock: File) -> io::Result<()> {
        match self {
            Self::Remove(..) if lock.try_lock().is_err() => Ok(()),
            Self::Remove(path, _) if path.is_dir() => fs::remove_dir(path),
            Self::Remove(path, content) if path.is_file() && fs::read(&path)? == content.as_bytes() => {
                fs::remove_file(path)
            }
            Self::Remove(..) => Ok(()),
            Self::PutBackGitFile(private) => {
                lock.unlock()?;
                private.put_back_unless_in_use()
            }
        }
    }
}
