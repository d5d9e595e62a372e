//! A subagent's transcript, from its file. omp's own command for this sends the whole file, twice over.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::omp::history::messages_from_the_end;
use lemon_omp_protocol::session::{Command, Reply};

use super::Caller;
use super::lookup::Found;
use crate::api::params::ReadSubagent;
use crate::api::results::{SubagentTranscript, Transcript};
use crate::api::{Code, Remedy, Result, Snapshot, limits};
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
        Found::Stored(_) => Err(crate::api::Error::not_running(&session.id)),
    };
    let path = match located {
        Ok(Reply::Located(path)) => path,
        Ok(other) => return Err(other.unexpected()),
        Err(error) if error.code() == Some(Code::SessionNotRunning) => {
            in_history(caller, &session, &params.subagent_id).await?
        }
        Err(error) => return Err(error),
    };
    let subagent_id = params.subagent_id.clone();
    let transcript = blocking(move || read_page(&path, &params)).await;
    let transcript =
        transcript.map_err(|error| Code::Rejected.error(format!("cannot read the subagent's transcript: {error}")))?;
    Ok(SubagentTranscript { id: session.id.clone(), subagent_id, transcript })
}

/// omp keeps a session's subagents in a folder that is named as its file is.
async fn in_history(caller: &Caller, session: &Snapshot, subagent: &str) -> Result<PathBuf> {
    let stored = session.omp_session_id.clone();
    let parent = caller.scan(move |header, _| Some(&header.id) == stored.as_ref()).await?.files.pop();
    let name = format!("{subagent}.jsonl");
    let find = move || {
        let files = walkdir::WalkDir::new(parent?.path.with_extension("")).into_iter().flatten();
        files
            .filter(|file| file.file_type().is_file())
            .map(walkdir::DirEntry::into_path)
            .find(|path| path.file_name().is_some_and(|own| own == &*name))
    };
    blocking(find).await.ok_or_else(|| {
        Code::Rejected
            .error(format!("the history of session {} has no subagent {subagent:?}", session.id))
            .remedy(Remedy::ListSubagents)
            .session(&session.id)
    })
}

fn read_page(path: &Path, params: &ReadSubagent) -> io::Result<Transcript> {
    let mut page = Transcript { messages: Vec::new(), from_byte: 0, next_byte: 0, reset: false };
    let file = match File::open(path) {
        // The file appears with the child's first answer.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(page),
        file => file?,
    };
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
