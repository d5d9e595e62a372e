//! Admission owns the slots, the leases that go with them, and the order of the queue.
//!
//! It grants nothing until the root has told it who holds a slot and who waits, so its crash costs only a moment.

mod order;
pub mod room;
pub mod spend;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use order::Order;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use crate::api::{Code, Error, Millis, Owner, Result, SessionId, Snapshot, Status, View, counted};
use crate::invocation::{Live, Plan};
use crate::root::RootMsg;
use crate::tasks::Tasks;
use crate::text::Untrusted;
use crate::tree::Tree;

/// Free memory, free disk and the date change without a word.
const RECHECK: Duration = Duration::from_secs(2);

pub enum AdmissionMsg {
    /// From a caller. A grant is passed on to the root, which answers; so one that gets no answer started nothing.
    Admit(Arc<Live>, Arc<Plan>, RpcReplyPort<Result<()>>),
    /// From a caller: whether this many sessions like this one would be admitted now, with so many more in a fleet's
    /// queue. It reserves nothing.
    HasRoom(usize, usize, Arc<Snapshot>, RpcReplyPort<Result<()>>),
    /// From a caller: the queued tasks that it sees, in the order that they will be served.
    Queue(View, RpcReplyPort<Result<Vec<SessionId>>>),
    /// From the root, once nothing of the session is left.
    Release(SessionId),
    /// From the root, after each start of this actor: every session that has not ended, oldest first.
    Sessions(Vec<Arc<Live>>),
    /// From its timer, or after the limits have changed.
    Recheck,
    /// From the watchdog.
    Ping(RpcReplyPort<Result<()>>),
    #[cfg(feature = "faults")]
    Panic,
}

/// What only one session at a time may have open.
#[derive(Clone, Debug, PartialEq)]
pub enum Lease {
    /// By omp's id.
    History(String),
    /// By path.
    Worktree(String),
}

pub struct Admission;

pub struct State {
    tree: Arc<Tree>,
    myself: ActorRef<AdmissionMsg>,
    tasks: Tasks,
    holders: BTreeMap<SessionId, Arc<Live>>,
    /// Oldest first.
    waiting: Vec<(Owner, Arc<Live>)>,
    order: Order,
    has_timer: bool,
    /// The requests that came before the sessions were known.
    early: Option<Vec<AdmissionMsg>>,
}

impl Actor for Admission {
    type Msg = AdmissionMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<AdmissionMsg>, tree: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        let tasks = Tasks::new(myself.get_cell());
        Ok(State {
            tree,
            myself,
            tasks,
            holders: BTreeMap::new(),
            waiting: Vec::new(),
            order: Order::default(),
            has_timer: false,
            early: Some(Vec::new()),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<AdmissionMsg>,
        message: AdmissionMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.handle(message);
        state.serve_queue();
        Ok(())
    }
}

impl State {
    fn handle(&mut self, message: AdmissionMsg) {
        match (message, &mut self.early) {
            #[cfg(feature = "faults")]
            (AdmissionMsg::Panic, _) => panic!("injected fault"),
            (AdmissionMsg::Sessions(sessions), early) => {
                let requests = early.take().unwrap_or_default();
                (self.holders, self.waiting) = Default::default();
                sessions.into_iter().for_each(|live| self.place(live));
                requests.into_iter().for_each(|request| self.handle(request));
            }
            (AdmissionMsg::Release(id), _) => {
                if self.holders.remove(&id).is_none() {
                    self.waiting.retain(|(_, live)| live.id != id);
                }
            }
            (AdmissionMsg::Recheck, _) => self.has_timer = false,
            (request, Some(early)) => early.push(request),
            (AdmissionMsg::Ping(reply), None) => _ = reply.send(Ok(())),
            (AdmissionMsg::Queue(view, reply), None) => _ = reply.send(Ok(self.queue(&view))),
            (AdmissionMsg::HasRoom(wanted, elsewhere, session, reply), None) => {
                _ = reply.send(self.check(wanted, elsewhere, &session))
            }
            (AdmissionMsg::Admit(live, plan, reply), None) => {
                match self.check_leases(&live).and(self.check(1, 0, &live.snapshot())) {
                    Ok(()) => {
                        self.place(live.clone());
                        self.tree.root.tell(RootMsg::Spawn(live, plan, reply));
                    }
                    Err(refusal) => _ = reply.send(Err(refusal)),
                }
            }
        }
    }

    fn place(&mut self, live: Arc<Live>) {
        if live.is_waiting_for_slot() {
            self.waiting.push((live.snapshot().owner.clone(), live));
        } else {
            self.holders.insert(live.id.clone(), live);
        }
    }

    fn check(&self, wanted: usize, queued_elsewhere: usize, session: &Snapshot) -> Result<()> {
        if *self.tree.draining.borrow() {
            return Err(Error::shutting_down());
        }
        self.tree.daily_limit(&session.owner).map_or(Ok(()), |limit| Err(limit.refusal()))?;
        let (limits, more) = (self.tree.limits(), counted(wanted as u64, "more session"));
        let (taken, queued) = (self.holders.len(), self.waiting.len() + queued_elsewhere);
        match session.status {
            Status::Queued if queued + wanted <= limits.max_queued => Ok(()),
            Status::Queued => Err(Code::QueueFull
                .error(format!("no room in the queue for {more}: {queued} of {} places are taken", limits.max_queued))
                .hint("wait, or raise LEMON_OMP_MAX_QUEUED")),
            _ if taken + wanted <= limits.max_sessions => self.check_host(session),
            _ => Err(Code::TooManySessions
                .error(format!("no room for {more}: {taken} of {} slots are taken", limits.max_sessions))
                .hint("add --queue, close a session, or raise LEMON_OMP_MAX_SESSIONS")),
        }
    }

    fn check_host(&self, session: &Snapshot) -> Result<()> {
        let booting =
            self.holders.values().filter(|live| matches!(live.snapshot().status, Status::Queued | Status::Starting));
        // A new worktree takes its room in the folder that will hold it.
        let beside_worktree =
            session.worktree.as_ref().and_then(|worktree| std::path::Path::new(&worktree.path).parent());
        room::check(&self.tree, beside_worktree.unwrap_or(session.repo.as_ref()), booting.count())
    }

    fn check_leases(&self, applicant: &Live) -> Result<()> {
        let wanted = applicant.leases();
        for holder in self.holders.values().filter(|_| !wanted.is_empty()) {
            let what = match holder.leases().into_iter().find(|lease| wanted.contains(lease)) {
                Some(Lease::History(id)) => format!("omp session {id}"),
                Some(Lease::Worktree(path)) => format!("the worktree {path}"),
                None => continue,
            };
            if applicant.snapshot().owner.key().is_some_and(|key| holder.snapshot().owner.key() != Some(key)) {
                return Err(Code::SessionInUse.error(format!("{what} is already open")));
            }
            let id = &holder.id;
            let refusal = Code::SessionInUse.error(format!("{what} is already open in {id}")).session(id);
            return Err(refusal.hint(format!("talk to it with `lemon-omp send {id}`, or close it first")));
        }
        Ok(())
    }

    fn serve_queue(&mut self) {
        while self.holders.len() < self.tree.limits().max_sessions
            && !self.waiting.is_empty()
            && !*self.tree.draining.borrow()
        {
            let Some(at) = self.next_in_line() else { return self.recheck_later() };
            let (owner, live) = self.waiting.remove(at);
            self.order.serve(&owner);
            live.grant_slot();
            self.place(live);
        }
        if self.waiting.is_empty() {
            self.order = Order::default();
        }
    }

    /// The owner of each slot that is taken, the longest held first.
    fn slot_owners(&self) -> Vec<Owner> {
        let mut sessions: Vec<_> = self.holders.values().map(|live| live.snapshot()).collect();
        sessions.sort_by_key(|session| session.launched_at.unwrap_or(Millis::MAX));
        sessions.iter().map(|session| session.owner.clone()).collect()
    }

    /// Those that wait for the next day's money come last.
    fn queue(&self, view: &View) -> Vec<SessionId> {
        let mut limits = BTreeMap::new();
        let (ready, held): (Vec<_>, Vec<_>) = self.waiting.iter().partition(|(owner, _)| {
            limits.entry(owner.key()).or_insert_with(|| self.tree.daily_limit(owner)).is_none()
        });
        let mut queue = Vec::new();
        for tasks in [ready, held] {
            let owners: Vec<_> = tasks.iter().map(|(owner, _)| owner).collect();
            let places = self.order.clone().forecast(&owners, self.slot_owners(), self.tree.limits().max_sessions);
            let seen = places.into_iter().map(|place| tasks[place]).filter(|(owner, _)| view.sees(owner));
            queue.extend(seen.map(|(_, live)| live.id.clone()));
        }
        queue
    }

    /// A task that is held back is told why, and holds up no other.
    fn next_in_line(&self) -> Option<usize> {
        let holders = self.slot_owners();
        let mut order: Vec<_> = (0..self.waiting.len()).collect();
        order.sort_by_cached_key(|at| self.order.rank(&self.waiting[*at].0, &holders));
        let mut rooms = HashMap::new();
        order.into_iter().find(|at| {
            let (owner, live) = &self.waiting[*at];
            let session = live.snapshot();
            let room = rooms.entry(session.repo.clone()).or_insert_with(|| self.check_host(&session)).clone();
            let obstacle = self.tree.daily_limit(owner).map(|limit| limit.refusal()).or(room.err());
            live.hold(obstacle.as_ref().map(|error| Untrusted::from(format!("Held: {error}"))));
            obstacle.is_none()
        })
    }

    fn recheck_later(&mut self) {
        if !std::mem::replace(&mut self.has_timer, true) {
            let myself = self.myself.clone();
            self.tasks.spawn(async move {
                tokio::time::sleep(RECHECK).await;
                let _ = myself.cast(AdmissionMsg::Recheck);
            });
        }
    }
}
