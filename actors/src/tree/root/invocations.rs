//! The invocations that exist, and the board that shows them.

use std::collections::HashMap;
use std::sync::Arc;

use ractor::{ActorCell, ActorId, ActorRef, SpawnErr};
use tokio::sync::watch;

use super::{Child, Parking, RootMsg};
use crate::api::{ExitReason, Park, SessionId};
use crate::host::measures;
use crate::host::omp::Plan;
use crate::tree::actor::{Port, post};
use crate::tree::admission::Admission;
use crate::tree::board::Sessions;
use crate::tree::invocation::{self, LiveSession, Progress};

const MAX_RECOVERIES: u32 = 3;

pub struct Invocations {
    root: ActorRef<RootMsg>,
    services: Arc<invocation::Services>,
    admission: Admission,
    board: watch::Sender<Sessions>,
    running: HashMap<SessionId, Invocation>,
    admitted: u64,
}

struct Invocation {
    session: Arc<LiveSession>,
    cell: ActorCell,
    /// Its place in the order of admission.
    number: u64,
    recoveries: u32,
    /// It only waits for the ledger now, which a shutdown does not.
    has_ended: bool,
}

impl Invocations {
    pub fn new(
        root: ActorRef<RootMsg>,
        services: Arc<invocation::Services>,
        admission: Admission,
        board: watch::Sender<Sessions>,
    ) -> Self {
        Self { root, services, admission, board, running: HashMap::new(), admitted: 0 }
    }

    pub async fn start(&mut self, session: Arc<LiveSession>, plan: Option<Arc<Plan>>) -> Result<(), SpawnErr> {
        self.board.send_modify(|board| {
            board.insert(session.id.clone(), session.clone());
        });
        let cell = self.spawn(session.clone(), plan).await?;
        self.admitted += 1;
        let invocation = Invocation { session, cell, number: self.admitted, recoveries: 0, has_ended: false };
        self.running.insert(invocation.session.id.clone(), invocation);
        Ok(())
    }

    async fn spawn(&self, session: Arc<LiveSession>, plan: Option<Arc<Plan>>) -> Result<ActorCell, SpawnErr> {
        let root = self.root.clone();
        let id = session.id.clone();
        let port = Port::new(move |progress| post(&root, RootMsg::FromInvocation(id.clone(), progress)));
        let arguments = invocation::Arguments { session, plan, services: self.services.clone(), root: port };
        invocation::spawn(arguments, self.root.get_cell()).await
    }

    pub fn note(&mut self, id: SessionId, progress: Progress) {
        let Some(invocation) = self.running.get_mut(&id) else { return };
        match progress {
            Progress::FirstAnswer => return self.admission.session_answered(invocation.session.clone()),
            Progress::Fault(fault) => return self.admission.session_failed(invocation.session.clone(), fault),
            Progress::Parked => {}
            Progress::Ended => invocation.has_ended = true,
            Progress::Finished => {
                invocation.cell.stop(None);
                self.running.remove(&id);
                self.board.send_modify(|board| {
                    board.remove(&id);
                });
            }
        }
        self.admission.look_again();
    }

    /// The session of this actor, if it is an invocation that should still be running.
    pub fn session_of(&self, actor: ActorId) -> Option<SessionId> {
        let invocation = self.running.values().find(|invocation| invocation.cell.get_id() == actor)?;
        Some(invocation.session.id.clone())
    }

    /// Starts an invocation that only runs the ending.
    pub async fn recover(&mut self, id: SessionId, cause: &str) -> Result<(), SpawnErr> {
        let Some(mut crashed) = self.running.remove(&id) else { return Ok(()) };
        tracing::error!(session = %id, cause, "an invocation crashed; running its ending");
        metrics::counter!(measures::RESTARTS, "actor" => "invocation").increment(1);
        if crashed.recoveries == MAX_RECOVERIES {
            invocation::abandon(&self.services, crashed.session);
            self.admission.look_again();
            return Ok(());
        }
        crashed.recoveries += 1;
        crashed.cell = self.spawn(crashed.session.clone(), None).await?;
        self.running.insert(id, crashed);
        Ok(())
    }

    pub fn list_for_admission(&self) {
        let mut open: Vec<_> = self.open().collect();
        open.sort_by_key(|invocation| invocation.number);
        self.admission.set_sessions(open.into_iter().map(|invocation| invocation.session.clone()).collect());
    }

    pub fn end_all(&self) {
        for invocation in self.open() {
            invocation.session.end(ExitReason::Shutdown);
        }
    }

    pub fn park(&self, whom: Parking) {
        for invocation in self.open().filter(|invocation| !invocation.session.is_waiting_for_slot()) {
            if whom == Parking::All || invocation.session.is_unattended() {
                invocation.session.park(Park::for_restart());
            } else {
                invocation.session.end(ExitReason::Shutdown);
            }
        }
    }

    pub fn all_wait_for_slots(&self) -> bool {
        self.open().all(|invocation| invocation.session.is_waiting_for_slot())
    }

    pub fn all_have_ended(&self) -> bool {
        self.open().next().is_none()
    }

    pub fn children(&self) -> Vec<Child> {
        let mut children = Vec::new();
        for Invocation { session, cell, .. } in self.running.values() {
            let child = |name, cell| Child { name, session: Some(session.id.clone()), cell };
            children.push(child("invocation", cell.clone()));
            children.extend(invocation::driver_of(session).map(|driver| child("driver", driver)));
        }
        children
    }

    fn open(&self) -> impl Iterator<Item = &Invocation> {
        self.running.values().filter(|invocation| !invocation.has_ended)
    }
}
