//! Admission owns the slots, the leases that go with them, and the order of the queue.
//!
//! It grants nothing until the root has told it who holds a slot and who waits, so its crash costs only a moment.

pub mod room;
pub mod spend;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use crate::api::{Code, Error, Owner, Result, SessionId, Snapshot, Status, counted};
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
    /// When each owner and each namespace last had a slot from the queue, as a count of such grants.
    last_served: HashMap<String, u64>,
    grants: u64,
    has_timer: bool,
    /// The requests that came before the sessions were known.
    early: Option<Vec<AdmissionMsg>>,
}

impl Actor for Admission {
    type Msg = AdmissionMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<AdmissionMsg>, tree: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        let (tasks, (holders, waiting, last_served)) = (Tasks::new(myself.get_cell()), Default::default());
        Ok(State {
            tree,
            myself,
            tasks,
            holders,
            waiting,
            last_served,
            grants: 0,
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

fn groups(owner: &Owner) -> [&str; 2] {
    [owner.namespace(), owner.key().map_or("", |key| key)]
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
        let session = live.snapshot();
        if session.status == Status::Queued && !live.has_slot() {
            self.waiting.push((session.owner.clone(), live));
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
            self.grants += 1;
            self.last_served.extend(groups(&owner).map(|group| (group.to_owned(), self.grants)));
            live.grant_slot();
            self.place(live);
        }
        if self.waiting.is_empty() {
            self.last_served.clear();
        }
    }

    /// The oldest task of whoever has the fewest slots, and then of whoever was served longest ago. One that is held
    /// back is told why, and holds up no other.
    fn next_in_line(&self) -> Option<usize> {
        let running: Vec<_> = self.holders.values().map(|live| live.snapshot().owner.clone()).collect();
        let claim = |owner: &Owner| {
            let of = |level: usize, group: &str| {
                (running.iter().filter(|other| groups(other)[level] == group).count(), self.last_served.get(group))
            };
            let [namespace, key] = groups(owner);
            (of(0, namespace), of(1, key))
        };
        let mut order: Vec<_> = (0..self.waiting.len()).collect();
        order.sort_by_cached_key(|at| claim(&self.waiting[*at].0));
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
