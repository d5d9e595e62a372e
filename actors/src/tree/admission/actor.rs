//! Who gets a slot, and when.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::queue::{FairShare, Fault, Precedence};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::holding::Holding;
use super::rooms::{Measurement, Rooms};
use super::{Arguments, Demand, ToRoot, Wants};
use crate::api::{Code, Error, Hold, Millis, Owner, Remedy, Result, SessionId, Status, View, counted};
use crate::host::omp::Plan;
use crate::host::room::{self, Room};
use crate::tree::actor::{Tasks, answer, post};
use crate::tree::invocation::LiveSession;
use crate::tree::ledger::Ledger;

/// Free memory, free disk and the date change without a word.
const RECHECK: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) enum Request {
    /// A refusal is answered here, and a grant by the root.
    Admit(Arc<LiveSession>, Arc<Plan>, Demand, RpcReplyPort<Result<()>>),
    Check(Demand, RpcReplyPort<Result<()>>),
    Queue(View, RpcReplyPort<Result<Vec<SessionId>>>),
    Holds(RpcReplyPort<Result<Vec<Hold>>>),
    Pause(Option<String>, Millis, RpcReplyPort<Result<()>>),
    Unpause(Option<String>, RpcReplyPort<Result<()>>),
    Ping(RpcReplyPort<Result<()>>),
}

#[derive(Debug)]
pub(super) enum AdmissionMsg {
    /// From callers.
    Request(Request),
    /// From the root.
    Sessions(Vec<Arc<LiveSession>>),
    Changed,
    Answered(Arc<LiveSession>),
    Failed(Arc<LiveSession>, Fault),
    /// From its own tasks.
    Measured(PathBuf, Room),
    LimitsChanged,
    /// With none, the ledger has failed, and is asked again.
    StoredPauses(Option<Vec<(Option<String>, Millis)>>),
    Recheck,
}

#[derive(Default)]
pub(super) struct AdmissionActor;

pub(super) struct State {
    arguments: Arguments,
    myself: ActorRef<AdmissionMsg>,
    tasks: Tasks,
    holders: BTreeMap<SessionId, Arc<LiveSession>>,
    /// By precedence, and then the oldest first.
    waiting: Vec<Waiting>,
    order: FairShare,
    rooms: Rooms,
    holding: Holding,
    pauses: Pauses,
    has_timer: bool,
    knows_sessions: bool,
    /// A slot is free, and the queue's first task waits to hear whether there is room. No newcomer may pass it.
    is_queue_undecided: bool,
    /// Requests that must wait for one of those two, oldest first.
    postponed: Vec<Request>,
}

/// No queued task starts until the ledger has told of them.
#[derive(PartialEq)]
enum Pauses {
    AskedFor,
    Unreadable,
    Known,
}

struct Waiting {
    owner: Owner,
    precedence: Precedence,
    session: Arc<LiveSession>,
}

/// Whether a queued task can have the slot that is free.
enum Verdict {
    Start,
    /// It is told why, and holds up no other.
    Held(String),
    NotKnownYet,
}

impl Actor for AdmissionActor {
    type Msg = AdmissionMsg;
    type State = State;
    type Arguments = Arguments;

    async fn pre_start(
        &self,
        myself: ActorRef<AdmissionMsg>,
        arguments: Arguments,
    ) -> Result<State, ActorProcessingErr> {
        arguments.root.send(ToRoot::ListSessions);
        let mut tasks = Tasks::new(myself.get_cell());
        let mut limits = arguments.settings.watch_limits();
        let actor = myself.clone();
        tasks.spawn(async move {
            while limits.changed().await.is_ok() {
                post(&actor, AdmissionMsg::LimitsChanged);
            }
        });
        tasks.pipe(&myself, read_pauses(arguments.ledger.clone()));
        Ok(State {
            holding: Holding::new(arguments.notifier.clone()),
            pauses: Pauses::AskedFor,
            arguments,
            myself,
            tasks,
            holders: BTreeMap::new(),
            waiting: Vec::new(),
            order: FairShare::default(),
            rooms: Rooms::default(),
            has_timer: false,
            knows_sessions: false,
            is_queue_undecided: false,
            postponed: Vec::new(),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<AdmissionMsg>,
        message: AdmissionMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        tracing::debug!(?message, "admission");
        match message {
            AdmissionMsg::Request(request) => state.postponed.push(request),
            AdmissionMsg::Sessions(sessions) => state.start_over(sessions),
            AdmissionMsg::Changed => state.waiting.retain(|task| !task.session.has_ended()),
            AdmissionMsg::Measured(workspace, room) => state.rooms.record(workspace, room),
            AdmissionMsg::Answered(session) => state.holding.answered(&session),
            AdmissionMsg::Failed(session, fault) => state.holding.failed(&session, fault),
            AdmissionMsg::StoredPauses(pauses) => state.take_pauses(pauses),
            AdmissionMsg::LimitsChanged => {}
            AdmissionMsg::Recheck => state.has_timer = false,
        }
        state.free_slots();
        // Before any request, so that a slot that has just been freed goes to the queue and not to a newcomer.
        state.serve_queue();
        for request in std::mem::take(&mut state.postponed) {
            if state.must_wait(&request) {
                state.postponed.push(request);
            } else {
                state.handle(request);
            }
        }
        Ok(())
    }
}

async fn read_pauses(ledger: Ledger) -> AdmissionMsg {
    AdmissionMsg::StoredPauses(ledger.run(|store| store.pauses()).await.ok())
}

impl State {
    fn take_pauses(&mut self, pauses: Option<Vec<(Option<String>, Millis)>>) {
        let Some(pauses) = pauses else {
            self.pauses = Pauses::Unreadable;
            let ledger = self.arguments.ledger.clone();
            self.tasks.pipe(&self.myself, async move {
                tokio::time::sleep(RECHECK).await;
                read_pauses(ledger).await
            });
            return;
        };
        self.pauses = Pauses::Known;
        for (provider, since) in pauses {
            self.holding.pause(provider, since);
        }
    }

    fn must_wait(&self, request: &Request) -> bool {
        let wants_slots = match request {
            Request::Admit(_, _, demand, _) | Request::Check(demand, _) => matches!(demand.wants, Wants::Slots(_)),
            Request::Queue(..) | Request::Holds(_) | Request::Pause(..) | Request::Unpause(..) | Request::Ping(_) => {
                false
            }
        };
        !self.knows_sessions || self.pauses == Pauses::AskedFor || (wants_slots && self.is_queue_undecided)
    }

    fn handle(&mut self, request: Request) {
        match request {
            Request::Ping(caller) => answer(caller, Ok(())),
            Request::Queue(view, caller) => answer(caller, Ok(self.queue(&view))),
            Request::Holds(caller) => answer(caller, Ok(self.holding.list())),
            Request::Pause(provider, since, caller) => {
                self.holding.pause(provider, since);
                self.serve_queue();
                answer(caller, Ok(()));
            }
            Request::Unpause(provider, caller) => {
                self.holding.unpause(provider.as_deref());
                self.serve_queue();
                answer(caller, Ok(()));
            }
            Request::Check(demand, caller) => answer(caller, self.check(&demand)),
            Request::Admit(session, plan, demand, caller) => {
                let checked = self.check_id(&session).and_then(|()| self.check_leases(&session));
                if let Err(refusal) = checked.and_then(|()| self.check(&demand)) {
                    return answer(caller, Err(refusal));
                }
                self.place(session.clone());
                self.arguments.root.send(ToRoot::Spawn(session, plan, caller));
                self.serve_queue();
            }
        }
    }

    fn start_over(&mut self, sessions: Vec<Arc<LiveSession>>) {
        self.knows_sessions = true;
        self.holders.clear();
        self.waiting.clear();
        for session in sessions {
            self.holding.remember(&session);
            self.place(session);
        }
    }

    fn place(&mut self, session: Arc<LiveSession>) {
        if !session.is_waiting_for_slot() {
            self.holders.insert(session.id.clone(), session);
            return;
        }
        let snapshot = session.snapshot();
        let precedence = Precedence::of(&snapshot);
        let place = self.waiting.partition_point(|task| task.precedence <= precedence);
        self.waiting.insert(place, Waiting { owner: snapshot.owner.clone(), precedence, session });
    }

    fn free_slots(&mut self) {
        self.holders.retain(|_, session| !session.has_ended());
        let parked: Vec<_> = self.holders.extract_if(.., |_, session| session.is_waiting_for_slot()).collect();
        for (_, session) in parked {
            self.place(session);
        }
    }

    fn check(&mut self, demand: &Demand) -> Result<()> {
        if self.arguments.lifecycle.is_draining() {
            return Err(Error::shutting_down());
        }
        match demand.wants {
            Wants::KeptPlace => Ok(()),
            _ if let Some(limit) = self.arguments.spending.reached_limit(&demand.owner) => Err(limit.refusal()),
            Wants::Slots(room) => self.check_slots(demand.count, room),
            Wants::QueuePlaces { taken_elsewhere } => self.check_queue(demand.count, taken_elsewhere),
        }
    }

    fn check_slots(&self, count: usize, room: Room) -> Result<()> {
        let limits = self.arguments.settings.limits();
        let taken = self.holders.len();
        if taken + count <= limits.max_sessions {
            return room.check(&limits, self.booting());
        }
        let more = counted(count as u64, "more session");
        Err(Code::TooManySessions
            .error(format!("no room for {more}: {taken} of {} slots are taken", limits.max_sessions))
            .remedy(Remedy::QueueOrFreeSlot))
    }

    fn check_queue(&mut self, count: usize, taken_elsewhere: usize) -> Result<()> {
        let places = self.arguments.settings.limits().max_queued;
        if self.waiting.len() + taken_elsewhere + count > places {
            // The root may not have told of the latest ends yet.
            self.waiting.retain(|task| !task.session.has_ended());
        }
        let taken = self.waiting.len() + taken_elsewhere;
        if taken + count <= places {
            return Ok(());
        }
        let more = counted(count as u64, "more session");
        Err(Code::QueueFull
            .error(format!("no room in the queue for {more}: {taken} of {places} places are taken"))
            .remedy(Remedy::WaitForQueue))
    }

    fn booting(&self) -> usize {
        let statuses = self.holders.values().map(|session| session.snapshot().status);
        statuses.filter(|status| matches!(status, Status::Queued | Status::Starting)).count()
    }

    fn check_id(&self, applicant: &LiveSession) -> Result<()> {
        let id = &applicant.id;
        let is_waiting = self.waiting.iter().any(|task| task.session.id == *id && !task.session.has_ended());
        if is_waiting || self.holders.contains_key(id) {
            return Err(Code::SessionInUse.error(format!("session {id} has not ended")).session(id));
        }
        Ok(())
    }

    fn check_leases(&self, applicant: &LiveSession) -> Result<()> {
        let wanted = applicant.leases();
        if wanted.is_empty() {
            return Ok(());
        }
        let parked =
            self.waiting.iter().take_while(|task| task.precedence != Precedence::New).map(|task| &task.session);
        for holder in self.holders.values().chain(parked).filter(|holder| !holder.has_ended()) {
            let Some(lease) = holder.leases().into_iter().find(|lease| wanted.contains(lease)) else { continue };
            let owner = &applicant.snapshot().owner;
            let may_know_holder = *owner == Owner::Operator || *owner == holder.snapshot().owner;
            if !may_know_holder {
                return Err(Code::SessionInUse.error(format!("{lease} is already open")));
            }
            let id = &holder.id;
            return Err(Code::SessionInUse
                .error(format!("{lease} is already open in {id}"))
                .session(id)
                .remedy(Remedy::UseOpenSession));
        }
        Ok(())
    }

    fn serve_queue(&mut self) {
        self.apply_holds();
        let taken = self.holders.len();
        self.fill_slots();
        // The rest are to hear that one is trying.
        if self.holders.len() > taken {
            self.apply_holds();
        }
    }

    fn apply_holds(&mut self) {
        self.holding.apply(self.holders.values(), self.waiting.iter().map(|task| &task.session));
        // A session that is only just starting may have missed the word, or not know its provider yet.
        let has_sessions_to_park = !self.holding.is_quiet() && !self.holders.is_empty();
        if self.holding.has_faults() || has_sessions_to_park {
            self.recheck_later();
        }
    }

    fn fill_slots(&mut self) {
        self.is_queue_undecided = false;
        while self.pauses == Pauses::Known
            && self.holders.len() < self.arguments.settings.limits().max_sessions
            && !self.waiting.is_empty()
            && !self.arguments.lifecycle.is_draining()
        {
            let Some(place) = self.next_in_line() else { return self.recheck_later() };
            let Waiting { owner, session, .. } = self.waiting.remove(place);
            self.order.serve(&owner);
            self.holding.started(&session);
            session.grant_slot();
            self.holders.insert(session.id.clone(), session);
        }
        if self.waiting.is_empty() {
            self.order = FairShare::default();
        }
    }

    /// The owner of each slot that is taken, the longest held first.
    fn slot_owners(&self) -> Vec<Owner> {
        let mut sessions: Vec<_> = self.holders.values().map(|session| session.snapshot()).collect();
        sessions.sort_by_key(|session| session.launched_at.unwrap_or(Millis::MAX));
        sessions.iter().map(|session| session.owner.clone()).collect()
    }

    /// By precedence, but those that wait for more than a slot come last.
    fn queue(&self, view: &View) -> Vec<SessionId> {
        let Arguments { spending, settings, .. } = &self.arguments;
        let mut has_money = BTreeMap::new();
        let unended = self.waiting.iter().filter(|task| !task.session.has_ended());
        let (ready, held): (Vec<_>, Vec<_>) = unended.partition(|task| {
            let has_money =
                *has_money.entry(task.owner.key()).or_insert_with(|| spending.reached_limit(&task.owner).is_none());
            has_money && self.is_ready(&task.session)
        });
        let mut queue = Vec::new();
        for tasks in ready.chunk_by(|one, next| one.precedence == next.precedence).chain([held.as_slice()]) {
            let owners: Vec<_> = tasks.iter().map(|task| &task.owner).collect();
            let places = self.order.clone().forecast(&owners, self.slot_owners(), settings.limits().max_sessions);
            let seen = places.into_iter().map(|place| tasks[place]).filter(|task| view.sees(&task.owner));
            queue.extend(seen.map(|task| task.session.id.clone()));
        }
        queue
    }

    fn is_ready(&self, task: &LiveSession) -> bool {
        !task.awaits_answer() && !self.holding.keeps_waiting(task)
    }

    fn next_in_line(&mut self) -> Option<usize> {
        let holders = self.slot_owners();
        let booting = self.booting();
        let mut places: Vec<_> = (0..self.waiting.len()).collect();
        places.retain(|place| self.is_ready(&self.waiting[*place].session));
        places.sort_by_cached_key(|place| {
            let task = &self.waiting[*place];
            (self.holding.rank(&task.session), task.precedence, self.order.rank(&task.owner, &holders))
        });
        for place in places {
            let session = self.waiting[place].session.clone();
            match self.judge(&session, booting) {
                Verdict::Start => return Some(place),
                Verdict::Held(reason) => session.hold_in_queue(reason),
                Verdict::NotKnownYet => {
                    self.is_queue_undecided = true;
                    return None;
                }
            }
        }
        None
    }

    fn judge(&mut self, task: &LiveSession, booting: usize) -> Verdict {
        let task = task.snapshot();
        if let Some(limit) = self.arguments.spending.reached_limit(&task.owner) {
            return Verdict::Held(limit.refusal().to_string());
        }
        let workspace = room::workspace_of(&task);
        match self.rooms.look_up(workspace) {
            Measurement::Fresh(room) => match room.check(&self.arguments.settings.limits(), booting) {
                Ok(()) => Verdict::Start,
                Err(shortage) => Verdict::Held(shortage.to_string()),
            },
            Measurement::Needed => {
                self.measure(workspace);
                Verdict::NotKnownYet
            }
            Measurement::UnderWay => Verdict::NotKnownYet,
            Measurement::Overdue => Verdict::Held(format!("the disk of {} does not answer", workspace.display())),
        }
    }

    fn measure(&mut self, workspace: &Path) {
        let state_dir = self.arguments.settings.host().state_dir.clone();
        let workspace = workspace.to_owned();
        self.tasks.pipe(&self.myself, async move {
            let room = Room::measure(state_dir, workspace.clone()).await;
            AdmissionMsg::Measured(workspace, room)
        });
    }

    fn recheck_later(&mut self) {
        if self.has_timer {
            return;
        }
        self.has_timer = true;
        self.tasks.pipe(&self.myself, async {
            tokio::time::sleep(RECHECK).await;
            AdmissionMsg::Recheck
        });
    }
}
