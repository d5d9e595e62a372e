//! Admission owns the slots, and with each the lease on a stored session and on a worktree.
//!
//! It grants nothing until the root has told it who holds one, so its crash costs only a moment's wait.

use std::collections::BTreeMap;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use crate::api::{Code, Result, SessionId, counted};
use crate::invocation::{Live, Plan};
use crate::root::RootMsg;
use crate::tree::Tree;

pub enum AdmissionMsg {
    /// From a caller. A grant is passed on to the root, which answers; so one that gets no answer started nothing.
    Admit(Arc<Live>, Arc<Plan>, RpcReplyPort<Result<()>>),
    /// From a caller with a batch: whether this many slots are free now. It reserves none.
    HasRoom(usize, RpcReplyPort<Result<()>>),
    /// From the root, once nothing of the session is left.
    Release(SessionId),
    /// From the root, after each start of this actor.
    Holders(Vec<Arc<Live>>),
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
    holders: BTreeMap<SessionId, Arc<Live>>,
    /// The requests that came before the holders were known.
    early: Option<Vec<AdmissionMsg>>,
}

impl Actor for Admission {
    type Msg = AdmissionMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, _: ActorRef<AdmissionMsg>, tree: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        Ok(State { tree, holders: BTreeMap::new(), early: Some(Vec::new()) })
    }

    async fn handle(
        &self,
        _: ActorRef<AdmissionMsg>,
        message: AdmissionMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.handle(message);
        Ok(())
    }
}

impl State {
    fn handle(&mut self, message: AdmissionMsg) {
        match (message, &mut self.early) {
            #[cfg(feature = "faults")]
            (AdmissionMsg::Panic, _) => panic!("injected fault"),
            (AdmissionMsg::Holders(holders), early) => {
                self.holders.extend(holders.into_iter().map(|live| (live.id.clone(), live)));
                early.take().into_iter().flatten().for_each(|request| self.handle(request));
            }
            (AdmissionMsg::Release(id), _) => _ = self.holders.remove(&id),
            (request, Some(early)) => early.push(request),
            (AdmissionMsg::HasRoom(wanted, reply), None) => _ = reply.send(self.check_room(wanted)),
            (AdmissionMsg::Admit(live, plan, reply), None) => match self.check_leases(&live).and(self.check_room(1)) {
                Ok(()) => {
                    self.holders.insert(live.id.clone(), live.clone());
                    self.tree.root.tell(RootMsg::Spawn(live, plan, reply));
                }
                Err(refusal) => _ = reply.send(Err(refusal)),
            },
        }
    }

    fn check_room(&self, wanted: usize) -> Result<()> {
        let (taken, slots) = (self.holders.len(), self.tree.config.max_sessions);
        if taken + wanted <= slots {
            return Ok(());
        }
        let message =
            format!("no room for {}: {taken} of {slots} slots are taken", counted(wanted as u64, "more session"));
        Err(Code::TooManySessions
            .error(message)
            .hint("close a session, or raise LEMON_OMP_MAX_SESSIONS and restart the daemon"))
    }

    fn check_leases(&self, applicant: &Live) -> Result<()> {
        let wanted = applicant.leases();
        for holder in self.holders.values() {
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
}
