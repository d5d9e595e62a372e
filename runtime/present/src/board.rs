//! Every open session and the latest ended ones, kept up to date by events, with those that need a person first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lemon_omp_protocol::api::params::{GetApprovals, List};
use lemon_omp_protocol::api::results::PendingRow;
use lemon_omp_protocol::api::{Call, Class, Event, Limit, Result, SessionId, Slug, Snapshot, Status};

use crate::queue::QueueOrder;

/// How many of the newest sessions a screen shows, beside all that are open.
pub const RECENT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Working,
    Idle,
    Queued,
    Ended,
}

impl Group {
    pub fn of(session: &Snapshot) -> Self {
        if session.needs_person().is_some() {
            return Self::NeedsYou;
        }
        match session.status {
            Status::Starting | Status::Running => Self::Working,
            Status::Idle => Self::Idle,
            Status::Queued => Self::Queued,
            Status::Closed | Status::Failed => Self::Ended,
        }
    }
}

#[derive(Default)]
pub struct Board {
    sessions: BTreeMap<SessionId, Arc<Snapshot>>,
    /// Events do not tell it, so a screen loads it again.
    pub queue: QueueOrder,
    /// The hosts that did not answer as it was loaded.
    pub unreachable: BTreeSet<Slug>,
}

impl Board {
    /// All open sessions, and at least the `recent` newest of any status.
    pub async fn load(omp: &impl Call, recent: usize) -> Result<Self> {
        let mut board = Self::default();
        board.load_pages(omp, true, recent).await?;
        board.load_pages(omp, false, usize::MAX).await?;
        Ok(board)
    }

    async fn load_pages(&mut self, omp: &impl Call, include_ended: bool, wanted: usize) -> Result<()> {
        let mut before = None;
        let mut count = 0;
        while count < wanted {
            let list = List { include_ended: Some(include_ended), limit: Some(Limit::MOST), before, before_ms: None };
            let page = omp.call(list).await?;
            self.unreachable.extend(page.unreachable);
            self.queue = QueueOrder::new(&page.queue);
            count += page.sessions.len();
            for session in page.sessions {
                self.insert(session);
            }
            let Some(next) = page.next else { break };
            before = Some(next.into());
        }
        Ok(())
    }

    /// An answer and an event may cross, so the newer state wins. Losing or finding its host does not date a session.
    pub fn insert(&mut self, session: Arc<Snapshot>) {
        let is_outdated = self
            .sessions
            .get(&session.id)
            .is_some_and(|known| !known.unreachable && !session.unreachable && session.updated_at < known.updated_at);
        if !is_outdated {
            self.sessions.insert(session.id.clone(), session);
        }
    }

    pub fn apply(&mut self, event: Event) {
        let Event::Session(event) = event else { return };
        let session = event.session;
        if let Some(host) = &session.host
            && !session.unreachable
        {
            self.unreachable.remove(host);
        }
        let has_ended = session.status.has_ended();
        self.insert(session);
        if has_ended && self.count(Group::Ended) > RECENT {
            self.remove_oldest_ended();
        }
    }

    fn remove_oldest_ended(&mut self) {
        let ended = self.sessions.values().filter(|session| session.status.has_ended());
        if let Some(oldest) = ended.min_by_key(|session| session.ended_at).cloned() {
            self.sessions.remove(&oldest.id);
        }
    }

    pub fn get(&self, id: &SessionId) -> Option<&Arc<Snapshot>> {
        self.sessions.get(id)
    }

    /// A row moves only when its group changes, or its place in the queue.
    pub fn ordered(&self) -> Vec<&Arc<Snapshot>> {
        let mut sessions: Vec<_> = self.sessions.values().collect();
        sessions.sort_by_key(|session| {
            (Group::of(session), self.queue.place(session), Reverse(session.ended_at), session.started_at)
        });
        sessions
    }

    pub fn count(&self, group: Group) -> usize {
        self.sessions.values().filter(|session| Group::of(session) == group).count()
    }

    pub fn running(&self) -> usize {
        self.sessions.values().filter(|session| matches!(session.status, Status::Starting | Status::Running)).count()
    }

    /// `omp 3▶ 1!` where three run and one needs a person, and nothing where there is neither.
    pub fn badge(&self) -> String {
        match (self.running(), self.count(Group::NeedsYou)) {
            (0, 0) => String::new(),
            (running, 0) => format!("omp {running}▶"),
            (running, needing_you) => format!("omp {running}▶ {needing_you}!"),
        }
    }
}

/// Oldest first. A caller that may not answer approvals sees none.
pub async fn pending_approvals(omp: &impl Call) -> Result<Vec<PendingRow>> {
    match omp.call(GetApprovals {}).await {
        Err(error) if error.class == Class::Forbidden => Ok(Vec::new()),
        answer => Ok(answer?.pending),
    }
}
