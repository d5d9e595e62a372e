//! Panics on demand, so that tests can show what each actor's crash costs.

use ractor::Message;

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
use crate::scripts::ScriptsMsg;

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
    Invocation(SessionId),
    Driver(SessionId),
}

impl Supervisor {
    /// Returns once the actor is dead, which may be before its restart.
    pub async fn inject_panic(&self, victim: Victim) {
        let tree = &self.tree;
        let live = |id| tree.board.borrow().get(&id).cloned().expect("the session is live");
        match victim {
            Victim::Ledger => strike(&tree.ledger, || LedgerMsg::Panic).await,
            Victim::Admission => strike(&tree.admission, || AdmissionMsg::Panic).await,
            Victim::Approvals => strike(&tree.approvals, || ApprovalsMsg::Panic).await,
            Victim::Monitor => strike(&tree.monitor, || MonitorMsg::Panic).await,
            Victim::Notifier => strike(&tree.notifier, || NotifierMsg::Panic).await,
            Victim::Scripts => strike(&tree.scripts, || ScriptsMsg::Panic).await,
            Victim::Janitor => strike(&tree.janitor, || JanitorMsg::Panic).await,
            Victim::Catalog => strike(&tree.catalog, || CatalogMsg::Panic).await,
            Victim::Invocation(id) => strike(&live(id).invocation, || InvocationMsg::Panic).await,
            Victim::Driver(id) => strike(&live(id).driver, || DriverMsg::Panic).await,
        }
    }
}

async fn strike<M: Message>(address: &Address<M>, poison: impl Fn() -> M) {
    loop {
        if let Some(actor) = address.current().filter(|actor| actor.cast(poison()).is_ok()) {
            let _ = actor.wait(None).await;
            return;
        }
        tokio::task::yield_now().await;
    }
}
