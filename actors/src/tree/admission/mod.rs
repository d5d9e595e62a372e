//! Admission owns the slots, the one order of the queue, and the holds on it.
//!
//! A slot is taken by a session that has been admitted and is neither ended nor parked. So whoever hears of an end
//! finds the slot free. Admission grants nothing until the root has listed the sessions, so its crash costs a moment.

mod actor;
mod holding;
mod rooms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use actor::{AdmissionActor, AdmissionMsg, Request};
use lemon_omp_protocol::queue::Fault;
use ractor::RpcReplyPort;

use super::actor::{Address, Part, Port};
use super::board::Board;
use super::invocation::LiveSession;
use super::ledger::Ledger;
use super::lifecycle::Lifecycle;
use super::notifier::Notifier;
use super::settings::Settings;
use super::spending::Spending;
use crate::api::{Hold, Millis, Owner, Result, SessionId, Snapshot, Status, View};
use crate::host::omp::Plan;
use crate::host::room::{self, Room};

#[derive(Clone)]
pub struct Admission {
    address: Address<AdmissionMsg>,
    settings: Settings,
    board: Board,
}

#[derive(Clone)]
pub struct Arguments {
    pub root: Port<ToRoot>,
    pub settings: Settings,
    pub spending: Spending,
    pub lifecycle: Lifecycle,
    pub ledger: Ledger,
    pub notifier: Notifier,
}

pub enum ToRoot {
    /// The root answers admission's caller, so a caller that gets no answer has started nothing.
    Spawn(Arc<LiveSession>, Arc<Plan>, RpcReplyPort<Result<()>>),
    /// As admission starts. It comes after every `Spawn` of an admission that died, so the list has those too.
    ListSessions,
}

/// What a caller would like to start.
#[derive(Clone, Debug)]
struct Demand {
    owner: Owner,
    count: usize,
    wants: Wants,
}

#[derive(Clone, Debug)]
enum Wants {
    /// With the room that the caller has measured, which can be slow.
    Slots(Room),
    QueuePlaces {
        taken_elsewhere: usize,
    },
    /// For work that was accepted earlier. It waits out a full queue or a daily limit, and is not refused.
    KeptPlace,
}

impl Admission {
    pub fn new(settings: Settings, board: Board) -> Self {
        Self { address: Address::default(), settings, board }
    }

    pub fn part(&self, arguments: Arguments) -> Part {
        Part::actor::<AdmissionActor>("admission", &self.address, arguments)
    }

    /// Gives the session a slot or a place in the queue, and has the root start it. A queued one may have the id of
    /// a session that has ended, and then goes on from that.
    pub async fn admit(&self, session: &Arc<LiveSession>, plan: Arc<Plan>) -> Result<()> {
        let demand = self.demand(&session.snapshot(), 1, 0).await;
        self.admit_on(demand, session, plan).await
    }

    /// The same for a queued session whose work was accepted earlier, such as a task's repair.
    pub async fn admit_to_kept_place(&self, session: &Arc<LiveSession>, plan: Arc<Plan>) -> Result<()> {
        let demand = Demand { owner: session.snapshot().owner.clone(), count: 1, wants: Wants::KeptPlace };
        self.admit_on(demand, session, plan).await
    }

    async fn admit_on(&self, demand: Demand, session: &Arc<LiveSession>, plan: Arc<Plan>) -> Result<()> {
        session.note_plan(&plan);
        self.board.until_end_is_stored(&session.id).await;
        self.ask(|reply| Request::Admit(session.clone(), plan.clone(), demand.clone(), reply)).await
    }

    /// Whether `count` sessions like this one would be admitted now, with so many more in a fleet's queue. It
    /// reserves nothing.
    pub async fn check(&self, like: &Snapshot, count: usize, queued_elsewhere: usize) -> Result<()> {
        let demand = self.demand(like, count, queued_elsewhere).await;
        self.ask(|reply| Request::Check(demand.clone(), reply)).await
    }

    /// The queued tasks that this view sees, in the order that they will be served.
    pub async fn queue(&self, view: &View) -> Result<Vec<SessionId>> {
        self.ask(|reply| Request::Queue(view.clone(), reply)).await
    }

    /// What holds the queued tasks that this view may have.
    pub async fn holds(&self, view: &View) -> Result<Vec<Hold>> {
        let mut holds = self.ask(Request::Holds).await?;
        holds.retain(|hold| hold.concerns(view));
        let host = &self.settings.host().host_name;
        Ok(holds.into_iter().map(|hold| Hold { host: host.clone(), ..hold }).collect())
    }

    /// The ledger must have it first: that is where admission finds it after a crash.
    pub async fn pause(&self, provider: Option<String>, since: Millis) -> Result<()> {
        self.ask(|reply| Request::Pause(provider.clone(), since, reply)).await
    }

    pub async fn unpause(&self, provider: Option<String>) -> Result<()> {
        self.ask(|reply| Request::Unpause(provider.clone(), reply)).await
    }

    pub async fn ping(&self) -> Result<()> {
        self.ask(Request::Ping).await
    }

    /// For the root: every session that has not ended, oldest first.
    pub(super) fn set_sessions(&self, sessions: Vec<Arc<LiveSession>>) {
        self.address.tell(AdmissionMsg::Sessions(sessions));
    }

    /// For the root, when a session has ended, or has a new place in the queue.
    pub(super) fn look_again(&self) {
        self.address.tell(AdmissionMsg::Changed);
    }

    /// For the root.
    pub(super) fn session_answered(&self, session: Arc<LiveSession>) {
        self.address.tell(AdmissionMsg::Answered(session));
    }

    /// For the root.
    pub(super) fn session_failed(&self, session: Arc<LiveSession>, fault: Fault) {
        self.address.tell(AdmissionMsg::Failed(session, fault));
    }

    async fn ask<T: Send + 'static>(&self, request: impl Fn(RpcReplyPort<Result<T>>) -> Request) -> Result<T> {
        self.address.ask(|reply| AdmissionMsg::Request(request(reply))).await
    }

    async fn demand(&self, like: &Snapshot, count: usize, queued_elsewhere: usize) -> Demand {
        let wants = if like.status == Status::Queued {
            Wants::QueuePlaces { taken_elsewhere: queued_elsewhere }
        } else {
            let state_dir = self.settings.host().state_dir.clone();
            Wants::Slots(Room::measure(state_dir, room::workspace_of(like).to_owned()).await)
        };
        Demand { owner: like.owner.clone(), count, wants }
    }
}
