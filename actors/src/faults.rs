//! For tests: panics on demand, and an omp that is only a pair of sockets.

use ractor::Message;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;

use crate::Supervisor;
use crate::address::Address;
use crate::admission::AdmissionMsg;
use crate::api::SessionId;
use crate::approvals::ApprovalsMsg;
use crate::catalog::CatalogMsg;
use crate::driver::DriverMsg;
use crate::invocation::InvocationMsg;
use crate::janitor::JanitorMsg;
use crate::ledger::LedgerMsg;
use crate::monitor::MonitorMsg;
use crate::notifier::NotifierMsg;
use crate::omp::Worker;
use crate::scripts::ScriptsMsg;
use crate::spares::SparesMsg;

#[derive(Clone, Debug)]
pub enum Victim {
    Ledger,
    Admission,
    Approvals,
    Janitor,
    Catalog,
    Monitor,
    Notifier,
    Scripts,
    Spares,
    Invocation(SessionId),
    Driver(SessionId),
}

impl Supervisor {
    /// Returns once the actor is dead, which may be before its restart.
    pub async fn inject_panic(&self, victim: Victim) {
        let tree = &self.tree;
        let live = |id| tree.board.borrow().get(&id).cloned();
        match victim {
            Victim::Ledger => strike(&tree.ledger, || LedgerMsg::Panic).await,
            Victim::Admission => strike(&tree.admission, || AdmissionMsg::Panic).await,
            Victim::Approvals => strike(&tree.approvals, || ApprovalsMsg::Panic).await,
            Victim::Monitor => strike(&tree.monitor, || MonitorMsg::Panic).await,
            Victim::Notifier => strike(&tree.notifier, || NotifierMsg::Panic).await,
            Victim::Scripts => strike(&tree.scripts, || ScriptsMsg::Panic).await,
            Victim::Spares => strike(&tree.spares, || SparesMsg::Panic).await,
            Victim::Janitor => strike(&tree.janitor, || JanitorMsg::Panic).await,
            Victim::Catalog => strike(&tree.catalog, || CatalogMsg::Panic).await,
            Victim::Invocation(id) => {
                if let Some(live) = live(id) {
                    strike_once(&live.invocation, InvocationMsg::Panic).await
                }
            }
            Victim::Driver(id) => {
                if let Some(live) = live(id) {
                    strike_once(&live.driver, DriverMsg::Panic).await
                }
            }
        }
    }
}

/// It waits out a restart.
async fn strike<M: Message>(address: &Address<M>, poison: impl Fn() -> M) {
    while address.current().is_none_or(|actor| actor.get_status() > ractor::ActorStatus::Running) {
        tokio::task::yield_now().await;
    }
    strike_once(address, poison()).await;
}

async fn strike_once<M: Message>(address: &Address<M>, poison: M) {
    if let Some(actor) = address.current().filter(|actor| actor.cast(poison).is_ok()) {
        let _ = actor.wait(None).await;
    }
}

/// In place of each omp, it gets the name of the session and the far end of that omp's stdin and stdout.
#[derive(Clone, Debug)]
pub struct Pretender(pub mpsc::Sender<(String, UnixStream, UnixStream)>);

impl Pretender {
    pub(crate) fn pretend(&self, record: PathBuf) -> Worker {
        let pair = || crate::driver::stdout_pair().expect("a socket pair");
        let ((stdin, far_stdin), (stdout, far_stdout)) = (pair(), pair());
        let _ = self.0.send((record.file_stem().unwrap_or_default().display().to_string(), far_stdin, far_stdout));
        let stdin = Box::new(tokio::net::UnixStream::from_std(stdin).expect("a runtime"));
        Worker { keeper: None, lifeline: None, stdin, stdout, record, setup: None }
    }
}
