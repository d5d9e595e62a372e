//! A caller on one host of a fleet, and what of it travels to the others.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::bounds::Bounds;
use super::events::{Gap, recap};
use super::{Handle, once, resume, start};
use crate::api::params::Start;
use crate::api::{
    ApprovalId, ApprovalMode, ApprovalRecord, Budget, Event, Folder, Name, OmpSessionRef, Operation, Result, Scope,
    Snapshot, View,
};

/// All that another host must know of a caller. Hosts believe each other about it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    view: View,
    scopes: Vec<Scope>,
    name: String,
    shares_history: bool,
    #[serde(default)]
    budget: Budget,
    floor: Option<ApprovalMode>,
    #[serde(default)]
    bounds: Bounds,
}

impl Identity {
    /// The same caller with the scope `read` and no other, whether it had that or not.
    pub fn into_reader(self) -> Self {
        Self { scopes: vec![Scope::Read], ..self }
    }
}

/// A caller whose operations run on this host alone.
#[derive(Clone)]
pub struct LocalCaller(Handle);

impl LocalCaller {
    pub(super) fn of(handle: &Handle) -> Self {
        Self(handle.narrowed(|caller| caller.relay = None))
    }

    /// This host's own floor and bounds still hold for it.
    pub(super) fn with_identity(operator: &Handle, identity: Identity) -> Self {
        Self(operator.with_scopes(&identity.scopes).narrowed(|caller| {
            caller.view = identity.view;
            caller.name = identity.name;
            caller.shares_history = identity.shares_history;
            caller.budget = identity.budget.or(caller.budget);
            caller.floor = caller.floor.max(identity.floor);
            caller.bounds.add_all(identity.bounds);
        }))
    }

    /// What to send along with a call to another host.
    pub fn identity(&self) -> Identity {
        let Handle(caller) = &self.0;
        Identity {
            view: caller.view.clone(),
            scopes: caller.scopes.clone(),
            name: caller.name.clone(),
            shares_history: caller.shares_history,
            budget: caller.budget,
            floor: caller.floor(),
            bounds: caller.bounds(),
        }
    }

    /// Whose sessions it sees.
    pub fn view(&self) -> &View {
        let Handle(caller) = &self.0;
        &caller.view
    }

    pub fn scopes(&self) -> &[Scope] {
        self.0.scopes()
    }

    /// As [`Handle::call`].
    pub async fn call<O: Operation>(&self, params: O) -> Result<O::Output> {
        self.0.call(params).await
    }

    /// As [`Handle::call_json`].
    pub async fn call_json(&self, method: &str, params: &RawValue) -> Result<Box<RawValue>> {
        self.0.call_json(method, params).await
    }

    /// The events that bring a subscriber up to date with this host. They are not filtered: the subscriber does that.
    pub async fn recap(&self, gap: &Gap) -> Vec<Event> {
        let Handle(caller) = &self.0;
        recap(caller, gap).await
    }

    /// An approval of this host, pending or past.
    pub async fn approval(&self, id: &ApprovalId) -> Result<ApprovalRecord> {
        let Handle(caller) = &self.0;
        let (record, _) = caller.find_approval(id).await?;
        Ok(record)
    }

    /// The folder that a resume of this stored session must name. `None` if this host does not have its history.
    pub async fn resume_folder(&self, reference: &OmpSessionRef) -> Result<Option<Folder>> {
        let Handle(caller) = &self.0;
        resume::whereabouts(caller, reference).await
    }

    /// Does the work, unless this host has seen the idempotency key: then the first answer is repeated.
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
        let Handle(caller) = &self.0;
        once::once(caller, key, params, |_, params| work(params)).await
    }

    /// Checks all that can be checked of a task that has no host yet, and gives its id and first state.
    pub fn describe_task(&self, task: &Start) -> Result<Snapshot> {
        let Handle(caller) = &self.0;
        start::describe(caller, task)
    }

    /// Starts a task under the id that [`Self::describe_task`] gave it. Unless this fails, the ledger has the task.
    pub async fn start_task(&self, task: &Snapshot, params: Start) -> Result<()> {
        // The task was accepted long ago, so a setting that is broken now must not fail it.
        let (Handle(caller), _refusal) = self.0.read_settings(None).await;
        let mut draft = start::draft(&caller, task.clone(), params, &mut Default::default()).await?;
        // The host that described it may have a clock that is ahead.
        draft.session.updated_at = draft.session.updated_at.max(task.updated_at);
        draft.launch(&caller).await?;
        Ok(())
    }
}
