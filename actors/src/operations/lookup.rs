//! Finding sessions, on the board and in the ledger.
//!
//! A session leaves the board only once the ledger has its end. So the board is read first, and none is missed.

use std::sync::Arc;

use super::Caller;
use super::floor::Held;
use crate::api::params::{Get, List};
use crate::api::results::{SessionList, SessionReport};
use crate::api::{Error, Result, SessionId, SessionRef, Snapshot, Status};
use crate::tree::invocation::LiveSession;

pub enum Found {
    Live(Arc<LiveSession>),
    Stored(Arc<Snapshot>),
}

impl Found {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        match self {
            Self::Live(live) => live.observe(),
            Self::Stored(session) => session.clone(),
        }
    }
}

impl Caller {
    fn on_board(&self) -> impl Iterator<Item = Arc<Snapshot>> {
        self.services.board.sessions().map(|live| live.observe()).filter(|session| self.view.sees(&session.owner))
    }

    pub(super) async fn find(&self, reference: &SessionRef) -> Result<Found> {
        let is_whole_id = reference.parse::<SessionId>().is_ok();
        let named = if is_whole_id { None } else { self.task_named(reference)? };
        let prefix = named.map_or_else(|| reference.prefix(), |id| id.to_string());
        let on_board = |id: &SessionId| {
            let live = self.services.board.get(id)?;
            self.view.sees(&live.snapshot().owner).then_some(Found::Live(live))
        };
        if let Some(found) = prefix.parse().ok().and_then(|id| on_board(&id)) {
            return Ok(found);
        }
        let mut matches: Vec<_> = self.on_board().filter(|session| session.id.starts_with(&prefix)).collect();
        let mut unqueued = self.unqueued_sessions(&prefix);
        let view = self.view.clone();
        matches.extend(self.services.ledger.run(move |store| store.sessions_with_prefix(&view, &prefix)).await?);
        unqueued.retain(|stand_in| !matches.iter().any(|session| session.id == stand_in.id));
        matches.extend(unqueued);
        matches.sort_by(|one, other| (&one.id, other.ended_at).cmp(&(&other.id, one.ended_at)));
        matches.dedup_by(|one, other| one.id == other.id);
        match &matches[..] {
            [] => Err(Error::no_session(reference)),
            [only] => Ok(on_board(&only.id).unwrap_or_else(|| Found::Stored(only.clone()))),
            [one, other, ..] => Err(Error::ambiguous("id", reference, [&one.id, &other.id])),
        }
    }

    /// Refuses a session whose approval mode is looser than the caller's floor, or that works out of its bounds.
    pub(super) async fn find_open(&self, reference: &SessionRef) -> Result<Held> {
        let live = self.find_open_in_any_mode(reference).await?;
        self.require_folder_of(&live.snapshot()).await?;
        self.hold(live)
    }

    /// Only for an operation that gives the session no work, such as one that reads or stops it.
    pub(super) async fn find_open_in_any_mode(&self, reference: &SessionRef) -> Result<Arc<LiveSession>> {
        match self.find(reference).await? {
            Found::Live(live) if !live.has_ended() => Ok(live),
            Found::Stored(task) if task.status == Status::Queued => Err(Error::not_ready(&task.id, "has not begun")),
            ended => Err(Error::not_running(&ended.snapshot().id)),
        }
    }
}

/// `omp.sessions.get`
pub async fn get(caller: &Caller, params: Get) -> Result<SessionReport> {
    let mut session = caller.find(&params.id).await?.snapshot();
    let record = caller.task_of(&session.id);
    if record.as_ref().is_some_and(|record| !record.progress.has_run()) {
        session = caller.as_added(&session).await;
    }
    let mut report = SessionReport::from(session);
    if let Some(record) = record {
        let task = caller.services.backlog.describe(&record);
        report.summary = format!("{}\n{}", task.summary(), report.summary);
        report.task = Some(task);
    }
    Ok(report)
}

/// `omp.sessions.list`
pub async fn list(caller: &Caller, mut params: List) -> Result<SessionList> {
    if let Some(cursor) = params.unresolved_cursor() {
        let last = caller.find(cursor).await?.snapshot();
        params = params.after(&last);
    }
    let limit = params.page_size();
    let mut sessions: Vec<_> = caller.on_board().filter(|session| params.includes(session)).collect();
    if params.includes_ended() {
        let before = params.position();
        let view = caller.view.clone();
        sessions
            .extend(caller.services.ledger.run(move |store| store.ended_sessions(&view, &before, limit + 1)).await?);
    }
    let mut list = SessionList::page(sessions, limit);
    if caller.services.board.snapshots().any(|session| session.status == Status::Queued) {
        list.queue = caller.services.admission.queue(&caller.view).await?;
    }
    Ok(list)
}
