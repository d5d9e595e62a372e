//! What keeps a step from being taken. Nothing here writes.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::git::Checkout;
use super::{Outcome, Step};
use crate::host::folders;
use crate::host::git_plumbing::fields;

/// Whether this git folder holds a half-done operation. With reftable, a single pick or revert leaves no file.
pub fn is_midway(git_dir: &Path) -> bool {
    const MARKS: [&str; 7] =
        ["rebase-merge", "rebase-apply", "MERGE_HEAD", "BISECT_LOG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer"];
    MARKS.iter().any(|name| git_dir.join(name).exists())
}

pub fn find(checkout: &Checkout, step: &Step, is_checked_out: bool) -> io::Result<Option<Outcome>> {
    let tip = checkout.resolve(step.reference())?;
    if tip.as_ref() != Some(&step.old) {
        return Ok(Some(Outcome::Outdated));
    }
    if !is_checked_out {
        return find_in_other_worktrees(checkout, step);
    }
    if is_midway(&checkout.git_dir) || checkout.resolve("CHERRY_PICK_HEAD")?.is_some() {
        return Ok(Some(Outcome::Midway));
    }
    let files = endangered_files(checkout, step)?;
    if files.is_empty() {
        return Ok(None);
    }
    Ok(Some(Outcome::InTheWay(files.iter().map(|file| file.display().to_string()).collect())))
}

fn find_in_other_worktrees(checkout: &Checkout, step: &Step) -> io::Result<Option<Outcome>> {
    let Some(branch) = &step.branch else { return Ok(Some(Outcome::Outdated)) };
    if is_held_by_an_operation(checkout, branch) {
        return Ok(Some(Outcome::Midway));
    }
    let worktrees = checkout.bytes(&["worktree", "list", "--porcelain", "-z"])?;
    let line = format!("branch {branch}");
    let is_checked_out = fields(&worktrees).any(|field| field == line.as_bytes());
    Ok(is_checked_out.then_some(Outcome::Outdated))
}

/// A rebase or a bisection leaves its branch, and comes back to it at the end.
fn is_held_by_an_operation(checkout: &Checkout, branch: &str) -> bool {
    const MARKS: [&str; 3] = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];
    let names = [branch, branch.trim_start_matches("refs/heads/")];
    let names_the_branch = |mark| std::fs::read_to_string(mark).is_ok_and(|name| names.contains(&name.trim_end()));
    let linked = folders::readable_entries(&checkout.common_dir.join("worktrees")).map(|entry| entry.path());
    let git_dirs = linked.chain([checkout.common_dir.clone()]);
    git_dirs.flat_map(|git_dir| MARKS.map(|mark| git_dir.join(mark))).any(names_the_branch)
}

/// Uncommitted files that stand in the way. Git alone would overwrite ignored ones.
fn endangered_files(checkout: &Checkout, step: &Step) -> io::Result<BTreeSet<PathBuf>> {
    let changes = checkout.changes(&step.old, &step.new)?;
    let replaced: BTreeSet<_> =
        changes.iter().filter(|change| change.old.is_file()).map(|change| &change.path).collect();
    let mut endangered = BTreeSet::new();
    for entry in checkout.status()? {
        // Anything staged may be a commit that the user is writing the message for.
        if entry.staged != b' ' || replaced.contains(&entry.path) {
            endangered.insert(entry.path);
        }
    }
    for added in changes.iter().filter(|change| !change.old.is_file()) {
        let in_the_way = files_in_the_way(&checkout.root, &added.path);
        endangered.extend(in_the_way.into_iter().filter(|file| !replaced.contains(file)));
    }
    Ok(endangered)
}

/// The file that stands where `new_file` needs a folder, or else all files at or below its place.
fn files_in_the_way(root: &Path, new_file: &Path) -> Vec<PathBuf> {
    let parents = new_file.ancestors().skip(1);
    if let Some(parent) = parents.filter(|parent| folders::is_other_than_folder(&root.join(parent))).last() {
        return vec![parent.to_owned()];
    }
    let below = walkdir::WalkDir::new(root.join(new_file)).follow_root_links(false).into_iter().flatten();
    let files = below.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}
