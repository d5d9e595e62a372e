//! The files of a project that git tracks. No others are in a task's worktree, so no others count.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use crate::input::read_text;

pub struct ProjectFiles {
    folder: PathBuf,
    /// From `folder`.
    paths: BTreeSet<String>,
}

impl ProjectFiles {
    pub fn new(folder: PathBuf, paths: BTreeSet<String>) -> Self {
        Self { folder, paths }
    }

    pub fn has(&self, path: &str) -> bool {
        self.paths.contains(path)
    }

    pub fn first_of<'a>(&self, paths: &[&'a str]) -> Option<&'a str> {
        paths.iter().copied().find(|path| self.has(path))
    }

    /// Of all files, however deep.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().filter_map(|path| path.rsplit('/').next())
    }

    /// Empty for a file that is not tracked or cannot be read; a proposal is only a guess, which a person reads.
    pub fn text(&self, path: &str) -> String {
        if !self.has(path) {
            return String::new();
        }
        let file = File::open(self.folder.join(path)).ok();
        file.and_then(|file| read_text(file, path).ok()).unwrap_or_default()
    }

    /// The folders at the top, by name.
    pub fn subfolders(&self) -> Vec<(&str, Self)> {
        let names: BTreeSet<_> = self.paths.iter().filter_map(|path| Some(path.split_once('/')?.0)).collect();
        names.into_iter().map(|name| (name, self.within(name))).collect()
    }

    fn within(&self, name: &str) -> Self {
        let prefix = format!("{name}/");
        let paths = self.paths.iter().filter_map(|path| path.strip_prefix(&prefix)).map(str::to_owned);
        Self::new(self.folder.join(name), paths.collect())
    }
}
