//! The strict check at the end of a session: a worktree is removed only if it is just as the worker found it.
//!
//! `git status` and the branch's log miss ignored files, hidden edits, commits that only a reflog holds, and
//! half-done operations. Any error or timeout means keep.

use std::sync::Arc;

use super::git::{Git, io_failure};
use super::{WorktreeRecord, job, users};
use crate::api::{Result, SessionId, Worktree, counted, limits};
use crate::text::Untrusted;
use crate::tree::Tree;
use crate::{Config, ledger};

/// What git's folder for a worktree holds when no lock, submodule or operation is in it.
const PLAIN_ADMIN_FILES: [&str; 11] = [
    "HEAD",
    "ORIG_HEAD",
    "FETCH_HEAD",
    "commondir",
    "gitdir",
    "index",
    "logs",
    "refs",
    "reftable",
    "info",
    "config.worktree",
];

/// The worktree as the ended session reports it. `swept` is the keeper's proof that nothing can write there now.
pub async fn clean_up(tree: &Arc<Tree>, session: &SessionId, worktree: &Worktree, swept: bool) -> Worktree {
    let attempt = || {
        let (shared, session, worktree) = (tree.clone(), session.clone(), worktree.clone());
        job(tree, vec![worktree.path.clone()], async move { settle(&shared, &session, worktree, swept).await })
    };
    let checked = async {
        match attempt().await {
            // Once more, in case the janitor crashed.
            Err(_) => attempt().await,
            checked => checked,
        }
    };
    let reason = tokio::select! {
        biased;
        () = tree.until_hurried() => "the shutdown left no time to check it".to_owned(),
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

async fn settle(tree: &Tree, session: &SessionId, mut worktree: Worktree, swept: bool) -> Result<Worktree> {
    let name = worktree.name().to_owned();
    let Some(mut record) =
        ledger::run(tree, move |store| store.worktree(&name)).await?.filter(|record| record.path() == worktree.path)
    else {
        return Ok(match std::path::Path::new(&worktree.path).exists() {
            true => kept(worktree, "there is no record of how it began".to_owned()),
            false => Worktree { kept: Some(false), ..worktree },
        });
    };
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
        true => reason_to_keep(config, &record, &worktree).await,
    };
    let reason = match reason.map(|reason| reason.or_else(other_user)) {
        Ok(None) => {
            remove_untouched(config, &record).await.err().map(|error| format!("it could not be removed: {error}"))
        }
        Ok(reason) => reason,
        Err(error) => Some(format!("it could not be checked: {error}")),
    };
    let Some(reason) = reason else {
        let _ = record.forget(tree).await;
        return Ok(Worktree { kept: Some(false), dirty: Some(0), commits: Some(0), ..worktree });
    };
    let worktree = kept(worktree, reason);
    record.reason.clone_from(&worktree.reason);
    record.kept_bytes = Some(super::fingerprint::measure(record.path()).await.0);
    let _ = record.save(tree, None).await;
    Ok(worktree)
}

async fn reason_to_keep(config: &Config, record: &WorktreeRecord, counts: &Worktree) -> Result<Option<String>> {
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
    if !fingerprint.still_fits(record.path(), config.git_timeout).await? {
        return Ok(Some(match counts.dirty {
            Some(dirty @ 1..) => counted(dirty, "uncommitted file"),
            _ => "files changed that git ignores or does not list".to_owned(),
        }));
    }
    let hidden = hidden_work(&record.git(config), record).await?;
    let unusual = unusual_admin_files(record)?;
    Ok(hidden
        .map(str::to_owned)
        .or_else(|| (!unusual.is_empty()).then(|| format!("git holds state for it: {}", unusual.join(", ")))))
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

pub fn unusual_admin_files(record: &WorktreeRecord) -> Result<Vec<String>> {
    let folder = record.admin_dir();
    let entries = std::fs::read_dir(&folder)
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
        .map_err(io_failure(folder.display()))?;
    let mut names: Vec<_> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| !PLAIN_ADMIN_FILES.contains(&&**name) && !name.starts_with("sharedindex."));
    names.sort();
    Ok(names)
}

async fn remove_untouched(config: &Config, record: &WorktreeRecord) -> Result<()> {
    let (git, path, branch_ref) = (record.shared_git(config), record.path(), record.branch_ref());
    if record.has_folder() {
        // Git takes the set-up's files for changes; the fingerprint has shown that they are not.
        let force = if record.was_set_up { &["--force"][..] } else { &[] };
        git.bytes(&[&["worktree", "remove"], force, &[&path]].concat()).await?;
    }
    if git.resolve(&branch_ref).await?.is_some() {
        // With the old value, this refuses a branch that has moved.
        git.bytes(&["update-ref", "-d", &branch_ref, &record.origin.base]).await?;
    }
    Ok(())
}
