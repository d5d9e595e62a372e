//! Where a resumed session works. What was isolated stays isolated, in its own repository, wherever it is resumed from.

use std::path::Path;

use super::Caller;
use super::discover::Workspace;
use super::places::WorkingFolder;
use super::start::Draft;
use crate::api::{Class, Code, Remedy, Result, Revision, Snapshot, Worktree};
use crate::host::git::{self, Origin, Repository, WorktreeRecord, has_git_entry, join_subfolder, worktree_around};
use crate::host::history::SessionFile;
use crate::host::{blocking, folders};

pub struct Request {
    pub wants_new_worktree: bool,
    pub base: Option<Revision>,
    /// The caller named one of our sessions, so the folder that the caller is in says nothing.
    pub may_go_elsewhere: bool,
}

/// Sets the draft's folder and worktree. It comes with the caller's folder.
pub async fn settle_in(
    caller: &Caller,
    draft: &mut Draft,
    workspace: &Workspace,
    file: &SessionFile,
    last_run: Option<&Snapshot>,
    request: Request,
) -> Result<()> {
    let worktree = last_run.and_then(|run| run.worktree.clone());
    // Without the ledger, only the folder's name tells.
    let looks_isolated = last_run.is_none() && worktree_around(&file.cwd).is_some();
    if worktree.is_some() || looks_isolated {
        stay_isolated(caller, draft, &file.cwd, worktree, request).await?;
        return caller.require_folder_of(&draft.session).await;
    }
    let old = file.cwd.display().to_string();
    if !folders::exists(&file.cwd).await {
        let given = draft.session.cwd.clone();
        draft.session.add_notice(&format!("{old} is gone, so a copy of the session works in {given} instead").into());
    } else if request.may_go_elsewhere || is_in_workspace(workspace, &file.cwd).await {
        let named = old.parse().map_err(|_| Code::InvalidParams.error(format!("cannot work in {old}")))?;
        let folder = WorkingFolder::resolve(caller, &named).await?;
        draft.session.repo = folder.repo;
        draft.session.cwd = folder.path;
    } else {
        let message = format!("omp session {} belongs to another folder, {old}", file.header.id);
        return Err(Code::InvalidParams.error(message).field("cwd").remedy(Remedy::GiveThatFolder));
    }
    if request.wants_new_worktree {
        let origin = Origin::of(&caller.config, &draft.session.cwd, request.base.as_ref()).await?;
        draft.isolate_from(caller, origin).await?;
    }
    Ok(())
}

async fn is_in_workspace(workspace: &Workspace, folder: &Path) -> bool {
    let workspace = workspace.clone();
    let folder = folder.to_owned();
    blocking(move || workspace.includes(&folder)).await
}

async fn stay_isolated(
    caller: &Caller,
    draft: &mut Draft,
    old_cwd: &Path,
    last_reported: Option<Worktree>,
    request: Request,
) -> Result<()> {
    let subfolder = subfolder_in_worktree(old_cwd);
    let record = record_around(caller, old_cwd).await?;
    let kept = match &record {
        Some(record) => usable_worktree(caller, record, &request).await?,
        None => unrecorded_worktree(caller, old_cwd).await,
    };
    if !request.wants_new_worktree
        && let Some(worktree) = &kept
    {
        draft.session.cwd = join_subfolder(&worktree.path, &subfolder);
        draft.session.repo.clone_from(&worktree.repo);
        draft.session.worktree = kept;
        if let Some(record) = &record {
            draft.anchor_prompt(&record.origin).await;
        }
        return Ok(());
    }

    let before = record.as_ref().map(WorktreeRecord::worktree).or(last_reported).or(kept);
    let origin = new_origin(caller, before.as_ref(), &draft.session.cwd, &request).await?;
    if !request.wants_new_worktree {
        let mut notice = "Its worktree is gone, so a copy of the session works in a new one".to_owned();
        if let Some(record) = &record {
            notice.push_str(&format!("; any commits stay on {}", record.branch()));
        }
        draft.session.add_notice(&notice.into());
    }
    if request.base.is_none()
        && let Some(old_target) = before.and_then(|before| before.into)
        && old_target != origin.target_name()
    {
        let notice = format!("Its branch {old_target} is gone, so the work will merge into {}", origin.target_name());
        draft.session.add_notice(&notice.into());
    }
    draft.isolate_from(caller, Origin { subfolder, ..origin }).await
}

fn subfolder_in_worktree(folder: &Path) -> String {
    let subfolder = worktree_around(folder).and_then(|(_, root)| folder.strip_prefix(root).ok());
    subfolder.map(|subfolder| subfolder.display().to_string()).unwrap_or_default()
}

/// Of the worktree that `folder` was in, wherever that is now.
async fn record_around(caller: &Caller, folder: &Path) -> Result<Option<WorktreeRecord>> {
    let Some((name, _)) = worktree_around(folder) else { return Ok(None) };
    let Some(record) = caller.worktree_record(&name).await? else { return Ok(None) };
    // The folder comes from a history file, which its worker could write.
    if !caller.view.sees(&record.owner) {
        return Err(Class::Forbidden.error(format!("the session worked in {name}, which is another owner's worktree")));
    }
    caller.require_folder(&record.origin.checkout).await?;
    Ok(Some(caller.services.janitor.locate(&caller.config, record, None).await?))
}

/// Files whose repository is gone are not left behind for a new worktree unless the caller has asked for one.
async fn usable_worktree(caller: &Caller, record: &WorktreeRecord, request: &Request) -> Result<Option<Worktree>> {
    if record.is_usable().await {
        return Ok(Some(record.worktree()));
    }
    if !request.wants_new_worktree && folders::exists(&record.path).await {
        git::locate::require_in_repository(&caller.config, record).await?;
    }
    Ok(None)
}

/// A worktree that git knows and the ledger does not. With no base on record, it is always kept.
async fn unrecorded_worktree(caller: &Caller, folder: &Path) -> Option<Worktree> {
    let (_, root) = worktree_around(folder)?;
    if !has_git_entry(root).await {
        return None;
    }
    let repository = Repository::containing(&caller.config, root.to_str()?).await.ok()?;
    let checkout = repository.common_dir.trim_end_matches("/.git").to_owned();
    let folder = folder.to_owned();
    let names = blocking(move || repository.registered_worktree(&folder)).await?;
    Some(Worktree::in_use(names, None, checkout))
}

/// In the checkout that the worktree `before` came from. Only a caller who asked for a new one gets it from `given_cwd`.
async fn new_origin(caller: &Caller, before: Option<&Worktree>, given_cwd: &str, request: &Request) -> Result<Origin> {
    let config = &caller.config;
    if let Some(before) = before
        && has_git_entry(&before.repo).await
    {
        return match &request.base {
            None => Origin::again(config, before).await,
            Some(base) => Origin::of(config, &before.repo, Some(base)).await,
        };
    }
    if request.wants_new_worktree {
        return Origin::of(config, given_cwd, request.base.as_ref()).await;
    }
    let checkout = match before {
        Some(before) => format!("no longer at {}", before.repo),
        None => "not on record".to_owned(),
    };
    Err(Code::NotAGitRepo
        .error(format!("the session was isolated, its worktree is gone, and its checkout is {checkout}"))
        .remedy(Remedy::GiveCheckoutAndIsolate))
}
