//! Taking a worktree back to a clean base, for a task that starts again. No file that git ignores is touched.

use super::{Capture, WorktreeRecord, write_changes};
use crate::api::Result;
use crate::host::Config;

/// First puts the work on a branch of its own, and returns that branch. It can be repeated.
pub async fn rewind(
    config: &Config,
    record: &WorktreeRecord,
    work: &Capture<'_>,
    base: &str,
) -> Result<Option<String>> {
    let shared = record.shared_git(config);
    let attempt = work.freeze().await?.commit;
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
