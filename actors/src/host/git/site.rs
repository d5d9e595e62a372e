//! Checking out a worktree that behaves like the user's checkout, for a worker or for a merge's hooks.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::repository::Repository;
use crate::host::{Config, blocking, folders};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub repository: Repository,
    /// The last part of its path as it was made, and so the name of git's folder for it.
    pub name: String,
    pub path: String,
}

impl Site {
    pub fn admin_dir(&self) -> PathBuf {
        self.repository.admin_dir(&self.name)
    }

    /// Both folders are named, or git would look elsewhere if `.git` were deleted.
    pub fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        Git::at(config, &self.path).with("GIT_DIR", self.admin_dir()).with("GIT_WORK_TREE", &self.path)
    }

    /// Only for one that no worker has seen, so that nothing in it is work.
    pub async fn scrap(&self) {
        for folder in [PathBuf::from(&self.path), self.admin_dir()] {
            match blocking(move || folders::remove(&folder)).await {
                Ok(()) => {}
                Err(error) => tracing::warn!(path = self.path, %error, "cannot remove an unused worktree"),
            }
        }
    }
}
