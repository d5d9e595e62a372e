//! Operations that reach into a session: its transcript, its tools and its model.

use std::path::{Component, Path, PathBuf};

use lemon_omp_protocol::omp::bridge::{CompletionRequest, Directive};
use lemon_omp_protocol::session::Command;

use super::Caller;
use crate::api::params::{Append, CallTool, Complete, GetTranscript, Rename, ResolvePath, Say, SetMode, SetTranscript};
use crate::api::results::{Completion, Done, Messages, OneSession, ResolvedPath, ToolResult};
use crate::api::{ApprovalMode, ChatMessage, Class, Code, Data, Park, Result, Scope, SessionRef};
use crate::tree::invocation::LiveSession;

async fn direct(live: &LiveSession, directive: Directive) -> Result<Data> {
    live.command(Command::Direct(Box::new(directive))).await?.into_data()
}

async fn change_transcript(caller: &Caller, id: &SessionRef, change: Directive) -> Result<Done> {
    let mut live = caller.find_open(id).await?;
    live.bind_next_turn();
    direct(&live, change).await.map(|_| Done::OK)
}

/// `omp.sessions.setMode`
pub async fn set_mode(caller: &Caller, SetMode { id, approval_mode: mode }: SetMode) -> Result<OneSession> {
    let live = caller.find_open_in_any_mode(&id).await?;
    let session = live.snapshot();
    caller.require_folder_of(&session).await?;
    if let Some(floor) = caller.floor().max(caller.config.floor(&session.owner)).filter(|floor| mode < *floor) {
        return Err(Class::Forbidden.error(format!("{floor} is the loosest approval mode that is allowed here")));
    }
    if session.approval_mode.is_none_or(|now| mode < now) && !caller.scopes.contains(&Scope::Approvals) {
        return Err(Class::Forbidden.error("loosening the approval mode needs the scope approvals"));
    }
    live.floors.allow_mode(mode)?;
    if let Err(error) = live.command(Command::SetMode(mode)).await {
        if error.details.code != Some(Code::OutcomeUnknown) {
            live.floors.forget_mode(mode);
        }
        return Err(error);
    }
    if mode > ApprovalMode::Yolo && live.floors.runs_untrusted_code() {
        live.park(Park::for_untrusted_code());
    }
    Ok(OneSession { session: live.snapshot() })
}

/// `omp.sessions.rename`
pub async fn rename(caller: &Caller, params: Rename) -> Result<OneSession> {
    let live = caller.find_open_in_any_mode(&params.id).await?;
    live.command(Command::Rename(params.title)).await?;
    Ok(OneSession { session: live.snapshot() })
}

/// `omp.sessions.resolvePath`. By its letters alone, as omp's tools do.
pub async fn resolve_path(caller: &Caller, params: ResolvePath) -> Result<ResolvedPath> {
    let whole = match (Path::new(&params.path).strip_prefix("~"), caller.config.variable("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => PathBuf::from(&params.path),
    };
    let mut path = PathBuf::from(&caller.find(&params.id).await?.snapshot().cwd);
    for part in whole.components() {
        match part {
            Component::ParentDir => {
                path.pop();
            }
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    Ok(ResolvedPath { path: path.display().to_string() })
}

/// `omp.sessions.transcript`
pub async fn transcript(caller: &Caller, params: GetTranscript) -> Result<Messages> {
    let live = caller.find_open_in_any_mode(&params.id).await?;
    direct(&live, Directive::Transcript {}).await?.read()
}

/// `omp.sessions.append`
pub async fn append(caller: &Caller, params: Append) -> Result<Done> {
    change_transcript(caller, &params.id, Directive::Append(params.messages)).await
}

/// `omp.sessions.setTranscript`
pub async fn set_transcript(caller: &Caller, params: SetTranscript) -> Result<Done> {
    change_transcript(caller, &params.id, Directive::Replace(params.messages)).await
}

/// `omp.sessions.say`
pub async fn say(caller: &Caller, params: Say) -> Result<Done> {
    caller.find_open_in_any_mode(&params.id).await?.command(Command::Say(params.text)).await.map(|_| Done::OK)
}

/// `omp.sessions.callTool`
pub async fn call_tool(caller: &Caller, params: CallTool) -> Result<ToolResult> {
    let live = caller.find_open(&params.id).await?;
    direct(&live, Directive::CallTool(params)).await?.read()
}

/// `omp.sessions.complete`
pub async fn complete(
    caller: &Caller,
    Complete { id, messages, prompt, system, model }: Complete,
) -> Result<Completion> {
    let live = caller.find_open(&id).await?;
    let messages: Vec<_> = messages.into_iter().flat_map(Vec::from).chain(prompt.map(ChatMessage::user)).collect();
    if messages.is_empty() {
        return Err(Code::InvalidParams.error("give a prompt or messages"));
    }
    direct(&live, Directive::Complete(CompletionRequest { messages, system, model })).await?.read()
}
