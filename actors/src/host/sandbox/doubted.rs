//! Folders that some worker can write, though the sandbox at hand may not. A link in them could lead to any secret.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::sandbox::Mount;

use super::mounts::follow;
use crate::host::beneath;

/// All paths are real ones.
#[derive(Clone, Default, PartialEq)]
pub struct Doubted {
    pub folders: Vec<PathBuf>,
    /// The parts of them that no worker can write.
    pub except: Vec<PathBuf>,
}

impl Doubted {
    pub(super) fn has_any(&self, links: &[Mount]) -> bool {
        let is_in = |link: &Mount, folders: &[PathBuf]| folders.iter().any(|folder| link.path.starts_with(folder));
        let found = links.iter().find(|link| is_in(link, &self.folders) && !is_in(link, &self.except));
        if let Some(link) = found {
            tracing::warn!(link = %link.path.display(), "a link that a worker could have made is not followed");
        }
        found.is_some()
    }

    /// `None` unless it is a regular file with no doubted link on its way.
    pub fn open(&self, file: &Path) -> io::Result<Option<File>> {
        let mut links = Vec::new();
        let Some(real) = follow(file, &mut links).filter(|_| !self.has_any(&links)) else { return Ok(None) };
        beneath::open_real(&real)
    }
}

#[cfg(test)]
mod tests;
