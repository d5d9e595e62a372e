//! One supervisor as a member of a fleet.

use std::sync::Arc;

use lemon_omp_protocol::session::{self, Ending};

use super::{Handle, Services, start};
use super::{Identity, LocalCaller, Relay};
use crate::api::{
    Event, ExitReason, Hold, Host, Owner, Reason, Requirements, Result, SessionEvent, Snapshot, Status, View,
};
use crate::host::{clock, measures};
use crate::tree::actor::Part;
use crate::tree::spending::Spent;

/// What a fleet may ask of the supervisor that it runs in, for no caller in particular. Cheap to clone.
#[derive(Clone)]
pub struct LocalHost {
    operator: Handle,
}

/// A loop that the supervisor's root keeps running.
pub struct Duty(Part);

impl Duty {
    /// After a panic `run` is called again, which counts towards the supervisor's limit of crashes as an actor's does.
    /// A duty that returns has ended, so it must retry a passing failure itself. `name` labels its restarts.
    pub fn new<F>(name: &'static str, run: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self(Part::supervised_loop(name, run))
    }

    /// A shutdown awaits `finish` after the sessions have ended, while the duties and the ledger still run. It sets
    /// no limit, so `finish` must have its own.
    pub fn finished_by<F>(self, finish: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self(self.0.finished_by(finish))
    }
}

impl LocalHost {
    pub(crate) fn new(operator: Handle) -> Self {
        Self { operator }
    }

    fn services(&self) -> &Services {
        &self.operator.0.services
    }

    /// The operator, on this host alone.
    pub fn operator(&self) -> &Handle {
        &self.operator
    }

    /// The operator, with every call going to the relay. So do those of all handles that are made from it.
    pub fn with_relay(&self, relay: Arc<dyn Relay>) -> Handle {
        self.operator.narrowed(|caller| caller.relay = Some(relay))
    }

    /// A caller that has come in through another host.
    pub fn caller(&self, identity: Identity) -> LocalCaller {
        LocalCaller::with_identity(&self.operator, identity)
    }

    /// Has the root start the duty, and keep it running until the supervisor stops.
    pub fn add_duty(&self, Duty(part): Duty) {
        // An alert cannot see a rise from nothing.
        metrics::counter!(measures::RESTARTS, "actor" => part.name).increment(0);
        self.services().root.add_part(part);
    }

    /// Its name, slots, labels and workspaces.
    pub fn describe(&self) -> Host {
        self.services().host()
    }

    /// Takes what the other hosts have spent, which counts towards the daily limits here, and gives what this one has.
    pub fn exchange_spending(&self, elsewhere: Vec<Spent>) -> Spent {
        self.services().spending.exchange(elsewhere)
    }

    /// Its sessions that are open or queued.
    pub fn live_sessions(&self) -> Vec<Arc<Snapshot>> {
        self.services().board.snapshots().filter(|session| !session.status.has_ended()).collect()
    }

    /// The owner of each slot that is taken.
    pub fn slot_owners(&self) -> Vec<Owner> {
        self.services().board.open().map(|session| session.owner.clone()).collect()
    }

    /// Whether `count` queued tasks like this one may join the `waiting` ones in the fleet's queue.
    pub async fn check_queue(&self, like: &Snapshot, count: usize, waiting: usize) -> Result<()> {
        self.services().admission.check(like, count, waiting).await
    }

    /// Whether this task would get a slot here now. It reserves nothing.
    pub async fn has_room(&self, task: &Snapshot, needs: &Requirements, provider: Option<&str>) -> bool {
        let Ok(folder) = start::workspace(&self.operator.0, needs) else { return false };
        let like = Snapshot { status: Status::Starting, repo: folder.to_string(), ..task.clone() };
        let Services { admission, ledger, .. } = self.services();
        // Or a host that runs nothing would claim the whole queue.
        let is_for_task = |hold: &Hold| hold.may_stop(task.owner.namespace(), provider);
        let is_free = admission.holds(&View::Everything).await.is_ok_and(|holds| !holds.iter().any(is_for_task));
        is_free && admission.check(&like, 1, 0).await.is_ok() && ledger.require_sound().await.is_ok()
    }

    /// Stores and publishes the end of a task that no supervisor has started, as a session of this host.
    pub async fn record_end(
        &self,
        task: &Snapshot,
        reason: ExitReason,
        error: Option<String>,
    ) -> Result<Arc<Snapshot>> {
        let host = self.operator.0.config.host_name.clone();
        let session = Arc::new(Snapshot { host, ..end_task(task.clone(), reason, error) });
        let stored = session.clone();
        self.services().ledger.run(move |store| store.save_session(&stored, &[], None)).await?;
        let ended = SessionEvent { reason: Reason::Exited, session: session.clone() };
        self.services().events.publish(Event::Session(ended));
        Ok(session)
    }
}

/// A task as it is reported when nothing more will be heard of it.
pub fn end_task(mut task: Snapshot, reason: ExitReason, error: Option<String>) -> Snapshot {
    // A host that died had claimed it, so it counts as interrupted.
    if reason == ExitReason::Stopped && task.status == Status::Queued {
        task.status = Status::Starting;
    }
    let ending = Ending { error: error.map(Into::into), ..reason.into() };
    session::conclude(&mut task, &ending, clock::unix_ms());
    task
}
