//! Reopening a stored session.
//!
//! omp resumes a session in the folder that its header names, wherever it is started. So a session goes on in its own
//! file only if that folder is the caller's, or a worktree of ours; to work anywhere else it is forked.

use std::path::Path;

use lemon_omp_protocol::session::History;

use super::Caller;
use super::discover::Workspace;
use super::once::once;
use super::start::Draft;
use crate::api::params::Resume;
use crate::api::results::OneSession;
use crate::api::{Class, Code, Error, Folder, OmpSessionRef, Prompt, Result};
use crate::history::{Scan, SessionFile};
use crate::janitor;
use crate::text::Untrusted;

pub async fn resume(caller: &Caller, params: Resume) -> Result<OneSession> {
    params.prompt.iter().try_for_each(|prompt| caller.check_prompt(prompt, "prompt"))?;
    once(caller, params.idempotency_key.clone(), params, async |caller, params| {
        Ok(OneSession { session: draft_resume(&caller, params, Copies::Ignored).await?.launch(&caller).await? })
    })
    .await
}

/// An editor knows a conversation by one id for good. So for it, a session whose worktree is gone goes on in a new
/// worktree as a copy, and that copy is what the id opens from then on.
#[derive(Clone, Copy, PartialEq)]
pub enum Copies {
    Ignored,
    Followed,
}

pub async fn draft_resume(caller: &Caller, params: Resume, copies: Copies) -> Result<Draft> {
    let prompt = match (params.prompt, params.r#continue.unwrap_or(false)) {
        (Some(_), true) => {
            return Err(Class::InvalidParams.error("continue cannot go with a prompt").field("continue"));
        }
        (None, true) => Some(Prompt::continuation()),
        (prompt, false) => prompt,
    };
    let mut draft = Draft::new(caller, &params.cwd)?;
    let workspace = Workspace::at(&caller.tree.config, &draft.session.cwd).await;
    let mut file = locate(caller, &workspace, &params.omp_session_id).await?;
    let is_homeless =
        |file: &SessionFile| copies == Copies::Followed && workspace.includes(&file.cwd) && !file.cwd.exists();
    if is_homeless(&file) {
        let mut all = caller.scan(|header, _| header.parent.is_some()).await?.files;
        while let Some(at) =
            all.iter().position(|copy| is_homeless(&file) && copy.header.parent.as_ref() == Some(&file.header.id))
        {
            file = all.remove(at);
        }
    }
    let last_run = caller.last_runs(std::slice::from_ref(&file)).await?.pop().flatten();
    let stored = workspace.describe(&file, last_run.as_ref()).map_err(|_| damaged(&file.path))?;

    draft.set_mode(caller, params.approval_mode.or(last_run.and_then(|run| run.approval_mode)));
    draft.set_budget(caller, params.budget, params.fallback_model)?;
    let session = &mut draft.session;
    session.title = stored.title;
    if stored.active_elsewhere {
        session
            .add_notice(&Untrusted::new("Its file was written in the last two minutes: another omp may have it open"));
    }
    let in_place = if params.isolate.unwrap_or(is_homeless(&file)) {
        let origin = janitor::Origin::of(&caller.tree.config, &session.cwd).await?;
        draft.isolate(origin);
        false
    } else if let Some(worktree) = janitor::reusable(&caller.tree, workspace.repository.as_ref(), &file.cwd).await {
        session.cwd.clone_from(&worktree.path);
        session.repo.clone_from(&worktree.repo);
        session.worktree = Some(worktree);
        true
    } else if file.cwd == workspace.cwd {
        true
    } else {
        let (old, new) = (file.cwd.display(), &session.cwd);
        let fallback = format!(
            "{old} is gone or no longer a registered worktree, so a copy of the session works in {new} instead"
        );
        session.add_notice(&fallback.into());
        false
    };
    let id = file.header.id;
    draft.session.omp_session_id = in_place.then(|| id.clone());
    draft.plan.history = if in_place { History::Resumed(id.clone()) } else { History::Forked };
    (draft.plan.prompt, draft.plan.stored, draft.source) = (prompt, Some(file.path), Some(id));
    (draft.plan.model, draft.plan.thinking) = (params.model, params.thinking);
    Ok(draft)
}

pub async fn whereabouts(caller: &Caller, reference: &OmpSessionRef) -> Result<Option<Folder>> {
    let prefix = reference.to_ascii_lowercase();
    let files = caller.scan(move |header, _| header.id.to_ascii_lowercase().starts_with(&prefix)).await?.files;
    let Some(file) = files.first() else { return Ok(None) };
    let last_run = caller.last_runs(std::slice::from_ref(file)).await?.pop().flatten();
    let checkout = last_run.and_then(|run| run.worktree).map(|worktree| worktree.repo);
    Ok(checkout.unwrap_or_else(|| file.header.cwd.clone()).try_into().ok())
}

/// Given an ambiguous prefix, omp would pick one match without a word.
async fn locate(caller: &Caller, workspace: &Workspace, reference: &OmpSessionRef) -> Result<SessionFile> {
    let prefix = reference.to_ascii_lowercase();
    let wanted = prefix.clone();
    let Scan { mut files, damaged: unreadable } =
        caller.scan(move |header, _| header.id.to_ascii_lowercase().starts_with(&wanted)).await?;
    let is_exact = |file: &SessionFile| file.header.id.eq_ignore_ascii_case(reference);
    let is_here = |file: &SessionFile| workspace.includes(&file.cwd);
    for is_better in [&is_exact as &dyn Fn(&SessionFile) -> bool, &is_here] {
        if files.iter().any(is_better) {
            files.retain(is_better);
        }
    }
    match (files.pop(), files.pop()) {
        (Some(one), Some(other)) => {
            Err(Error::ambiguous("ompSessionId", reference, [&one.header.id, &other.header.id]))
        }
        (Some(file), None) if is_here(&file) || !file.cwd.exists() => Ok(file),
        (Some(file), None) => {
            let message = format!("omp session {} belongs to another folder, {}", file.header.id, file.cwd.display());
            Err(Code::InvalidParams.error(message).field("cwd").hint("give that folder as --cwd"))
        }
        (None, _) => Err(match unreadable.iter().find(|path| path.to_string_lossy().contains(&format!("_{prefix}"))) {
            Some(path) => damaged(path),
            None => Code::SessionNotFound
                .error(format!(
                    "omp has no stored session {reference}; one is stored only after the model's first answer"
                ))
                .hint("`lemon-omp discover` lists them"),
        }),
    }
}

fn damaged(path: &Path) -> Error {
    Code::StartupFailed
        .error(format!("the session file {} is damaged or unreadable: it has no header", path.display()))
        .hint("restore it from a backup, or start a new session")
}
