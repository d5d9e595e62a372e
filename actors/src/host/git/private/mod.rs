//! The git folder that a sandbox gets in place of the user's. It lies in git's own folder for the worktree, so it
//! moves and goes with that.
//!
//! ```text
//! .git/worktrees/NAME/lemon-omp/
//!   git/           the private folder: all that a sandbox can write
//!   settings       the repository's harmless settings, which it includes
//!   agreed.json    what both sides held at the last exchange
//!   agreed/index   the private folder's index as it was then
//! ```
//! No git of ours ever runs in it. Its files are read as [`hostile`] data, and its objects are fetched from a copy.

mod create;
mod exchange;
mod git_file;
mod hostile;
mod index;
mod objects;
mod operation;
mod refs;
mod side;
#[cfg(test)]
mod tests;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use exchange::{STASHES, WORKERS_REFS};
pub use hostile::Hostile;
pub use objects::{bring_large_files, large_file_store};

use super::Site;
use super::settings::Settings;
use crate::api::{Code, Error, Result};
use crate::host::git_plumbing::{fields, listing, path};
use crate::host::sandbox::Doubted;
use crate::host::{Config, blocking, folders};

const LOCK_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq)]
pub struct PrivateGit {
    pub site: Site,
    /// The full name of the one branch that is brought over. A stage has none.
    branch: Option<String>,
}

impl PrivateGit {
    pub fn new(site: Site, branch: Option<String>) -> Self {
        Self { site, branch }
    }

    fn ours(&self) -> PathBuf {
        self.site.our_dir()
    }

    pub fn git_dir(&self) -> PathBuf {
        self.ours().join("git")
    }

    pub fn settings_file(&self) -> PathBuf {
        self.ours().join("settings")
    }

    /// The submodules' git folders are shared as they are, since nothing of the user's is in them.
    pub fn modules(&self) -> PathBuf {
        self.site.admin_dir().join("modules")
    }

    /// LFS looks for the files that it lacks beside each lender of objects. This one lends none, and leads to the user's.
    pub fn large_file_lender(&self) -> PathBuf {
        self.ours().join("large")
    }

    pub fn large_file_store(&self) -> io::Result<PathBuf> {
        let setting = std::fs::read_to_string(self.large_file_lender().join("storage"))?;
        Ok(large_file_store(Path::new(&self.site.repository.common_dir), Some(&setting)))
    }

    pub fn open(&self) -> io::Result<Hostile> {
        Hostile::open(&self.git_dir(), &self.ours())
    }

    pub async fn exists(&self) -> bool {
        folders::exists(self.git_dir()).await
    }

    /// Makes it, or brings it up to date, for a sandbox that is about to start.
    pub async fn prepare(&self, config: &Config, settings: &Settings, doubted: Doubted) -> Result<()> {
        let _turn = self.take_turn().await?;
        let settings = settings.clone();
        let was_there = self.exists().await;
        if !was_there {
            create::run(config, self, &settings, doubted).await?;
        }
        self.on_disk(move |private| create::renew(private, &settings)).await?;
        if was_there {
            self.tolerate(exchange::run(config, self).await);
        }
        Ok(())
    }

    /// For a program that is about to work in the real git folder, unconfined.
    pub async fn take_back(&self, config: &Config) {
        if self.exists().await {
            self.tolerate(self.exchange(config).await);
            self.tolerate(self.on_disk(Self::put_back_unless_in_use).await);
        }
    }

    /// Only a worker can mend what it has broken in there, so that must not keep one from working. A review reports it.
    pub fn tolerate(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            tracing::warn!(worktree = self.site.name, %error, "cannot bring a private git folder up to date");
        }
    }

    /// Brings the worker's commits and index over, and hands in what has changed outside. It runs no git if neither
    /// side has changed.
    pub async fn exchange(&self, config: &Config) -> Result<()> {
        if !self.exists().await {
            return Ok(());
        }
        let _turn = self.take_turn().await?;
        exchange::run(config, self).await
    }

    /// The full name of the branch that the worker is on, as of the last exchange.
    pub async fn workers_branch(&self) -> Option<String> {
        let private = self.clone();
        blocking(move || exchange::Agreed::load(&private).inside.head.branch).await
    }

    /// Why it holds work that neither the branch nor the index shows, as of the last exchange.
    pub async fn hidden_work(&self) -> Option<&'static str> {
        let private = self.clone();
        blocking(move || exchange::Agreed::load(&private).hidden_work()).await
    }

    /// The user's files that the worktree has links to, and that a sandbox may therefore read.
    pub fn linked_paths(&self) -> Vec<PathBuf> {
        let listing = std::fs::read(self.ours().join("linked")).unwrap_or_default();
        fields(&listing).map(|name| path(name).into()).collect()
    }

    pub fn add_linked_paths(&self, paths: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
        folders::make(&self.ours(), 0o777)?;
        let all = self.linked_paths().into_iter().chain(paths);
        std::fs::write(self.ours().join("linked"), listing(all))
    }

    /// Reviews wait for no job of the janitor's, so exchanges take turns by a lock of their own.
    async fn take_turn(&self) -> Result<File> {
        loop {
            if let Some(lock) = self.on_disk(|private| try_lock(&private.ours())).await? {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
    }

    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let private = self.clone();
        blocking(move || work(&private)).await.map_err(|error| self.failure(error))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Code::WorktreeFailed
            .error(format!("cannot use the worker's git folder {}: {cause}", self.git_dir().display()))
            .hint("resume the session, and have the worker mend its repository")
    }
}

fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    if let Err(error) = std::fs::create_dir(folder)
        && error.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(error);
    }
    let lock = File::create(folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
