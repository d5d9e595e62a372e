//! The place of a worktree, and our git there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::repository::Repository;
use crate::host::Config;

/// In git's folder for the worktree.
pub const OUR_FOLDER: &str = "lemon-omp";

/// Where a worktree is, or is about to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

    /// It holds the private git folder, and what we keep beside that.
    pub fn our_dir(&self) -> PathBuf {
        self.admin_dir().join(OUR_FOLDER)
    }

    /// Our git in this worktree includes it, if it is there.
    pub fn drivers_file(&self) -> PathBuf {
        self.our_dir().join("drivers")
    }

    /// Both folders are named, or git would look elsewhere if `.git` were deleted.
    pub fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        let git = Git::at(config, &self.path).with("GIT_DIR", self.admin_dir()).with("GIT_WORK_TREE", &self.path);
        git.including(self.drivers_file())
    }

    /// For its HEAD and its own refs, which outlast its folder.
    pub fn refs_git<'a>(&self, config: &'a Config) -> Git<'a> {
        self.repository.git(config).with("GIT_DIR", self.admin_dir())
    }
}
