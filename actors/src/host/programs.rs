//! Finding the programs that run outside any sandbox, such as git.
//!
//! An activated venv or direnv puts a checkout's folder first on the `PATH`, and a worker can write a `git` there.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Config;
use super::keeper::Program;

pub struct SearchPath {
    variable: OsString,
    home: Option<PathBuf>,
}

/// A program, and the `PATH` on which it is to find others.
pub struct Found {
    pub executable: PathBuf,
    pub search_path: OsString,
}

impl Found {
    pub fn program(&self, config: &Config, folder: &Path) -> Program {
        Program::new(config, &self.executable, folder).variable("PATH", &self.search_path)
    }
}

impl SearchPath {
    pub fn of(config: &Config) -> Self {
        let variable = config.variable("PATH").unwrap_or_default().to_owned();
        Self { variable, home: config.variable("HOME").map(PathBuf::from) }
    }

    /// It blocks.
    pub fn find(&self, name: impl AsRef<OsStr>) -> Option<Found> {
        let search_path = self.with_projects_last();
        let executable = which::which_in(name, Some(&search_path), "/").ok()?;
        Some(Found { executable, search_path })
    }

    /// Without relative folders, which would start in a worker's files. It blocks.
    pub fn with_projects_last(&self) -> OsString {
        let mut folders: Vec<_> = std::env::split_paths(&self.variable).filter(|folder| folder.is_absolute()).collect();
        folders.sort_by_cached_key(|folder| self.is_in_project(folder));
        // They were split at the one letter that this refuses.
        std::env::join_paths(folders).unwrap_or_default()
    }

    /// Tool managers such as `~/.nvm` are checkouts too, and no place to work.
    fn is_in_project(&self, folder: &Path) -> bool {
        let is_hidden = |root: &Path| root.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let holds_home = |root: &Path| self.home.as_ref().is_some_and(|home| home.starts_with(root));
        folder.ancestors().any(|root| !is_hidden(root) && !holds_home(root) && root.join(".git").exists())
    }
}

#[cfg(test)]
mod tests;
