//! An invocation owns a session until it ends: its keeper, its driver, and all that is published of its session.
//!
//! ```text
//! Waiting ──▶ Preparing ──▶ Running ──▶ Parking ──▶ Waiting        each of them ──▶ Ending
//! ```
//! Only a queued session begins with Waiting. An invocation's crash drops the lifeline, so the keeper sweeps;
//! the root then starts one that only runs the ending.

mod actor;
mod driver;
mod ending;
mod floors;
mod history;
mod kept;
mod meter;
mod network;
mod parking;
mod ports;
mod prepare;
mod publisher;
mod reader;
mod recorder;
mod ring;
mod runner;
mod session;
#[cfg(test)]
mod tests;
mod workspace;
mod worktree;

use std::path::PathBuf;
use std::sync::Arc;

use actor::InvocationMsg;
pub use actor::spawn;
use futures_util::future::BoxFuture;
use lemon_omp_protocol::queue::Fault;
use publisher::Publisher;
use ractor::ActorCell;
use recorder::Recorder;
pub use session::{Lease, LiveSession, Provenance, RecentLog};
pub use worktree::exchange_git;

use super::actor::Port;
use super::events::EventBus;
use super::gateway::Gateway;
use super::janitor::Janitor;
use super::ledger::Ledger;
use super::lifecycle::Lifecycle;
use super::notifier::Notifier;
use super::scripts::Scripts;
use super::settings::Settings;
use super::spares::Spares;
use super::spending::Spending;
use crate::api::{ExitReason, Result};
use crate::host::folders;
use crate::host::omp::{Launcher, Plan};

pub struct Arguments {
    pub session: Arc<LiveSession>,
    /// With none, only the ending is run.
    pub plan: Option<Arc<Plan>>,
    pub services: Arc<Services>,
    pub root: Port<Progress>,
}

/// The part of the arguments that is the same for every invocation.
pub struct Services {
    pub launcher: Arc<dyn Launcher>,
    pub approver: Arc<dyn Approver>,
    pub gateway: Gateway,
    pub janitor: Janitor,
    pub ledger: Ledger,
    pub notifier: Notifier,
    pub scripts: Scripts,
    pub spares: Spares,
    pub events: EventBus,
    pub lifecycle: Lifecycle,
    pub settings: Settings,
    pub spending: Spending,
}

/// Whoever looks at a session's approvals, and records them.
pub trait Approver: Send + Sync {
    fn changed(&self, session: Arc<LiveSession>);
    fn until_recorded<'a>(&'a self, session: &'a Arc<LiveSession>) -> BoxFuture<'a, Result<()>>;
}

/// What an invocation reports to the root.
#[derive(Debug)]
pub enum Progress {
    /// It has given up its slot, or may now have one again.
    Parked,
    /// For the queue's holds.
    FirstAnswer,
    Fault(Fault),
    /// Its end is published, but the ledger cannot take it yet.
    Ended,
    /// The ledger has its end, or keeps its task in the queue for the next supervisor.
    Finished,
}

/// What an invocation's tasks work with.
#[derive(Clone)]
struct Context {
    session: Arc<LiveSession>,
    publisher: Publisher,
    recorder: Recorder,
    services: Arc<Services>,
    root: Port<Progress>,
}

impl Context {
    fn keeper_record(&self) -> PathBuf {
        folders::keeper_record(&self.session.config.state_dir, &self.session.id)
    }
}

impl Services {
    fn publisher(&self, session: Arc<LiveSession>) -> Publisher {
        Publisher::new(session, self.events.clone(), self.notifier.clone())
    }
}

/// Publishes the end of a session whose ending keeps crashing. The ledger's record stays unfinished, for the next
/// supervisor.
pub fn abandon(services: &Services, session: Arc<LiveSession>) {
    let publisher = services.publisher(session);
    let last = publisher.conclude(&ExitReason::Stopped.into(), None);
    publisher.publish_end(last, None);
}

pub fn driver_of(session: &LiveSession) -> Option<ActorCell> {
    session.driver.current().map(|driver| driver.get_cell())
}
