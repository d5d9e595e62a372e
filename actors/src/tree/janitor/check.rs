//! The strict check at the end of a session: a worktree is removed only if it is just as the worker found it.
//!
//! `git status` and the branch's log miss ignored files, hidden edits, commits that only a reflog holds, and
//! half-done operations. Any error or timeout means keep.

use std::sync::Arc;

use super::git::Git;
use super::{WorktreeRecord, admin, attachments, job, locate, nested, users};
use crate::api::{Result, SessionId, Worktree, counted, limits};
use crate::host::Config;
use crate::text::Untrusted;
use crate::tree::janitor::Janitor;

/// The worktree as the ended session reports it. `swept` is the keeper's proof that nothing can write there now.
pub async fn clean_up(tree: &Arc<Janitor>, session: &SessionId, worktree: &Worktree, swept: bool) -> Worktree {
    let attempt = || {
        let (shared, session, worktree) = (tree.clone(), session.clone(), worktree.clone());
        job(tree, vec![worktree.path.clone()], async move { settle(&shared, &session, worktree, swept).await })
    };
    let checked = async {
        attachments::drop_aside(&tree.config, session).await;
        if let Some(record) = WorktreeRecord::load(tree, worktree.name()).await? {
            locate(tree, record, None).await?;
        }
        match attempt().await {
            // Once more, in case the janitor crashed.
            Err(_) => attempt().await,
            checked => checked,
        }
    };
    let reason = tokio::select! {
        biased;
        () = tree.lifecycle.until_hurried() => "the shutdown left no time to check it".to_owned(),
        checked = checked => match checked {
            Ok(worktree) => return worktree,
            Err(error) => format!("it could not be checked: {error}"),
        },
    };
    kept(worktree.clone(), reason)
}

fn kept(worktree: Worktree, reason: String) -> Worktree {
    Worktree { kept: Some(true), reason: Some(Untrusted::from(reason).line(limits::ERROR)), ..worktree }
}

async fn settle(tree: &Janitor, session: &SessionId, mut worktree: Worktree, swept: bool) -> Result<Worktree> {
    let Some(mut record) = WorktreeRecord::load(tree, worktree.name()).await? else {
        return Ok(match std::path::Path::new(&worktree.path).exists() {
            true => kept(worktree, "there is no record of how it began".to_owned()),
            false => Worktree { kept: Some(false), ..worktree },
        });
    };
    worktree.path.clone_from(&record.path);
    worktree.repo.clone_from(&record.origin.checkout);
    let config = &tree.config;
    let (git, range) = (record.git(config), format!("{}..{}", record.origin.base, record.branch_ref()));
    let (shared_git, count) = (record.shared_git(config), ["rev-list", "--count", &range]);
    let (dirty, commits) = tokio::join!(git.status(&["--untracked-files=all"]), shared_git.text(&count));
    worktree.dirty = dirty.ok().map(|paths| paths.len() as u64);
    worktree.commits = commits.ok().and_then(|count| count.parse().ok());

    let other_user = || {
        users(tree, &worktree.path)
            .find(|user| user.id != *session)
            .map(|user| format!("{} works in it", record.name_user(&user)))
    };
    let reason = match swept {
        false => Ok(Some("some of the worker's processes may still run".to_owned())),
        true => reason_to_keep(tree, &record, &worktree).await,
    };
    let reason = match reason.map(|reason| reason.or_else(other_user)) {
        Ok(None) => {
            remove_untouched(config, &record).await.err().map(|error| format!("it could not be removed: {error}"))
        }
        Ok(reason) => reason,
        Err(error) => Some(format!("it could not be checked: {error}")),
    };
    let Some(reason) = reason else {
        tracing::info!(worktree = %record.id, path = record.path, "removed an untouched worktree");
        let _ = record.forget(tree).await;
        return Ok(Worktree { kept: Some(false), dirty: Some(0), commits: Some(0), ..worktree });
    };
    let worktree = kept(worktree, reason);
    record.reason.clone_from(&worktree.reason);
    record.kept_bytes = Some(super::fingerprint::measure(record.path.clone()).await.0);
    let _ = record.save(tree, None).await;
    Ok(worktree)
}

async fn reason_to_keep(tree: &Janitor, record: &WorktreeRecord, counts: &Worktree) -> Result<Option<String>> {
    let config = &tree.config;
    if let Some(commits @ 1..) = counts.commits {
        let uncommitted =
            counts.dirty.filter(|dirty| *dirty > 0).map(|dirty| format!(" and {}", counted(dirty, "uncommitted file")));
        return Ok(Some(counted(commits, "commit") + &uncommitted.unwrap_or_default()));
    }
    if record.fingerprint.is_none() && !record.has_folder() && !record.admin_dir().exists() {
        return Ok(None);
    }
    let Some(fingerprint) = &record.fingerprint else {
        return Ok(Some("it was never completely checked out".to_owned()));
    };
    if !record.has_folder() {
        return Ok(Some("its folder is gone, and git may still hold work from it".to_owned()));
    }
    let setup = if record.brought.is_empty() { Default::default() } else { record.setup_files(tree).await? };
    if !fingerprint.still_fits(record.path.clone(), record.brought.clone(), setup, config.git_timeout).await? {
        return Ok(Some(match counts.dirty {
            Some(dirty @ 1..) => counted(dirty, "uncommitted file"),
            _ => "files changed that git ignores or does not list".to_owned(),
        }));
    }
    if let Some(hidden) = hidden_work(&record.git(config), record).await? {
        return Ok(Some(hidden.to_owned()));
    }
    if is_staged_in_a_submodule(config, record).await? {
        return Ok(Some("changes are staged in a submodule".to_owned()));
    }
    let changed = admin::changed(config, record).await?;
    Ok((!changed.is_empty()).then(|| format!("git holds state for it: {}", changed.join(", "))))
}

/// Work that is in git and in no file.
async fn hidden_work(git: &Git<'_>, record: &WorktreeRecord) -> Result<Option<&'static str>> {
    let (base, branch_ref) = (&record.origin.base, record.branch_ref());
    if git.head_ref().await?.as_ref() != Some(&branch_ref) || git.resolve(&branch_ref).await?.as_ref() != Some(base) {
        return Ok(Some("it is no longer on its own branch at its base"));
    }
    for reference in ["HEAD", &branch_ref] {
        let visited = git.text(&["log", "--walk-reflogs", "--format=%H", reference, "--"]).await?;
        if visited.is_empty() || visited.lines().any(|commit| commit != base) {
            return Ok(Some("its reflog shows other commits, or has been cleared"));
        }
    }
    if !git.text(&["diff-index", "--cached", "--name-only", "--ignore-submodules=none", base, "--"]).await?.is_empty() {
        return Ok(Some("changes are staged"));
    }
    if !git.text(&["for-each-ref", "refs/worktree", "refs/bisect", "refs/rewritten"]).await?.is_empty() {
        return Ok(Some("it has refs of its own"));
    }
    let stashes = git.text(&["stash", "list", "--format=%gs"]).await?;
    Ok(stashes.contains(&format!(" {}:", record.branch())).then_some("changes from it are in the stash"))
}

/// All else in a submodule's git folder is in its fingerprint.
async fn is_staged_in_a_submodule(config: &Config, record: &WorktreeRecord) -> Result<bool> {
    if !record.git_files.contains_key("modules") {
        return Ok(false);
    }
    for git_dir in nested::git_dirs_below(&record.admin_dir().join("modules")) {
        let git = Git::at(config, &git_dir).with("GIT_DIR", &git_dir).with("GIT_WORK_TREE", &git_dir);
        if !git.text(&["diff-index", "--cached", "--name-only", "HEAD", "--"]).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn remove_untouched(config: &Config, record: &WorktreeRecord) -> Result<()> {
    let (git, path, branch_ref) = (record.shared_git(config), record.path.clone(), record.branch_ref());
    if record.has_folder() {
        // Git takes the set-up's files and any submodule for work; the fingerprints have shown that they are not.
        let force = if record.was_set_up || !record.git_files.is_empty() { &["--force"][..] } else { &[] };
        git.bytes(&[&["worktree", "remove"], force, &[&path]].concat()).await?;
    }
    if git.resolve(&branch_ref).await?.is_some() {
        // With the old value, this refuses a branch that has moved.
        git.bytes(&["update-ref", "-d", &branch_ref, &record.origin.base]).await?;
    }
    Ok(())
}
