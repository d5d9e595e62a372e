//! The worktree's `.git` file. Where nothing can be mounted over it, it names the private folder while a sandbox runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::PrivateGit;
use super::hostile::unless_absent;
use crate::host::git::lockable;

impl PrivateGit {
    pub fn git_file(&self) -> PathBuf {
        Path::new(&self.site.path).join(".git")
    }

    /// A `.git` file that names the private folder.
    pub fn pointer(&self) -> PathBuf {
        self.ours().join("pointer")
    }

    /// There for as long as the worktree has the other one.
    fn original(&self) -> PathBuf {
        self.ours().join("original")
    }

    /// Sessions in one worktree swap the file and put it back on threads of their own.
    fn take_turn_at_git_file(&self) -> io::Result<File> {
        let turn = lockable::open(&self.pointer())?;
        turn.lock()?;
        Ok(turn)
    }

    /// It is in use for as long as the lock that this returns is held.
    pub fn swap_git_file(&self) -> io::Result<File> {
        let _turn = self.take_turn_at_git_file()?;
        let in_use = lockable::open(&self.settings_file())?;
        in_use.try_lock_shared()?;
        if !self.original().exists() {
            fs::write(self.original(), self.real_git_file())?;
        }
        replace(&self.git_file(), &fs::read(self.pointer())?)?;
        Ok(in_use)
    }

    pub fn put_back_unless_in_use(&self) -> io::Result<()> {
        let Some(_turn) = unless_absent(self.take_turn_at_git_file())? else { return Ok(()) };
        let lock = lockable::open(&self.settings_file())?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        lock.unlock()?;
        self.restore_original()
    }

    /// For a worktree in which nothing runs any more, though a sandbox may not have let go of it.
    pub fn put_back_git_file(&self) -> io::Result<()> {
        let Some(_turn) = unless_absent(self.take_turn_at_git_file())? else { return Ok(()) };
        if self.modules().read_dir().is_ok_and(|mut submodules| submodules.next().is_none()) {
            unless_absent(fs::remove_dir(self.modules()))?;
        }
        self.restore_original()
    }

    /// Whatever the worker has made of it meanwhile. A repository of its own there is work, and stays.
    fn restore_original(&self) -> io::Result<()> {
        let Some(original) = unless_absent(fs::read(self.original()))? else { return Ok(()) };
        if !self.git_file().symlink_metadata().is_ok_and(|found| found.is_dir()) {
            unless_absent(replace(&self.git_file(), &original))?;
        }
        fs::remove_file(self.original())
    }

    /// A mount needs a plain file to cover, and an unconfined worker may have left none.
    pub(super) fn require_git_file(&self) -> io::Result<()> {
        match unless_absent(self.git_file().symlink_metadata())? {
            Some(found) if found.is_file() => Ok(()),
            Some(found) if found.is_dir() => Err(io::Error::other("the worktree's .git has become a folder")),
            _ => replace(&self.git_file(), &self.real_git_file()),
        }
    }

    fn real_git_file(&self) -> Vec<u8> {
        let read =
            super::Hostile::open(Path::new(&self.site.path), &self.ours()).and_then(|root| root.read(".git", 8192));
        read.ok().flatten().unwrap_or_else(|| format!("gitdir: {}\n", self.site.admin_dir().display()).into_bytes())
    }
}

/// It writes through no link.
fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    unless_absent(fs::remove_file(file))?;
    File::create_new(file)?.write_all(content)
}
