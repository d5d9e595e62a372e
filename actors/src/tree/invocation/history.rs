//! A session's dealings with its history. What a confined omp says of its files and its id is never taken on trust.

use std::io;
use std::path::PathBuf;

use lemon_omp_protocol::omp::Request;
use lemon_omp_protocol::session::History;

use super::{Context, LiveSession};
use crate::api::SandboxLevel;
use crate::host::history::{self, Run};
use crate::host::omp::Plan;
use crate::host::{blocking, folders};
use crate::tree::ledger::Ledger;

fn is_confined(session: &LiveSession) -> bool {
    session.snapshot().sandbox != SandboxLevel::Off
}

/// Before the id is published, since that makes the conversation this owner's.
pub(super) async fn claim(session: &LiveSession, ledger: &Ledger, id: &str) -> io::Result<()> {
    if !is_confined(session) {
        return Ok(());
    }
    let wanted = id.to_owned();
    let last_run = ledger.run(move |store| store.last_run_of(&wanted)).await;
    // While the ledger fails, the files alone decide.
    let is_in_ledger = matches!(last_run, Ok(Some(_)));
    let config = session.config.clone();
    let name = session.id.clone();
    let id = id.to_owned();
    blocking(move || history::claim(&config, &name, &id, is_in_ledger)).await
}

pub(super) async fn discard_spare_file(session: &LiveSession, named: PathBuf) {
    if !is_confined(session) {
        return blocking(move || folders::discard_file(&named)).await;
    }
    with_run(session, move |run| run.discard(&named)).await;
}

/// Before omp gets the request, since it reads them at once.
pub(super) async fn lend_images(session: &LiveSession, request: &Request) {
    if let Request::Prompt { message, .. } = request
        && history::images::digests_in(message.as_bytes()).next().is_some()
    {
        let message = message.clone();
        with_run(session, move |run| run.lend_images(message.as_bytes())).await;
    }
}

async fn with_run(session: &LiveSession, act: impl FnOnce(Run) + Send + 'static) {
    let config = session.config.clone();
    let name = session.id.clone();
    blocking(move || {
        if let Ok(Some(run)) = Run::named(&config.state_dir, &name) {
            act(run);
        }
    })
    .await
}

/// Once omp is gone.
pub(super) async fn put_away(Context { session, publisher, .. }: &Context) {
    let config = session.config.clone();
    let name = session.id.clone();
    if let Err(error) = blocking(move || history::put_away(&config.state_dir, &name)).await {
        tracing::warn!(session = %session.id, %error, "cannot put its history away");
        publisher.add_notices([format!("Its history stays in the state folder until it can be moved: {error}")]);
    }
}

/// The file that a parked session is to go on with, if omp has written one. `named` is what omp says.
pub(super) async fn file_to_resume(session: &LiveSession, plan: &Plan, named: Option<PathBuf>) -> Option<PathBuf> {
    if !is_confined(session) {
        return blocking(move || named.filter(|file| file.is_file())).await;
    }
    let id = session.snapshot().omp_session_id.clone()?;
    if matches!(&plan.history, History::Resumed(resumed) if *resumed == id) {
        return plan.stored.clone();
    }
    let config = session.config.clone();
    blocking(move || history::find(&config, &id).map(|file| file.path)).await
}
