//! A filter such as git-crypt looks for its key in the git folder, and each worktree has a git folder of its own.
//!
//! Nothing says which files a filter needs, so all small ones that git itself does not own are copied. They are not
//! linked, because `git-crypt lock` in a worktree would then delete the user's key.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::command::Git;
use crate::api::{Code, Result};
use crate::host::{beneath, blocking, folders};

const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 4 << 20;

/// What git itself keeps there.
const OWN_NAMES: &str = "HEAD AUTO_MERGE annex branches commondir config config.worktree description gc.log gc.pid \
    gitdir hooks index info lfs locked logs lost-found modules objects packed-refs refs reftable remotes rr-cache \
    sequencer shallow svn worktrees";
const OWN_PREFIXES: [&str; 8] =
    ["MERGE_", "BISECT_", "NOTES_", "rebase-", "sharedindex.", "fsmonitor", "next-index", "lemon-omp"];
const OWN_SUFFIXES: [&str; 3] = ["_HEAD", "MSG", ".lock"];

/// LFS keeps its files in the folder that all worktrees share.
pub fn may_need_keys(settings: &[(String, String)]) -> bool {
    settings.iter().any(|(key, _)| key.starts_with("filter.") && !key.starts_with("filter.lfs."))
}

pub async fn copy_keys(checkout: &Git<'_>, git_dir: PathBuf) -> Result<()> {
    let source = PathBuf::from(checkout.text(&["rev-parse", "--absolute-git-dir"]).await?);
    let copied = blocking(move || copy_foreign_files(&source, &git_dir)).await;
    copied.map_err(|error| {
        Code::WorktreeFailed.error(format!("cannot copy a filter's files from the git folder: {error}"))
    })
}

pub fn copy_foreign_files(source: &Path, git_dir: &Path) -> io::Result<()> {
    for entry in source.read_dir()? {
        let name = entry?.file_name();
        if !belongs_to_git(&name.to_string_lossy()) {
            let files = folders::files_within(source, name.as_ref(), MAX_FILES, MAX_BYTES).unwrap_or_default();
            folders::copy_new(&files, |file| open_foreign(source, file), git_dir)?;
        }
    }
    Ok(())
}

/// A worker may have made a link, so one counts only if it leads to another such file of the repository.
fn open_foreign(git_dir: &Path, file: &Path) -> io::Result<Option<File>> {
    let (git_dir, real) = (git_dir.canonicalize()?, git_dir.join(file).canonicalize()?);
    let common_dir = git_dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
    let part = real.strip_prefix(&git_dir).ok().or_else(|| real.strip_prefix(common_dir?).ok());
    match part.and_then(|part| part.iter().next()) {
        Some(name) if !belongs_to_git(&name.to_string_lossy()) => beneath::open_real(&real),
        _ => Ok(None),
    }
}

fn belongs_to_git(name: &str) -> bool {
    OWN_NAMES.split(' ').any(|known| known == name)
        || OWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || OWN_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

#[cfg(test)]
mod tests;
