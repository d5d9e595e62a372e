//! A subagent's transcript, from its file. omp's own command for this sends the whole file, twice over.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use lemon_omp_protocol::omp::history::messages_from_the_end;
use lemon_omp_protocol::session::{Command, Reply};

use super::Caller;
use super::lookup::Found;
use crate::api::params::ReadSubagent;
use crate::api::results::{SubagentTranscript, Transcript};
use crate::api::{Code, Error, Remedy, Result, SandboxLevel, Snapshot, limits};
use crate::host::blocking;

/// How much is read for a page, each only if the one before held too few messages.
const WINDOWS: [u64; 3] = [256 << 10, 2 << 20, 16 << 20];
/// A page's text stays near this, so that it fits a reply.
const PAGE_BYTES: usize = 512 << 10;

/// `omp.sessions.subagent`
pub async fn subagent(caller: &Caller, params: ReadSubagent) -> Result<SubagentTranscript> {
    let found = caller.find(&params.id).await?;
    let session = found.snapshot();
    let located = match found {
        Found::Live(live) => live.command(Command::LocateSubagent(params.subagent_id.clone())).await,
        Found::Stored(_) => Err(Error::not_running(&session.id)),
    };
    let file = match located {
        Ok(Reply::Located(path)) if session.sandbox == SandboxLevel::Off => open_if_there(path).await?,
        // A confined omp could name any file of the host.
        Ok(Reply::Located(_)) => in_history(caller, &session, &params.subagent_id).await?,
        Ok(other) => return Err(other.unexpected()),
        Err(error) if error.code() == Some(Code::SessionNotRunning) => {
            let file = in_history(caller, &session, &params.subagent_id).await?;
            Some(file.ok_or_else(|| not_in_history(&session, &params.subagent_id))?)
        }
        Err(error) => return Err(error),
    };
    let subagent_id = params.subagent_id.clone();
    let transcript = blocking(move || read_page(file, &params)).await.map_err(unreadable)?;
    Ok(SubagentTranscript { id: session.id.clone(), subagent_id, transcript })
}

async fn open_if_there(path: PathBuf) -> Result<Option<File>> {
    match blocking(move || File::open(path)).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some).map_err(unreadable),
    }
}

async fn in_history(caller: &Caller, session: &Snapshot, subagent: &str) -> Result<Option<File>> {
    let stored = session.omp_session_id.clone();
    let parent = caller.scan(move |header, _| Some(&header.id) == stored.as_ref()).await?.files.pop();
    let subagent = subagent.to_owned();
    Ok(blocking(move || parent?.open_subagent(&subagent)).await)
}

fn not_in_history(session: &Snapshot, subagent: &str) -> Error {
    Code::Rejected
        .error(format!("the history of session {} has no subagent {subagent:?}", session.id))
        .remedy(Remedy::ListSubagents)
        .session(&session.id)
}

fn unreadable(error: io::Error) -> Error {
    Code::Rejected.error(format!("cannot read the subagent's transcript: {error}"))
}

fn read_page(file: Option<File>, params: &ReadSubagent) -> io::Result<Transcript> {
    let mut page = Transcript { messages: Vec::new(), from_byte: 0, next_byte: 0, reset: false };
    // The file appears with the child's first answer.
    let Some(file) = file else { return Ok(page) };
    page.next_byte = file.metadata()?.len().min(params.before_byte.unwrap_or(u64::MAX));
    let limit = params.limit.map_or(20, usize::from);
    let most = if params.full == Some(true) { limits::TOOL_OUTPUT } else { limits::TRANSCRIPT_MESSAGE };
    for window in WINDOWS {
        let start = page.next_byte.saturating_sub(window);
        let mut bytes = vec![0; (page.next_byte - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        page.messages.clear();
        page.from_byte = start;
        let mut size = 0;
        for (offset, message) in messages_from_the_end(&bytes, most) {
            if page.messages.len() == limit || size > PAGE_BYTES {
                return Ok(page);
            }
            size += message.with_calls().len();
            page.messages.insert(0, message);
            page.from_byte = start + offset as u64;
        }
        if start == 0 {
            page.from_byte = 0;
            break;
        }
    }
    Ok(page)
}
