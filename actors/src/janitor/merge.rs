//! Merging a worker's branch into the checkout that it came from.
//!
//! The whole merge is first tried in memory, so a refusal or a conflict leaves both sides as they were.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::capture::{Capture, Objects};
use super::git::{Git, fields, path};
use super::{WorktreeRecord, job, users};
use crate::api::results::Merged;
use crate::api::{Code, CommitMessage, Error, Result};
use crate::text::Untrusted;
use crate::tree::Tree;

const NAMED_FILES: usize = 20;

pub async fn merge(tree: &Arc<Tree>, record: WorktreeRecord, message: Option<CommitMessage>) -> Result<Merged> {
    let shared = tree.clone();
    let folders = vec![record.path(), record.origin.checkout.clone()];
    job(tree, folders, async move { run(&shared, &record, message).await }).await
}

async fn run(tree: &Tree, record: &WorktreeRecord, message: Option<CommitMessage>) -> Result<Merged> {
    if let Some(busy) = users(tree, &record.path()).find(|user| user.status.is_busy()) {
        return Err(refusal(
            format!("{} is still working", record.name_user(&busy)),
            "wait for its turn, or cancel it",
        ));
    }
    let (origin, branch) = (&record.origin, record.branch());
    let checkout = Git::at(&tree.config, &origin.checkout);
    if record.has_folder() {
        check_side(&record.git(&tree.config), &record.path(), Some(&record.branch_ref())).await?;
    }
    check_side(&checkout, &origin.checkout, origin.head_ref.as_deref()).await?;
    let target = checkout.text(&["rev-parse", "HEAD"]).await?;
    if origin.head_ref.is_none() && !checkout.is_ancestor(&origin.base, &target).await? {
        return Err(refusal(
            format!("{} has left the commit that the worker began at", origin.checkout),
            "check that commit out again",
        ));
    }

    let work = Capture::take(tree, record, Objects::Repository).await?;
    let merged_tree = work.try_merge(&target).await?.map_err(|files| {
        let cure = format!(
            "have the worker merge {} into its branch and resolve them, or do that in {}",
            short(origin.head_ref.as_deref()),
            record.path()
        );
        with_files(Code::MergeConflict, "nothing was merged, because these files conflict", files).hint(cure)
    })?;
    let files = work.changed_files(&target, &merged_tree).await?;
    let mut merged = Merged {
        into: short(origin.head_ref.as_deref()).to_owned(),
        repo: origin.checkout.clone(),
        branch: branch.clone(),
        commit: None,
        files,
        left_out: work.left_out.clone(),
    };
    if merged.files.is_empty() {
        return Ok(merged);
    }
    let endangered = endangered_files(&checkout, origin.checkout.as_ref(), &target, &merged_tree).await?;
    if !endangered.is_empty() {
        let what = format!("nothing was merged, because of uncommitted work in {}", origin.checkout);
        return Err(with_files(Code::MergeRefused, &what, endangered).hint("commit, stash or move these files first"));
    }

    let title = record.title.as_ref().map_or(format!("Work of {}", record.id), |title| title.line(72).to_string());
    commit_the_rest(tree, record, &work, &target, message.as_deref().unwrap_or(&title)).await?;
    let message = message.map_or(format!("Merge branch '{branch}'\n\n{title}"), |message| message.to_string());
    let options = ["--no-ff", "--commit", "--no-squash", "--no-edit", "--no-autostash", "--no-overwrite-ignore"];
    if let Err(error) =
        checkout.with_hooks().bytes(&[&["merge"], &options[..], &["-m", &message, &record.branch_ref()]].concat()).await
    {
        // There was no merge in progress before, so this one is ours.
        if checkout.resolve("MERGE_HEAD").await?.is_some() {
            checkout.bytes(&["merge", "--abort"]).await?;
        }
        return Err(refusal(error, format!("the work is committed on {branch}; mend the cause and merge again")));
    }
    merged.commit = checkout.resolve("HEAD").await?;
    Ok(merged)
}

async fn check_side(git: &Git<'_>, folder: &str, expected: Option<&str>) -> Result<()> {
    let git_dir = PathBuf::from(git.text(&["rev-parse", "--absolute-git-dir"]).await?);
    let mut is_midway =
        ["rebase-merge", "rebase-apply", "MERGE_HEAD", "BISECT_LOG"].iter().any(|name| git_dir.join(name).exists());
    for reference in ["CHERRY_PICK_HEAD", "REVERT_HEAD"] {
        is_midway |= git.resolve(reference).await?.is_some();
    }
    if is_midway || !git.bytes(&["ls-files", "--unmerged"]).await?.is_empty() {
        return Err(refusal(
            format!("{folder} is in the middle of a merge, rebase or the like"),
            "finish or abort that first",
        ));
    }
    match git.head_ref().await?.as_deref() {
        actual if actual == expected => Ok(()),
        actual => {
            let message =
                format!("{folder} is on {}, and was on {} when the worker began", short(actual), short(expected));
            Err(refusal(message, "switch back, or merge with git"))
        }
    }
}

/// The checkout's uncommitted files that stand in the way. Git alone would overwrite ignored ones.
async fn endangered_files(checkout: &Git<'_>, root: &Path, from: &str, to: &str) -> Result<Vec<String>> {
    let changes = checkout.bytes(&["diff-tree", "-r", "-z", "--name-status", "--no-renames", from, to]).await?;
    let changes: Vec<_> = fields(&changes).collect();
    let with_status = |wanted: fn(&[u8]) -> bool| -> BTreeSet<&Path> {
        changes.chunks_exact(2).filter(|change| wanted(change[0])).map(|change| path(change[1])).collect()
    };
    let (added, tracked) = (with_status(|status| status == b"A"), with_status(|status| status != b"A"));
    let mut endangered = BTreeSet::new();
    for (state, file) in checkout.status(&["--untracked-files=no"]).await? {
        // Git merges only into a clean index.
        if state[0] != b' ' || tracked.contains(&*file) {
            endangered.insert(file);
        }
    }
    for new in added {
        let parents = new
            .ancestors()
            .skip(1)
            .filter(|parent| root.join(parent).symlink_metadata().is_ok_and(|found| !found.is_dir()));
        let below = walkdir::WalkDir::new(root.join(new)).follow_root_links(false).into_iter().flatten();
        let below = below
            .filter(|entry| !entry.file_type().is_dir())
            .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
        endangered.extend(parents.map(Path::to_owned).chain(below).filter(|file| !tracked.contains(&**file)));
    }
    Ok(endangered.iter().map(|file| file.display().to_string()).collect())
}

async fn commit_the_rest(
    tree: &Tree,
    record: &WorktreeRecord,
    work: &Capture<'_>,
    target: &str,
    message: &str,
) -> Result<()> {
    if !work.committed_setup && work.is_committed().await? {
        return Ok(());
    }
    let worktree = record.git(&tree.config);
    if work.committed_setup {
        // One commit replaces the worker's, or a copied `.env` would reach the checkout's history. The reflog keeps them.
        let fork_point = worktree.text(&["merge-base", target, &work.head]).await?;
        worktree.bytes(&["reset", "--soft", &fork_point]).await?;
    }
    if let Err(error) =
        work.git.with_hooks().feed(&["commit", "--quiet", "--cleanup=whitespace", "--file=-"], message.as_bytes()).await
    {
        if work.committed_setup {
            worktree.bytes(&["reset", "--soft", &work.head]).await?;
        }
        return Err(refusal(error, "nothing was committed or merged; mend the cause and merge again"));
    }
    worktree.bytes(&["reset", "--quiet", "--mixed"]).await.map(drop)
}

fn short(reference: Option<&str>) -> &str {
    reference.map_or("a detached HEAD", |name| name.trim_start_matches("refs/heads/"))
}

fn refusal(message: impl std::fmt::Display, cure: impl std::fmt::Display) -> Error {
    Code::MergeRefused.error(message).hint(cure)
}

fn with_files(code: Code, what: &str, files: Vec<String>) -> Error {
    let rest =
        if files.len() > NAMED_FILES { format!(" and {} more", files.len() - NAMED_FILES) } else { String::new() };
    let mut error = code.error(format!("{what}: {}{rest}", files[..files.len().min(NAMED_FILES)].join(", ")));
    error.details.files = files.into_iter().map(Untrusted::from).collect();
    error
}
