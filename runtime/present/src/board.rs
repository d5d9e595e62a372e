//! Every task, every open session and the latest ended ones, sorted by what they need.
//!
//! Events keep the sessions up to date. Tasks have no events, so a screen loads them again when they are outdated.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lemon_omp_protocol::api::params::{GetApprovals, GetStatus, List, Review, WatchTasks};
use lemon_omp_protocol::api::results::{HostStatus, PendingRow, TaskList};
use lemon_omp_protocol::api::{Call, Class, Event, Lane, Limit, Result, SessionId, Slug, Snapshot, Status, Task};

use crate::card::Card;
use crate::queue::QueueOrder;

/// How many of the newest sessions a screen shows, beside all that are open.
pub const RECENT: usize = 200;
/// As many as one watch takes.
const MAX_WATCHED: usize = 10_000;

#[derive(Default)]
pub struct Board {
    sessions: BTreeMap<SessionId, Arc<Snapshot>>,
    tasks: BTreeMap<SessionId, Task>,
    pub(crate) queue: QueueOrder,
    /// With what holds the queue. `None` until the tasks are loaded.
    pub host: Option<HostStatus>,
    /// The hosts that did not answer as it was loaded.
    pub unreachable: BTreeSet<Slug>,
}

/// All that events do not tell.
pub struct Backlog {
    tasks: TaskList,
    queue: QueueOrder,
    host: HostStatus,
}

impl Backlog {
    pub async fn load(omp: &impl Call) -> Result<Self> {
        let tasks = omp.call(Review { all: Some(true), cwd: None }).await?;
        Ok(Self { tasks, queue: QueueOrder::load(omp).await?, host: omp.call(GetStatus {}).await? })
    }
}

/// The tasks that are not over, as a board has them.
pub struct TaskWatch(Vec<Task>);

impl TaskWatch {
    /// Completes when one of them has changed. It never does if there are none, or if they cannot be watched.
    pub async fn changed(self, omp: &impl Call) {
        let ids: Vec<_> = self.0.iter().map(|task| task.id.clone().into()).collect();
        let is_same = |(now, known): (&Task, &Task)| (now.state, &now.reason) == (known.state, &known.reason);
        let mut seen = None;
        while !ids.is_empty()
            && let Ok(watched) = omp.call(WatchTasks { ids: ids.clone(), seen }).await
            && watched.tasks.len() == ids.len()
        {
            if !watched.tasks.iter().zip(&self.0).all(is_same) {
                return;
            }
            seen = Some(watched.seen);
        }
        std::future::pending().await
    }
}

impl Board {
    /// All open sessions, and at least the `recent` newest of any status. It has no tasks yet.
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

    pub fn set_backlog(&mut self, Backlog { tasks, queue, host }: Backlog) {
        self.unreachable = tasks.unreachable.into_iter().collect();
        self.tasks = tasks.tasks.into_iter().map(|task| (task.id.clone(), task)).collect();
        self.queue = queue;
        self.host = Some(host);
    }

    pub fn watch_tasks(&self) -> TaskWatch {
        TaskWatch(self.tasks.values().filter(|task| !task.state.is_over()).take(MAX_WATCHED).cloned().collect())
    }

    /// Returns whether the [`Backlog`] is outdated by it.
    pub fn apply(&mut self, event: Event) -> bool {
        let Event::Session(event) = event else { return false };
        let session = event.session;
        if let Some(host) = &session.host
            && !session.unreachable
        {
            self.unreachable.remove(host);
        }
        let stage = |session: &Snapshot| (session.status, session.needs_person(), session.parked.clone());
        let has_moved = self.get(&session.id).is_none_or(|known| stage(known) != stage(&session));
        let has_ended = session.status.has_ended();
        self.insert(session);
        if has_ended && self.sessions().filter(|session| session.status.has_ended()).count() > RECENT {
            self.remove_oldest_ended();
        }
        has_moved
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

    /// In no useful order.
    pub fn sessions(&self) -> impl Iterator<Item = &Arc<Snapshot>> {
        self.sessions.values()
    }

    pub fn card(&self, id: &SessionId) -> Option<Card<'_>> {
        let session = self.get(id).map(|session| &**session);
        match self.tasks.get(id) {
            Some(task) => Some(Card::Task(task, session.filter(|session| !session.status.has_ended()))),
            None => session.map(Card::Session),
        }
    }

    /// By their lanes. A card moves only when its state changes, or its place in the queue.
    pub fn cards(&self) -> Vec<Card<'_>> {
        let others = self.sessions().filter(|session| !self.is_part_of_task(session)).map(|session| &session.id);
        let mut cards: Vec<_> = self.tasks.keys().chain(others).filter_map(|id| self.card(id)).collect();
        cards.sort_by_cached_key(|card| {
            let lane = card.lane();
            let ended_at = (lane == Lane::Done).then(|| card.updated_at());
            let urgency = card.task().filter(|_| lane.needs_person()).map(|task| task.rank().0);
            let place = card.session().and_then(|session| self.queue.place(session));
            (lane, Reverse(ended_at), urgency, place.unwrap_or(usize::MAX), card.added_at())
        });
        cards
    }

    /// One that was resumed in a task's worktree has a card of its own only while it is open.
    fn is_part_of_task(&self, session: &Snapshot) -> bool {
        let first = session.worktree.as_ref().and_then(|worktree| worktree.name().parse().ok());
        self.tasks.contains_key(&session.id)
            || (session.status.has_ended() && first.is_some_and(|id| self.tasks.contains_key(&id)))
    }

    /// The next that needs a person after this one, or else the first.
    pub fn next_to_review(&self, current: Option<&SessionId>) -> Option<Card<'_>> {
        let mut cards = self.cards();
        cards.retain(|card| card.lane().needs_person());
        let after = cards.iter().position(|card| Some(card.id()) == current).map_or(0, |place| place + 1);
        cards.rotate_left(after);
        cards.into_iter().find(|card| Some(card.id()) != current)
    }

    /// Each once, in the order of the alphabet.
    pub fn repos(&self) -> BTreeSet<&str> {
        self.cards().into_iter().map(Card::repo).collect()
    }

    pub fn running(&self) -> usize {
        self.sessions.values().filter(|session| matches!(session.status, Status::Starting | Status::Running)).count()
    }

    /// `omp 3▶ 1!` where three run and one needs a person, and nothing where there is neither.
    pub fn badge(&self) -> String {
        let needing_you = self.cards().into_iter().filter(|card| card.lane() == Lane::You).count();
        match (self.running(), needing_you) {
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
