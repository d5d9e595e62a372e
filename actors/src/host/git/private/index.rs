//! Carrying the index across. The worker's is taken entry by entry, so git checks each path, and trusts no file's time.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::hostile::unless_absent;
use super::side::index_digest;
use super::{Hostile, PrivateGit};
use crate::api::Result;
use crate::host::git::command::Git;
use crate::host::git_plumbing::{SUBMODULE_MODE, copy_index, fields, listing, path};
use crate::host::{Config, folders};

#[derive(PartialEq)]
pub struct Entries {
    /// The mode, the object and the stage. A file with a conflict has several.
    stages: BTreeMap<PathBuf, Vec<String>>,
    /// Those that a sparse checkout leaves out.
    skipped: BTreeSet<PathBuf>,
}

impl Entries {
    pub async fn list(git: &Git<'_>) -> Result<Self> {
        let mut entries = Self { stages: BTreeMap::new(), skipped: BTreeSet::new() };
        for row in fields(&git.bytes(&["ls-files", "-z", "-t", "--stage"]).await?) {
            let Some(tab @ 2..) = memchr::memchr(b'\t', row) else { continue };
            let name = path(&row[tab + 1..]);
            entries.stages.entry(name.to_owned()).or_default().push(String::from_utf8_lossy(&row[2..tab]).into());
            if row[0] == b'S' {
                entries.skipped.insert(name.to_owned());
            }
        }
        Ok(entries)
    }

    fn unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a PathBuf, &'a Vec<String>)> {
        self.stages.iter().filter(|(name, stages)| other.stages.get(*name) != Some(stages))
    }

    /// The blobs that `old` may lack.
    pub fn new_blobs(&self, old: &Self) -> Vec<String> {
        let stages = self.unlike(old).flat_map(|(_, stages)| stages).filter(|row| !row.starts_with(SUBMODULE_MODE));
        stages.filter_map(|row| row.split(' ').nth(1)).map(str::to_owned).collect()
    }

    /// Changes the worktree's real index, which has the entries `old`.
    pub async fn replace(&self, old: &Self, config: &Config, private: &PrivateGit) -> Result<()> {
        let git = private.site.git(config);
        let row = |entry: &str, name: &Path| [entry.as_bytes(), b"\t", &listing([name])].concat();
        let mut rows = Vec::new();
        for (name, stages) in old.unlike(self) {
            let object = stages[0].split(' ').nth(1).unwrap_or_default();
            rows.extend(row(&format!("0 {object} 0"), name));
        }
        for (name, stages) in self.unlike(old) {
            rows.extend(stages.iter().flat_map(|stage| row(stage, name)));
        }
        if !rows.is_empty() {
            git.feed(&["update-index", "-z", "--index-info"], &rows).await?;
        }

        let was_skipped = |name: &PathBuf| old.skipped.contains(name) && old.stages.get(name) == self.stages.get(name);
        let left_out = listing(self.skipped.iter().filter(|name| !was_skipped(name)));
        let taken_in = listing(old.skipped.difference(&self.skipped).filter(|name| was_skipped(name)));
        for (flag, names) in [("--skip-worktree", left_out), ("--no-skip-worktree", taken_in)] {
            if !names.is_empty() {
                git.feed(&["update-index", flag, "-z", "--stdin"], &names).await?;
            }
        }
        if !rows.is_empty() {
            // Its exit status only says whether files have changed since they were staged.
            git.output(&["update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"], &[]).await?;
        }
        Ok(())
    }
}

/// The parts of a split index, and the index itself.
pub fn is_part(file: &Path) -> bool {
    file == Path::new("index") || file.to_string_lossy().starts_with("sharedindex.")
}

/// Keeps the private folder's index as it is now. Git puts a new file in its place, so a hard link will do.
pub fn remember(private: &PrivateGit, git_dir: &Hostile) -> io::Result<()> {
    let folder = memory_of(private);
    folders::remove(&folder)?;
    std::fs::create_dir(&folder)?;
    unless_absent(git_dir.link_out(Path::new("index"), &folder.join("index")))?;
    Ok(())
}

/// The file that was kept, if it has this digest.
pub fn remembered(private: &PrivateGit, digest: &str) -> io::Result<Option<PathBuf>> {
    let folder = memory_of(private);
    let Some(memory) = unless_absent(Hostile::open(&folder, &private.ours()))? else { return Ok(None) };
    Ok((index_digest(&memory)? == digest).then(|| folder.join("index")))
}

fn memory_of(private: &PrivateGit) -> PathBuf {
    private.ours().join("agreed")
}

/// Gives the private folder the real index.
pub fn hand_in(admin_dir: &Path, git_dir: &Hostile) -> io::Result<()> {
    for entry in folders::readable_entries(admin_dir) {
        let name = PathBuf::from(entry.file_name());
        if is_part(&name) {
            unless_absent(git_dir.replace(&name, |copy| copy_index(&entry.path(), copy)))?;
        }
    }
    Ok(())
}
