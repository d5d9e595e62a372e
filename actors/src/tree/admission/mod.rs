//! Admission owns the slots and the one order of the queue.
//!
//! A slot is taken by a session that has been admitted and is neither ended nor parked. So whoever hears of an end
//! finds the slot free. Admission grants nothing until the root has listed the sessions, so its crash costs a moment.

mod actor;
mod rooms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use actor::{AdmissionActor, AdmissionMsg, Request};
use ractor::RpcReplyPort;

use super::actor::{Address, Part, Port};
use super::board::Board;
use super::invocation::LiveSession;
use super::lifecycle::Lifecycle;
use super::settings::Settings;
use super::spending::Spending;
use crate::api::{Owner, Result, SessionId, Snapshot, Status, View};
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
        self.board.until_end_is_stored(&session.id).await;
        let demand = self.demand(&session.snapshot(), 1, 0).await;
        self.ask(|reply| Request::Admit(session.clone(), plan.clone(), demand.clone(), reply)).await
    }

    /// The same for a queued session whose work was accepted earlier, such as a task's repair.
    pub async fn admit_to_kept_place(&self, session: &Arc<LiveSession>, plan: Arc<Plan>) -> Result<()> {
        let demand = Demand { owner: session.snapshot().owner.clone(), count: 1, wants: Wants::KeptPlace };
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
