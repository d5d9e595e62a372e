//! Taking back the files of a step whose branch did not move.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Step;
use super::git::Checkout;
use crate::host::folders;
use crate::host::git_plumbing::{Difference, index_info, listing};

/// Takes back only what the step wrote. A file with any other content may be the user's, so it stays and is named.
pub fn undo(checkout: &Checkout, step: &Step) -> io::Result<()> {
    let changes = checkout.changes(&step.old, &step.new)?;
    let to_be_written: Vec<_> = changes.iter().filter(|change| change.new.is_file()).collect();
    let unlike_new = unlike_new(checkout, &to_be_written)?;
    let unlike_old: BTreeSet<_> = checkout.status()?.into_iter().map(|entry| entry.path).collect();
    let mut doubtful = Vec::new();
    for change in to_be_written {
        let file = checkout.root.join(&change.path);
        let is_untouched = change.old.is_file() && !unlike_old.contains(&change.path);
        if is_untouched || !folders::is_other_than_folder(&file) {
            continue;
        }
        if unlike_new.contains(&change.path) && !is_half_written(checkout, &file, &change.new.object)? {
            doubtful.push(change.path.display().to_string());
            continue;
        }
        fs::remove_file(&file)?;
        remove_emptied_folders(&checkout.root, &change.path);
    }
    restore_missing(checkout, &changes)?;
    if !doubtful.is_empty() {
        return Err(io::Error::other(format!("these are neither as before nor as merged: {}", doubtful.join(", "))));
    }
    Ok(())
}

/// The files that are not as the step would have left them.
fn unlike_new(checkout: &Checkout, changes: &[&Difference]) -> io::Result<BTreeSet<PathBuf>> {
    let scratch = tempfile::tempdir()?;
    let as_written = checkout.with_index(&scratch.path().join("index"));
    let entries = index_info(changes.iter().map(|change| (&change.new, &change.path)));
    as_written.feed(&["update-index", "-z", "--index-info"], &entries)?;
    as_written.run(&["update-index", "-q", "--refresh"])?;
    as_written.paths(&["diff-files", "--name-only", "-z"])
}

fn is_half_written(checkout: &Checkout, file: &Path, blob: &str) -> io::Result<bool> {
    let whole = checkout.bytes(&["cat-file", "blob", blob])?;
    Ok(whole.starts_with(&fs::read(file)?))
}

fn remove_emptied_folders(root: &Path, removed: &Path) {
    for folder in removed.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
        // One that stays is still in use, and so are those above it.
        if fs::remove_dir(root.join(folder)).is_err() {
            break;
        }
    }
}

fn restore_missing(checkout: &Checkout, changes: &[Difference]) -> io::Result<()> {
    let missing = checkout.paths(&["ls-files", "--deleted", "-z"])?;
    let ours = changes.iter().map(|change| &change.path).filter(|path| missing.contains(*path));
    checkout.feed(&["checkout-index", "-z", "--stdin"], &listing(ours))?;
    Ok(())
}
