//! Where a resumed session works. What was isolated stays isolated, in its own repository, wherever it is resumed from.

use std::path::Path;

use super::Caller;
use super::discover::Workspace;
use super::places::repo_of;
use super::start::Draft;
use crate::api::{Code, Result, Revision, Snapshot, Worktree};
use crate::host::history::SessionFile;
use crate::tree::janitor::{self, Origin, Repository, WorktreeRecord};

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
    if worktree.is_some() || last_run.is_none() && janitor::worktree_around(&file.cwd).is_some() {
        return stay_isolated(caller, draft, &file.cwd, worktree, request).await;
    }
    let (old, given) = (file.cwd.display().to_string(), draft.session.cwd.clone());
    if !file.cwd.exists() {
        draft.session.add_notice(&format!("{old} is gone, so a copy of the session works in {given} instead").into());
    } else if request.may_go_elsewhere || workspace.includes(&file.cwd) {
        draft.session.repo = repo_of(&old).await;
        draft.session.cwd = old;
    } else {
        let message = format!("omp session {} belongs to another folder, {old}", file.header.id);
        return Err(Code::InvalidParams.error(message).field("cwd").hint("give that folder as --cwd"));
    }
    if request.wants_new_worktree {
        let origin = Origin::of(&caller.config, &draft.session.cwd, request.base.as_ref()).await?;
        draft.isolate_from(caller, origin).await?;
    }
    Ok(())
}

async fn stay_isolated(
    caller: &Caller,
    draft: &mut Draft,
    old_cwd: &Path,
    before: Option<Worktree>,
    request: Request,
) -> Result<()> {
    let tree = &caller.janitor();
    let record = match janitor::worktree_around(old_cwd) {
        Some((name, _)) => WorktreeRecord::load(tree, &name).await?,
        None => None,
    };
    let record = match record {
        Some(record) => Some(janitor::locate(tree, record, None).await?),
        None => None,
    };
    let kept = match &record {
        Some(record) if record.is_usable() => Some(record.worktree()),
        Some(record)
            if Path::new(&record.path).exists()
                && !request.wants_new_worktree
                && !janitor::is_in_repository(tree, record).await =>
        {
            return Err(janitor::lost(record));
        }
        Some(_) => None,
        None => unrecorded(caller, old_cwd).await,
    };
    let subfolder = janitor::worktree_around(old_cwd).and_then(|(_, root)| old_cwd.strip_prefix(root).ok());
    let subfolder = subfolder.unwrap_or(Path::new("")).display().to_string();
    if let Some(worktree) = kept.clone().filter(|_| !request.wants_new_worktree) {
        draft.session.cwd =
            if subfolder.is_empty() { worktree.path.clone() } else { format!("{}/{subfolder}", worktree.path) };
        draft.session.repo.clone_from(&worktree.repo);
        draft.session.worktree = Some(worktree);
        if let Some(record) = &record {
            draft.anchor_prompt(&record.origin).await;
        }
        return Ok(());
    }

    let before = record.as_ref().map(WorktreeRecord::worktree).or(before).or(kept);
    let origin = match (&before, &request.base) {
        (Some(before), None) if is_checkout(&before.repo) => Origin::again(&caller.config, before).await?,
        (Some(before), base) if is_checkout(&before.repo) => {
            Origin::of(&caller.config, &before.repo, base.as_ref()).await?
        }
        (_, base) if request.wants_new_worktree => {
            Origin::of(&caller.config, &draft.session.cwd, base.as_ref()).await?
        }
        (before, _) => {
            let checkout =
                before.as_ref().map_or("not on record".to_owned(), |before| format!("no longer at {}", before.repo));
            return Err(Code::NotAGitRepo
                .error(format!("the session was isolated, its worktree is gone, and its checkout is {checkout}"))
                .hint("add --isolate, and give the checkout to go on from as --cwd"));
        }
    };
    if !request.wants_new_worktree {
        let commits = record.map(|record| format!("; any commits stay on {}", record.worktree().branch));
        let notice =
            format!("Its worktree is gone, so a copy of the session works in a new one{}", commits.unwrap_or_default());
        draft.session.add_notice(&notice.into());
    }
    if let Some(into) =
        before.and_then(|before| before.into).filter(|into| request.base.is_none() && into != origin.target_name())
    {
        let notice = format!("Its branch {into} is gone, so the work will merge into {}", origin.target_name());
        draft.session.add_notice(&notice.into());
    }
    draft.isolate_from(caller, Origin { subfolder, ..origin }).await
}

fn is_checkout(folder: &str) -> bool {
    Path::new(folder).join(".git").exists()
}

/// A worktree that git knows and the ledger does not. With no base on record, it is always kept.
async fn unrecorded(caller: &Caller, folder: &Path) -> Option<Worktree> {
    let root = janitor::worktree_around(folder)?.1.to_str().filter(|root| is_checkout(root))?;
    let repository = Repository::containing(&caller.config, root).await.ok()?;
    let names = repository.registered_worktree(folder)?;
    Some(Worktree::in_use(names, None, repository.common_dir.trim_end_matches("/.git").to_owned()))
}
