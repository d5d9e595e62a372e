//! What a fleet of supervisors stands on. The fleet only carries things between hosts; the rules stay here.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lemon_omp_protocol::session::{self, Ending};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::broadcast;

use super::events::{Gap, recap};
pub use super::follow::gather;
use super::{Handle, once, resume, start};
use crate::api::params::Start;
use crate::api::{
    ApprovalId, ApprovalMode, ApprovalRecord, Budget, Event, ExitReason, Folder, Host, Millis, Name, OmpSessionRef,
    Operation, Published, Reason, Requirements, Result, Scope, SessionEvent, Slug, Snapshot, Status, View,
};
use crate::host::clock;

/// Takes all that a [`Handle`] is asked. `here` is the same caller on this host alone.
pub trait Relay: Send + Sync {
    fn call<'a>(
        self: Arc<Self>,
        here: Handle,
        method: &'a str,
        params: &'a RawValue,
    ) -> BoxFuture<'a, Result<Box<RawValue>>>;
    fn events(&self) -> broadcast::Receiver<Relayed>;
    /// [`Handle::recap`] of one other host, or of all.
    fn recap(self: Arc<Self>, here: Handle, host: Option<Slug>, gap: Gap) -> BoxFuture<'static, Vec<Event>>;
}

#[derive(Clone)]
pub enum Relayed {
    Event(Arc<Published>),
    /// The events of this host, or with `None` of all others, may have been lost since then.
    Missed(Option<Slug>, Millis),
}

/// All that another host must know of a caller.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub view: View,
    scopes: Vec<Scope>,
    name: String,
    shares_history: bool,
    #[serde(default)]
    budget: Budget,
    floor: Option<ApprovalMode>,
}

impl Standing {
    pub fn as_reader(self) -> Self {
        Self { scopes: vec![Scope::Read], ..self }
    }
}

/// A task as it is reported when nothing more will be heard of it.
pub fn cut_short(mut task: Snapshot, reason: ExitReason, error: Option<String>) -> Snapshot {
    if reason == ExitReason::Stopped && task.status == Status::Queued {
        task.status = Status::Starting;
    }
    session::conclude(&mut task, &Ending { error: error.map(Into::into), ..reason.into() }, clock::unix_ms());
    task
}

#[doc(hidden)]
impl Handle {
    pub fn through(&self, relay: Arc<dyn Relay>) -> Self {
        self.narrowed(|caller| caller.relay = Some(relay))
    }

    pub fn standing(&self) -> Standing {
        let caller = &self.0;
        Standing {
            view: caller.view.clone(),
            scopes: caller.scopes.clone(),
            name: caller.name.clone(),
            shares_history: caller.shares_history,
            budget: caller.budget,
            floor: caller.floor(),
        }
    }

    /// Like every other way to make a handle, it can only narrow.
    pub fn standing_in(&self, other: Standing) -> Self {
        self.with_scopes(&other.scopes).narrowed(|caller| {
            caller.budget = other.budget.or(caller.budget);
            (caller.name, caller.floor) = (other.name, caller.floor.max(other.floor));
            if caller.view == View::Everything {
                (caller.view, caller.shares_history) = (other.view, other.shares_history);
            }
        })
    }

    pub fn host(&self) -> Host {
        self.0.services.host()
    }

    pub async fn recap(&self, gap: &Gap) -> Vec<Event> {
        recap(&self.0, gap).await
    }

    pub async fn approval(&self, id: &ApprovalId) -> Result<ApprovalRecord> {
        Ok(self.0.find_approval(id).await?.0)
    }

    /// The folder that a resume of this stored session must name.
    pub async fn whereabouts(&self, reference: &OmpSessionRef) -> Result<Option<Folder>> {
        resume::whereabouts(&self.0, reference).await
    }

    pub async fn once<O, F>(
        &self,
        key: Option<Name>,
        params: O,
        work: impl FnOnce(O) -> F + Send + 'static,
    ) -> Result<O::Output>
    where
        O: Operation<Output: 'static> + 'static,
        F: Future<Output = Result<O::Output>> + Send + 'static,
    {
        once::once(&self.0, key, params, |_, params| work(params)).await
    }

    /// Checks all that can be checked of a task that has no host yet, and gives its first state.
    pub fn describe_task(&self, task: &Start) -> Result<Snapshot> {
        start::describe(&self.0, task)
    }

    /// Whether `wanted` tasks like this one may join `waiting` others in the fleet's queue.
    pub async fn may_queue(&self, like: &Snapshot, wanted: usize, waiting: usize) -> Result<()> {
        self.0.services.admission.check(like, wanted, waiting).await
    }

    /// Whether this task would get a slot here now.
    pub async fn has_room(&self, task: &Snapshot, needs: &Requirements) -> bool {
        let Ok(folder) = start::workspace(&self.0, needs) else { return false };
        let like = Snapshot { status: Status::Starting, repo: folder.to_string(), ..task.clone() };
        self.may_queue(&like, 1, 0).await.is_ok() && self.0.services.ledger.require_sound().await.is_ok()
    }

    /// Starts a task under the id that it was given. Unless it fails, the ledger has it.
    pub async fn adopt(&self, task: &Snapshot, params: Start) -> Result<()> {
        // The task was accepted long ago, so a setting that is broken now must not fail it.
        let (handle, _) = self.read_settings(None).await;
        let mut draft = start::draft(&handle.0, task.clone(), params, &mut Default::default()).await?;
        draft.session.updated_at = draft.session.updated_at.max(task.updated_at);
        draft.launch(&handle.0).await.map(drop)
    }

    /// Records the end of a task that no supervisor has ever had.
    pub async fn bury(&self, task: Snapshot) -> Result<Arc<Snapshot>> {
        let session = Arc::new(Snapshot { host: self.0.config.host_name.clone(), ..task });
        let stored = session.clone();
        self.0.services.ledger.run(move |store| store.save_session(&stored, &[], None)).await?;
        let ended = SessionEvent { reason: Reason::Exited, session: session.clone() };
        self.0.services.events.publish(Event::Session(ended));
        Ok(session)
    }
}
