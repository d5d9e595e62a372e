//! Git folders as plain files, which no git is asked about.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::host::folders;

const MAX_HOOK_FILES: usize = 1000;
const MAX_HOOK_BYTES: u64 = 64 << 20;

pub fn below(modules: &Path) -> Vec<PathBuf> {
    let folders =
        WalkDir::new(modules).into_iter().filter_entry(|entry| entry.file_type().is_dir() && !is_cache(entry.path()));
    folders.flatten().map(walkdir::DirEntry::into_path).filter(|folder| is_git_dir(folder)).collect()
}

fn is_git_dir(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// A git folder's objects and index, which change as it is read. Work in them shows in a ref, a reflog or a diff.
pub fn is_cache(path: &Path) -> bool {
    (path.ends_with("objects") || path.ends_with("index")) && path.parent().is_some_and(is_git_dir)
}

/// The files to copy of this folder of hooks in `root`. There are none if it is too large.
pub fn hook_files(root: &Path, folder: &Path) -> Vec<PathBuf> {
    folders::files_within(root, folder, MAX_HOOK_FILES, MAX_HOOK_BYTES).unwrap_or_default()
}
