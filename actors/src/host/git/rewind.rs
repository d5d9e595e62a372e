//! Taking a worktree back to a clean base, for a task that starts again. No file that git ignores is touched.

use std::path::PathBuf;

use super::{Capture, WorktreeRecord, write_changes};
use crate::api::Result;
use crate::host::Config;
use crate::host::git_plumbing::{fields, path};

/// First puts the work on a branch of its own, and returns that branch. It can be repeated.
pub async fn rewind(
    config: &Config,
    record: &WorktreeRecord,
    work: &Capture<'_>,
    base: &str,
) -> Result<Option<String>> {
    let shared = record.shared_git(config);
    let mut attempt = work.freeze().await?.commit;
    // In a rebase, or on another branch, its own branch has commits that its HEAD lacks.
    if let Some(tip) = shared.resolve(&record.branch_ref()).await?
        && !shared.is_ancestor(&tip, &attempt).await?
    {
        attempt = shared.our_commit(&work.tree, &[&attempt, &tip], "Unfinished work").await?;
    }
    let mut kept_on = None;
    if attempt != record.origin.base && attempt != base {
        let branch = format!("{}-attempt-{attempt:.7}", record.branch());
        shared.run(&["update-ref", "-m", "retry: by lemon-omp", &format!("refs/heads/{branch}"), &attempt]).await?;
        kept_on = Some(branch);
    }
    write_changes(config, record, &work.tree, base).await?;

    let git = record.git(config);
    // It fails where no rebase is under way. The reset below ends a merge or a cherry-pick.
    git.output(&["rebase", "--quit"], &[]).await?;
    shared.run(&["update-ref", "-m", "retry: by lemon-omp", &record.branch_ref(), base]).await?;
    git.run(&["symbolic-ref", "HEAD", &record.branch_ref()]).await?;
    git.run(&["reset", "--quiet", "--mixed"]).await?;
    Ok(kept_on)
}

/// Those that git does not ignore. A repository inside the worktree is listed as a folder, and is left out.
pub async fn untracked_files(config: &Config, record: &WorktreeRecord) -> Result<Vec<PathBuf>> {
    let listing = record.git(config).bytes(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    Ok(fields(&listing).filter(|name| !name.ends_with(b"/")).map(|name| path(name).to_owned()).collect())
}
