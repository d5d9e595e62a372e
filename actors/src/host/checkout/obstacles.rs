//! What keeps a step from being taken. Nothing here writes.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::git::{Checkout, path};
use super::{Outcome, Step};

/// Whether this git folder holds a half-done operation. With reftable, a single pick or revert leaves no file.
pub fn is_midway(git_dir: &Path) -> bool {
    const MARKS: [&str; 7] =
        ["rebase-merge", "rebase-apply", "MERGE_HEAD", "BISECT_LOG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer"];
    MARKS.iter().any(|name| git_dir.join(name).exists())
}

pub fn find(checkout: &Checkout, step: &Step, is_checked_out: bool) -> io::Result<Option<Outcome>> {
    let tip = checkout.resolve(step.branch.as_deref().unwrap_or("HEAD"))?;
    if tip.as_ref() != Some(&step.old) {
        return Ok(Some(Outcome::Outdated));
    }
    if !is_checked_out {
        return match &step.branch {
            None => Ok(Some(Outcome::Outdated)),
            Some(branch) if is_held_by_an_operation(checkout, branch) => Ok(Some(Outcome::Midway)),
            Some(branch) => {
                let worktrees = checkout.fields(&["worktree", "list", "--porcelain", "-z"])?;
                Ok(worktrees.contains(&format!("branch {branch}").into_bytes()).then_some(Outcome::Outdated))
            }
        };
    }
    if is_midway(&checkout.git_dir) || checkout.resolve("CHERRY_PICK_HEAD")?.is_some() {
        return Ok(Some(Outcome::Midway));
    }
    let files = endangered_files(checkout, step)?;
    Ok((!files.is_empty()).then(|| Outcome::InTheWay(files.iter().map(|file| file.display().to_string()).collect())))
}

/// A rebase or a bisection leaves its branch, and comes back to it at the end.
fn is_held_by_an_operation(checkout: &Checkout, branch: &str) -> bool {
    let linked = checkout.common_dir.join("worktrees").read_dir().into_iter().flatten().flatten();
    let git_dirs = linked.map(|entry| entry.path()).chain([checkout.common_dir.clone()]);
    let marks = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];
    let mut names =
        git_dirs.flat_map(|git_dir| marks.map(|mark| std::fs::read_to_string(git_dir.join(mark)))).flatten();
    names.any(|name| [branch, branch.trim_start_matches("refs/heads/")].contains(&name.trim_end()))
}

/// Uncommitted files that stand in the way. Git alone would overwrite ignored ones.
fn endangered_files(checkout: &Checkout, step: &Step) -> io::Result<BTreeSet<PathBuf>> {
    let changes = checkout.changes(&step.old, &step.new)?;
    let replaced: BTreeSet<_> = changes.iter().filter(|change| change.is_in_old).map(|change| &change.path).collect();
    let mut endangered = BTreeSet::new();
    let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=dirty"];
    for row in checkout.fields(&status)? {
        let file = path(row.get(3..).unwrap_or_default());
        // Anything staged may be a commit that the user is writing the message for.
        if row[0] != b' ' || replaced.contains(&file) {
            endangered.insert(file);
        }
    }
    let root = &checkout.root;
    for added in changes.iter().filter(|change| !change.is_in_old) {
        let is_no_folder = |parent: &&Path| root.join(parent).symlink_metadata().is_ok_and(|found| !found.is_dir());
        if let Some(parent) = added.path.ancestors().skip(1).filter(is_no_folder).last() {
            endangered.extend(Some(parent.to_owned()).filter(|parent| !replaced.contains(parent)));
            continue;
        }
        let below = walkdir::WalkDir::new(root.join(&added.path)).follow_root_links(false).into_iter().flatten();
        let files = below.filter(|entry| !entry.file_type().is_dir());
        let files = files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
        endangered.extend(files.filter(|file| !replaced.contains(file)));
    }
    Ok(endangered)
}
