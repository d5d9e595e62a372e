//! Every open session and the latest ended ones, kept up to date by events, with those that need a person first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lemon_omp_protocol::api::params::{GetApprovals, List};
use lemon_omp_protocol::api::results::PendingRow;
use lemon_omp_protocol::api::{Call, Class, Event, Limit, Result, SessionId, Slug, Snapshot, Status, TurnOutcome};

use super::queue::QueueOrder;

/// How many of the newest sessions a screen shows, beside all that are open.
pub const RECENT: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Working,
    Idle,
    Queued,
    Ended,
}

impl Group {
    pub fn of(session: &Snapshot) -> Self {
        match session.status {
            Status::Closed | Status::Failed => Self::Ended,
            _ if session.stalled || session.unreachable || !session.pending_approvals.is_empty() => Self::NeedsYou,
            Status::Idle if session.limit.is_some() || session.last_turn == Some(TurnOutcome::Error) => Self::NeedsYou,
            Status::Idle => Self::Idle,
            Status::Queued => Self::Queued,
            Status::Starting | Status::Running => Self::Working,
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
    pub async fn load(omp: &impl Call, recent: usize) -> Result<Self> {
        let mut board = Self::default();
        for (include_ended, most) in [(true, recent), (false, usize::MAX)] {
            let (mut before, mut count) = (None, 0);
            while count < most {
                let page =
                    List { include_ended: Some(include_ended), limit: Some(Limit::MOST), before, before_ms: None };
                let page = omp.call(page).await?;
                board.unreachable.extend(page.unreachable);
                board.queue = QueueOrder::new(&page.queue);
                count += page.sessions.len();
                page.sessions.into_iter().for_each(|session| board.put(session));
                let Some(next) = page.next else { break };
                before = Some(next.into());
            }
        }
        Ok(board)
    }

    /// An answer and an event may cross, so the newer state wins.
    pub fn put(&mut self, session: Arc<Snapshot>) {
        if session.unreachable
            || self
                .sessions
                .get(&session.id)
                .is_none_or(|known| known.unreachable || known.updated_at <= session.updated_at)
        {
            self.sessions.insert(session.id.clone(), session);
        }
    }

    pub fn hear(&mut self, event: Event) {
        let Event::Session(event) = event else { return };
        self.unreachable.retain(|host| event.session.unreachable || event.session.host.as_ref() != Some(host));
        let has_ended = event.session.status.has_ended();
        self.put(event.session);
        let ended = || self.sessions.values().filter(|session| session.status.has_ended());
        if has_ended
            && ended().count() > RECENT
            && let Some(oldest) = ended().min_by_key(|session| session.ended_at).map(|session| session.id.clone())
        {
            self.sessions.remove(&oldest);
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
            (running, needy) => format!("omp {running}▶ {needy}!"),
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
