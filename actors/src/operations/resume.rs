//! Reopening a stored session.
//!
//! omp resumes a session in the folder that its header names, wherever it is started. So a session goes on in its own
//! file only if it works in that same folder; to work anywhere else it is forked.

use std::path::Path;

use lemon_omp_protocol::session::History;

use super::Caller;
use super::discover::Workspace;
use super::once::once;
use super::start::{Draft, is_isolated};
use super::workplace::{Request, settle_in};
use crate::api::params::Resume;
use crate::api::results::OneSession;
use crate::api::{Class, Code, Entry, Error, Folder, OmpSessionRef, Prompt, Remedy, Result, SandboxLevel, Snapshot};
use crate::host::history::{Scan, SessionFile};
use crate::host::{blocking, folders};
use crate::text::Untrusted;

/// `omp.sessions.resume`
pub async fn resume(caller: &Caller, params: Resume) -> Result<OneSession> {
    if let Some(prompt) = &params.prompt {
        caller.check_prompt(prompt)?;
    }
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
    let mut draft = Draft::new(caller, &params.cwd).await?;
    let workspace = Workspace::at(caller, &draft.session.cwd).await?;
    let Found { mut file, is_by_our_id } = find(caller, Some(&workspace), &params.omp_session_id).await?;
    if copies == Copies::Followed && !folders::exists(&file.cwd).await {
        file = newest_copy(caller, file).await?;
    }
    let last_run = caller.last_runs(std::slice::from_ref(&file)).await?.pop().flatten();
    let stored = blocking({
        let workspace = workspace.clone();
        let file = file.clone();
        let last_run = last_run.clone();
        move || workspace.describe(&file, last_run.as_ref()).map_err(|_| damaged(&file.path))
    })
    .await?;

    let before = last_run.as_ref();
    let budget =
        params.budget.unwrap_or_default().or(caller.budget).or(before.map(|run| run.budget).unwrap_or_default());
    let fallback_model = params.fallback_model.or_else(|| before?.fallback_model.clone());
    draft.set_mode(caller, params.approval_mode.or_else(|| before?.approval_mode));
    draft.set_budget(caller, Some(budget), fallback_model)?;
    draft.session.title = stored.title;
    if stored.active_elsewhere {
        draft
            .session
            .add_notice(&Untrusted::new("Its file was written in the last two minutes: another omp may have it open"));
    }
    draft.plan.prompt = prompt;
    draft.plan.model = params.model;
    draft.plan.thinking = params.thinking;

    let request = Request {
        wants_new_worktree: is_isolated(params.isolate, params.base.as_ref())?,
        base: params.base,
        may_go_elsewhere: is_by_our_id,
    };
    settle_in(caller, &mut draft, &workspace, &file, before, request).await?;
    if draft.plan.origin.is_some() {
        draft.plan.earlier_prompts = earlier_prompts(caller, &file, before).await?;
    }
    let id = file.header.id;
    let is_in_place = Path::new(&draft.session.cwd) == file.cwd;
    draft.session.omp_session_id = is_in_place.then(|| id.clone());
    draft.plan.history = if is_in_place { History::Resumed(id.clone()) } else { History::Forked };
    draft.plan.stored = Some(file.path);
    draft.source = Some(id);
    Ok(draft)
}

/// The files that they name are copied from the checkout. So they are not read from a history that a confined worker
/// has written, but from our own log of it, and of the conversation that it is a copy of.
async fn earlier_prompts(caller: &Caller, file: &SessionFile, last_run: Option<&Snapshot>) -> Result<String> {
    if last_run.is_none_or(|run| run.sandbox == SandboxLevel::Off) {
        let file = file.clone();
        return Ok(blocking(move || file.first_prompts()).await.unwrap_or_default());
    }
    let mut prompts = String::new();
    for id in [file.header.parent.clone(), Some(file.header.id.clone())].into_iter().flatten() {
        for entry in caller.services.ledger.run(move |store| store.first_messages_to(&id)).await? {
            if let Entry::Message { text, .. } = entry {
                prompts.extend([&text, "\n"]);
            }
        }
    }
    Ok(prompts)
}

async fn newest_copy(caller: &Caller, mut file: SessionFile) -> Result<SessionFile> {
    let mut copies = caller.scan(|header, _| header.parent.is_some()).await?.files;
    while !folders::exists(&file.cwd).await
        && let Some(at) = copies.iter().position(|copy| copy.header.parent.as_ref() == Some(&file.header.id))
    {
        file = copies.remove(at);
    }
    Ok(file)
}

/// The folder on this host that the session belongs to, if its history is here.
pub async fn whereabouts(caller: &Caller, reference: &OmpSessionRef) -> Result<Option<Folder>> {
    let file = match find(caller, None, reference).await {
        Ok(found) => found.file,
        Err(error) if error.code() == Some(Code::SessionNotFound) => return Ok(None),
        // The resume itself says what is wrong.
        Err(_) => return Ok("/".parse().ok()),
    };
    let last_run = caller.last_runs(std::slice::from_ref(&file)).await?.pop().flatten();
    let checkout = last_run.and_then(|run| run.worktree).map(|worktree| worktree.repo);
    Ok(checkout.unwrap_or(file.header.cwd).try_into().ok())
}

struct Found {
    file: SessionFile,
    is_by_our_id: bool,
}

/// By omp's id, or else by ours. Given an ambiguous prefix, omp would pick one match without a word.
async fn find(caller: &Caller, workspace: Option<&Workspace>, reference: &OmpSessionRef) -> Result<Found> {
    let prefix = reference.to_ascii_lowercase();
    let wanted = prefix.clone();
    let Scan { mut files, damaged: unreadable } =
        caller.scan(move |header, _| header.id.to_ascii_lowercase().starts_with(&wanted)).await?;
    files = prefer(files, |file| file.header.id.eq_ignore_ascii_case(reference));
    if let Some(workspace) = workspace.cloned() {
        files = blocking(move || prefer(files, |file| workspace.includes(&file.cwd))).await;
    }
    match (files.pop(), files.pop()) {
        (Some(one), Some(other)) => {
            Err(Error::ambiguous("ompSessionId", reference, [&one.header.id, &other.header.id]))
        }
        (Some(file), None) => Ok(Found { file, is_by_our_id: false }),
        (None, _) => match unreadable.iter().find(|path| path.to_string_lossy().contains(&format!("_{prefix}"))) {
            Some(path) => Err(damaged(path)),
            None => Ok(Found { file: file_of_session(caller, reference).await?, is_by_our_id: true }),
        },
    }
}

/// Only the better ones, if there are any.
fn prefer(files: Vec<SessionFile>, is_better: impl Fn(&SessionFile) -> bool) -> Vec<SessionFile> {
    let (better, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_better);
    if better.is_empty() { others } else { better }
}

async fn file_of_session(caller: &Caller, reference: &OmpSessionRef) -> Result<SessionFile> {
    let not_stored = || {
        Code::SessionNotFound
            .error(format!("omp has no stored session {reference}; one is stored only after the model's first answer"))
            .remedy(Remedy::ListStoredSessions)
    };
    let session = match caller.find(&reference.parse().map_err(|_| not_stored())?).await {
        Err(error) if error.code() == Some(Code::SessionNotFound) => return Err(not_stored()),
        found => found?.snapshot(),
    };
    let id = session.omp_session_id.clone().ok_or_else(not_stored)?;
    caller.scan(move |header, _| header.id == id).await?.files.pop().ok_or_else(not_stored)
}

fn damaged(path: &Path) -> Error {
    Code::StartupFailed
        .error(format!("the session file {} is damaged or unreadable: it has no header", path.display()))
        .hint("restore it from a backup, or start a new session")
}
