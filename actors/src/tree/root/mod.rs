//! The root starts, restarts and stops the other actors, and knows nothing of their work.
//!
//! It owns the board, which says which invocations exist, and the stage of a shutdown. If it crashes, the whole tree
//! dies, the keepers sweep, and the next supervisor recovers from the ledger.

mod actor;
mod invocations;
mod parts;

use std::sync::Arc;

use actor::{RootActor, RootMsg};
use ractor::{Actor, ActorCell, SpawnErr};
use tokio::sync::{oneshot, watch};

use super::actor::{Address, Part, Port};
use super::admission::{Admission, ToRoot};
use super::board::Sessions;
use super::invocation::{self, LiveSession};
use super::lifecycle::Stage;
use crate::api::{Result, SessionId};
use crate::host::omp::Plan;

#[derive(Clone, Default)]
pub struct Root(Address<RootMsg>);

pub struct Arguments {
    /// They start in this order, and a shutdown finishes them in the reverse.
    pub parts: Vec<Part>,
    /// Handed on to each invocation.
    pub invocation_services: Arc<invocation::Services>,
    pub admission: Admission,
    pub board: watch::Sender<Sessions>,
    pub stage: watch::Sender<Stage>,
}

/// A session that an earlier supervisor did not finish, with its plan if the ledger still has that.
pub type Restored = (Arc<LiveSession>, Option<Arc<Plan>>);

/// Which sessions a shutdown parks. It ends the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Parking {
    All,
    /// The tasks that came through the queue.
    Unattended,
}

/// One running actor or loop of a supervisor.
#[derive(Clone, Debug)]
pub struct Child {
    /// As in the metric `actor_restarts_total`, such as `ledger` or `driver`.
    pub name: &'static str,
    /// Set for an invocation and for its driver.
    pub session: Option<SessionId>,
    cell: ActorCell,
}

impl Child {
    /// Ends it between two messages and drops its mailbox, which its supervisor takes for a crash. It returns once
    /// the child is dead, which may be before its restart.
    pub async fn terminate(&self) {
        self.cell.stop(Some("terminated by the host".to_owned()));
        if let Err(error) = self.cell.wait(None).await {
            tracing::warn!(%error, "cannot wait for an actor");
        }
    }
}

impl Root {
    /// Starts the tree. The future completes when it has stopped, with the reason if the root gave up.
    pub async fn start(
        &self,
        arguments: Arguments,
    ) -> Result<impl Future<Output = Result<(), String>> + use<>, String> {
        let (verdict, last_word) = oneshot::channel();
        let (_, running) =
            Actor::spawn(None, RootActor, (self.0.clone(), arguments, verdict)).await.map_err(cause_of)?;
        Ok(async move {
            if let Err(error) = running.await {
                tracing::error!(%error, "the root's task failed");
            }
            last_word.await.unwrap_or_else(|_| Err("its root crashed".to_owned()))
        })
    }

    pub fn port_for_admission(&self) -> Port<ToRoot> {
        let address = self.0.clone();
        Port::new(move |request| address.tell(RootMsg::FromAdmission(request)))
    }

    pub async fn restore(&self, sessions: Vec<Restored>) {
        self.0.ask_once(|reply| RootMsg::Restore(sessions, reply)).await;
    }

    /// Starts one more part. A shutdown finishes it last but for the first part, which all others may need.
    pub fn add_part(&self, part: Part) {
        self.0.tell(RootMsg::AddPart(part));
    }

    pub async fn children(&self) -> Vec<Child> {
        self.0.ask_once(RootMsg::Children).await.unwrap_or_default()
    }

    pub async fn ping(&self) -> Result<()> {
        self.0.ask(RootMsg::Ping).await
    }

    /// Begins a shutdown, and completes once no session holds a slot. The shutdown then waits to be taken further.
    pub async fn park(&self, whom: Parking) {
        self.0.ask_once(|reply| RootMsg::Park(whom, reply)).await;
    }

    /// Begins a shutdown, or takes one further.
    pub fn advance(&self, stage: Stage) {
        self.0.tell(RootMsg::Advance(stage));
    }
}

fn cause_of(error: SpawnErr) -> String {
    match error {
        SpawnErr::StartupFailed(cause) => cause.to_string(),
        other => other.to_string(),
    }
}
