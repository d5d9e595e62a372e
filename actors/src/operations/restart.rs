//! A restart, as far as the supervisor has a part in it. Its host replaces the program once the tree has stopped.
//!
//! ```text
//! Idle ──▶ Parking ──▶ HandingOver
//!   ▲─────────┘ a shutdown calls it off
//! ```

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::handover::UnclaimedClients;
use super::{Caller, Handle, RestartHandover, Services};
use crate::api::params::Restart;
use crate::api::results::Restarting;
use crate::api::wire::{CallerEnvironment, Resumption};
use crate::api::{Code, Error, Millis, Park, Result, mutates};
use crate::host::clock;
use crate::tree::actor::until;
use crate::tree::invocation::LiveSession;
use crate::tree::lifecycle::Stage;
use crate::tree::root::Parking;
use crate::tree::tasks::Backlog;

const DEFAULT_TIMEOUT_MS: u64 = 5 * 60 * 1000;
/// For the tasks that are cut off to get back into the queue.
const CUT_OFF_TIMEOUT: Duration = Duration::from_secs(10);
const MERGE_POLL: Duration = Duration::from_millis(100);

/// The program that a host would become.
#[doc(hidden)]
pub trait Successor: Send + Sync {
    /// Fails unless it could take over now. It changes nothing.
    fn rehearse<'a>(&'a self, caller: Option<&'a CallerEnvironment>) -> BoxFuture<'a, Result<()>>;
}

#[derive(Default)]
pub struct Restarts {
    /// Unset in a host that cannot restart.
    pub successor: OnceLock<Arc<dyn Successor>>,
    pub(super) unclaimed_clients: UnclaimedClients,
    step: watch::Sender<Step>,
}

#[derive(Default)]
enum Step {
    #[default]
    Idle,
    Parking,
    /// The tree is stopping, so what it would answer now is not to be trusted.
    HandingOver {
        since: Millis,
        asked_by: Option<Arc<CallerEnvironment>>,
        /// The board as it last was.
        sessions: Vec<Arc<LiveSession>>,
    },
}

impl Restarts {
    /// The shutdown goes on, and nothing follows it. What is parked by then stays in the queue.
    pub fn call_off(&self) {
        self.step.send_replace(Step::Idle);
    }

    /// For a tree that has stopped. `None` unless it did so for a restart.
    pub fn handover(&self, backlog: &Backlog) -> Option<RestartHandover> {
        let Step::HandingOver { asked_by, sessions, .. } = &*self.step.borrow() else { return None };
        let mut handover = RestartHandover::of(sessions, asked_by.clone());
        handover.add_tasks(backlog.configs());
        Some(handover)
    }

    pub(super) fn is_under_way(&self) -> bool {
        !matches!(*self.step.borrow(), Step::Idle)
    }

    fn is_handing_over(&self) -> bool {
        matches!(*self.step.borrow(), Step::HandingOver { .. })
    }

    async fn until_handing_over(&self) {
        until(self.step.subscribe(), |step| matches!(step, Step::HandingOver { .. })).await;
    }
}

/// `omp.restart`
pub async fn restart(caller: &Caller, params: Restart) -> Result<Restarting> {
    let services = &caller.services;
    let Some(successor) = services.restarts.successor.get() else {
        return Err(Code::Unsupported.error("only a daemon can restart").hint("restart the program that embeds it"));
    };
    require_running(services)?;
    services.ledger.require_sound().await?;
    successor.rehearse(caller.config.caller.as_deref()).await?;
    let merging = merges_under_way(services).await;
    require_running(services)?;

    let timeout_ms = params.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
    let sessions = services.board.open().collect();
    services.restarts.step.send_replace(Step::Parking);
    tokio::spawn(hand_over(services.clone(), Duration::from_millis(timeout_ms), caller.config.caller.clone()));
    Ok(Restarting { pid: std::process::id(), sessions, merging, timeout_ms })
}

fn require_running(services: &Services) -> Result<()> {
    if services.restarts.is_under_way() {
        return Err(Error::restarting());
    }
    if services.lifecycle.is_draining() {
        return Err(Error::shutting_down());
    }
    Ok(())
}

async fn hand_over(services: Arc<Services>, timeout: Duration, asked_by: Option<Arc<CallerEnvironment>>) {
    let until_quiet = async {
        services.root.park(Parking::All).await;
        while merges_under_way(&services).await > 0 && !services.lifecycle.is_stopping() {
            tokio::time::sleep(MERGE_POLL).await;
        }
    };
    park_within(&services, timeout, until_quiet).await;
    if services.restarts.is_under_way() {
        let sessions = services.board.sessions().collect();
        services.restarts.step.send_replace(Step::HandingOver { since: clock::unix_ms(), asked_by, sessions });
    }
    services.root.advance(Stage::Stopping);
}

/// A shutdown that parks the tasks which nobody attends, and ends the other sessions.
pub async fn park_and_stop(services: Arc<Services>, timeout: Duration) {
    park_within(&services, timeout, services.root.park(Parking::Unattended)).await;
    services.root.advance(Stage::Stopping);
}

/// When the time is over, the tasks that nobody attends are parked where they stand.
async fn park_within(services: &Services, timeout: Duration, parking: impl Future<Output = ()>) {
    if tokio::time::timeout(timeout, parking).await.is_ok() {
        return;
    }
    tracing::warn!("the time for parking is over; what still runs is cut off");
    let tasks: Vec<_> = services.board.sessions().filter(|session| session.is_unattended()).collect();
    let all_parked = join_all(tasks.iter().map(|task| task.park_at_once(Park::for_restart())));
    if tokio::time::timeout(CUT_OFF_TIMEOUT, all_parked).await.is_err() {
        tracing::warn!("a task could not be parked, and is ended");
    }
}

pub(super) async fn merges_under_way(services: &Services) -> usize {
    services.janitor.jobs().await.iter().filter(|job| job.is_merge_under_way()).count()
}

/// For a host's connections.
impl Handle {
    /// Like [`call_json`](Self::call_json), but where a restart is in the way, the answer is `OMP_RESTARTING`. A change
    /// that has begun is never cut off.
    #[doc(hidden)]
    pub async fn call_json_unless_restarting(&self, method: &str, params: &RawValue) -> Result<Box<RawValue>> {
        let restarts = &self.0.services.restarts;
        if restarts.is_handing_over() {
            return Err(Error::restarting());
        }
        let answer = tokio::select! {
            biased;
            () = restarts.until_handing_over(), if !mutates(method) => Err(Error::restarting()),
            answer = self.call_json(method, params) => answer,
        };
        match answer {
            Err(error) if restarts.is_under_way() && error == Error::shutting_down() => Err(Error::restarting()),
            answer => answer,
        }
    }

    /// How its client goes on with the next supervisor. `None` unless this one has handed over.
    #[doc(hidden)]
    pub fn resumption(&self) -> Option<Resumption> {
        let Step::HandingOver { since, .. } = *self.0.services.restarts.step.borrow() else { return None };
        Some(Resumption { since, key: self.0.client.key() })
    }

    /// A handle that is the client of the sessions which that connection had opened, unless it comes too late.
    #[doc(hidden)]
    pub fn resuming(&self, resumption: &Resumption) -> Self {
        let unclaimed = &self.0.services.restarts.unclaimed_clients;
        match resumption.key.as_ref().and_then(|key| unclaimed.claim(key)) {
            Some(client) => self.narrowed(|caller| caller.client = client),
            None => self.clone(),
        }
    }
}
