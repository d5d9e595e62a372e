//! What the page of a task loads. Only the session and the logs are asked for at each rendering.

use std::collections::BTreeMap;
use std::sync::Arc;

use lemon_omp_actors::Handle;
use lemon_omp_present::tail::Tail;
use lemon_omp_protocol::api::params::{Get, GetBrief, GetTask};
use lemon_omp_protocol::api::results::{SessionBrief, TaskReport};
use lemon_omp_protocol::api::{Code, Result, SessionId, SessionRef, Snapshot, Status};
use lemon_omp_protocol::text::Untrusted;

use super::changes::ChangesFeed;

#[derive(Default)]
pub struct Subject {
    /// `None` for a session that is no task.
    pub(super) report: Option<TaskReport>,
    pub(super) brief: SessionBrief,
    /// What the session was like as the brief was loaded: whether it had yet to start, and its conversation.
    brief_key: Option<(bool, Option<Untrusted>)>,
    pub(super) tails: BTreeMap<SessionId, Tail>,
    pub(super) changes: ChangesFeed,
}

impl Subject {
    pub fn forget_report(&mut self) {
        self.report = None;
    }

    pub fn has_session(&self, id: &SessionId) -> bool {
        self.tails.contains_key(id)
    }

    /// A session's first message is in its log, once it has started.
    pub(super) fn prompt(&self) -> Option<&Untrusted> {
        self.report.as_ref().and_then(|report| report.prompt.as_ref()).or(self.brief.prompt.as_ref())
    }

    pub(super) async fn load(&mut self, omp: &Handle, id: &SessionRef, is_whole: bool) -> Result<Arc<Snapshot>> {
        let found = omp.call(Get { id: id.clone() }).await?;
        let session = found.session;
        let id = SessionRef::from(session.id.clone());
        if found.task.is_some() && self.report.is_none() {
            self.report = unless_unclaimed(omp.call(GetTask { id: id.clone() }).await)?;
        }
        let is_pending = matches!(session.status, Status::Queued | Status::Starting);
        let key = Some((is_pending, session.omp_session_id.clone()));
        if self.brief_key != key {
            self.brief = unless_unclaimed(omp.call(GetBrief { id }).await)?.unwrap_or_default();
            self.brief_key = key;
        }
        let all = self.report.as_ref().map_or(vec![session.id.clone()], |report| report.sessions.clone());
        for id in all {
            let tail = self.tails.entry(id.clone()).or_default();
            unless_unclaimed(tail.catch_up(omp, &id, is_whole).await)?;
        }
        self.changes.keep_up(omp, &session, self.report.as_ref().map(|report| &report.task));
        Ok(session)
    }
}

/// No host can tell of one that is still in a fleet's queue, or whose own host does not answer.
fn unless_unclaimed<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if matches!(error.code(), Some(Code::SessionNotReady | Code::HostUnreachable)) => Ok(None),
        answer => answer.map(Some),
    }
}
