//! New sessions. All that can be checked is checked before a slot is taken.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use futures_util::future::join_all;

use super::Caller;
use super::floor::Held;
use super::once::once;
use super::places::WorkingFolder;
use crate::api::params::{Place, Start, StartMany};
use crate::api::results::{OneSession, TaskResult, TaskResults};
use crate::api::{
    ApprovalMode, Budget, Code, Error, Folder, ModelSelector, Requirements, Result, Revision, SandboxLevel, SessionId,
    Snapshot, Status, limits,
};
use crate::host::git::{LeftBehind, Origin, attachments};
use crate::host::omp::{Installed, Plan};
use crate::host::{blocking, clock, ids, sandbox};
use crate::text::Untrusted;
use crate::tree::client::ClientLink;
use crate::tree::invocation::LiveSession;

/// A session that is ready to ask for a slot.
pub struct Draft {
    pub session: Snapshot,
    pub plan: Plan,
    /// omp's id of the stored session that it comes from.
    pub source: Option<Untrusted>,
    pub client: Option<ClientLink>,
}

impl Draft {
    pub async fn new(caller: &Caller, cwd: &Folder) -> Result<Self> {
        Self::of(caller, blank(caller)?, cwd).await
    }

    async fn of(caller: &Caller, mut session: Snapshot, cwd: &Folder) -> Result<Self> {
        let folder = WorkingFolder::resolve(caller, cwd).await?;
        Installed::find(&caller.config).await?;
        session.sandbox = sandbox_level(caller).await?;
        session.cwd = folder.path;
        session.repo = folder.repo;
        session.host = caller.config.host_name.clone();
        Ok(Self { session, plan: Plan::default(), source: None, client: None })
    }

    pub fn set_budget(
        &mut self,
        caller: &Caller,
        budget: Option<Budget>,
        fallback_model: Option<ModelSelector>,
    ) -> Result<()> {
        check_fallback(fallback_model.as_ref())?;
        self.session.budget = budget.unwrap_or_default().or(caller.budget).or(caller.default_budget());
        self.session.fallback_model.clone_from(&fallback_model);
        self.plan.fallback_model = fallback_model;
        Ok(())
    }

    pub fn set_mode(&mut self, caller: &Caller, chosen: Option<ApprovalMode>) {
        let floor = caller.binding_floor();
        self.session.approval_mode = chosen.max(floor);
        self.plan.is_mode_chosen = chosen.is_some();
        if let Some((chosen, floor)) = chosen.zip(floor).filter(|(chosen, floor)| chosen < floor) {
            self.session.add_notice(
                &format!("The approval mode is {floor}, not {chosen}: that is the least allowed here").into(),
            );
        }
    }

    /// Gives it a new worktree. Its prompt must be set by now.
    pub async fn isolate(&mut self, caller: &Caller, origin: Origin, left_behind: &LeftBehind) -> Result<()> {
        caller.require_folder(&origin.checkout).await?;
        let path = origin.place(&caller.config, &self.session.id).await?;
        let named = attachments::named(&origin, self.plan.prompt.as_deref().unwrap_or_default());
        if let Some(notice) = left_behind.notice(&named) {
            self.session.add_notice(&notice.into());
        }
        self.anchor_prompt(&origin).await;
        self.session.cwd = origin.cwd_in(&path);
        self.session.repo.clone_from(&origin.checkout);
        self.session.worktree = Some(origin.worktree(&self.session.id, path));
        self.plan.origin = Some(origin);
        Ok(())
    }

    /// The same, for a session that is alone in asking git about its checkout.
    pub async fn isolate_from(&mut self, caller: &Caller, origin: Origin) -> Result<()> {
        let left_behind = LeftBehind::by(&caller.config, &origin).await;
        self.isolate(caller, origin, &left_behind).await
    }

    pub async fn anchor_prompt(&mut self, origin: &Origin) {
        if let Some(prompt) = self.plan.prompt.take() {
            self.plan.prompt = Some(attachments::anchored(origin, prompt).await);
        }
    }

    pub async fn launch(self, caller: &Caller) -> Result<Arc<Snapshot>> {
        caller.services.ledger.require_sound().await?;
        until_started(self.admit(caller).await?).await
    }

    /// The hold is for its first turn.
    async fn admit(mut self, caller: &Caller) -> Result<Held> {
        self.plan.note_restrictions(&caller.config);
        let session = Arc::new(LiveSession::new(caller.config.clone(), self.session, self.source, self.client));
        let held = caller.hold(session.clone())?;
        caller.services.admission.admit(&session, Arc::new(self.plan)).await?;
        if let Some(task) = caller.task_around(&session.snapshot()) {
            caller.services.backlog.note_visitor(task.id.clone(), session);
        }
        Ok(held)
    }
}

/// One after the other, so that the queue has them in the order that they were given.
async fn admit_in_order(caller: Caller, drafts: Vec<Draft>, ledger_is_sound: Result<()>) -> Vec<Result<Held>> {
    let mut admitted = Vec::new();
    for draft in drafts {
        admitted.push(match &ledger_is_sound {
            Ok(()) => draft.admit(&caller).await,
            Err(fault) => Err(fault.clone()),
        });
    }
    admitted
}

async fn until_started(session: Held) -> Result<Arc<Snapshot>> {
    session.until_started().await?;
    Ok(session.snapshot())
}

async fn sandbox_level(caller: &Caller) -> Result<SandboxLevel> {
    let config = caller.config.clone();
    let owner = caller.view.owner();
    blocking(move || sandbox::level_for(&config, &owner)).await
}

fn blank(caller: &Caller) -> Result<Snapshot> {
    let id = SessionId::from_random(u64::from_le_bytes(ids::random()?));
    Ok(Snapshot { owner: caller.view.owner(), ..Snapshot::starting(id, String::new(), clock::unix_ms()) })
}

fn check_fallback(model: Option<&ModelSelector>) -> Result<()> {
    if model.is_some_and(|model| !model.contains('/')) {
        return Err(Code::InvalidParams.error("the fallback model must be a full provider/id").field("fallbackModel"));
    }
    Ok(())
}

pub fn workspace(caller: &Caller, needs: &Requirements) -> Result<Folder> {
    let folder = caller.config.workspaces.get(&needs.workspace);
    folder.filter(|_| needs.are_met_by(&caller.services.host())).cloned().ok_or_else(|| needs.unmet())
}

/// Its first state, as far as that is the same on any host.
pub fn describe(caller: &Caller, task: &Start) -> Result<Snapshot> {
    caller.check_prompt(&task.prompt)?;
    check_fallback(task.fallback_model.as_ref())?;
    let mut session = blank(caller)?;
    session.title = Untrusted::new(&task.prompt).line(limits::TITLE).unless_blank();
    if let Place::Named(needs) = task.place()? {
        session.cwd = needs.workspace.to_string();
        session.repo = needs.workspace.to_string();
    }
    if task.queue == Some(true) {
        session.status = Status::Queued;
        session.activity = Some(Untrusted::new("Waiting for a slot"));
        session.launched_at = None;
    }
    Ok(session)
}

/// A base asks for a worktree too.
pub fn is_isolated(isolate: Option<bool>, base: Option<&Revision>) -> Result<bool> {
    match (isolate, base) {
        (Some(false), Some(_)) => {
            Err(Code::InvalidParams.error("a base is only for an isolated session").field("base"))
        }
        _ => Ok(isolate == Some(true) || base.is_some()),
    }
}

/// By folder and base. It spares a batch from asking git the same for each task.
pub type Origins = HashMap<(String, Option<Revision>), (Origin, LeftBehind)>;

pub async fn draft(caller: &Caller, session: Snapshot, task: Start, origins: &mut Origins) -> Result<Draft> {
    let cwd = match task.place()? {
        Place::Folder(folder) => folder,
        Place::Named(needs) => workspace(caller, &needs)?,
    };
    let mut draft = Draft::of(caller, session, &cwd).await?;
    draft.set_mode(caller, task.approval_mode);
    draft.set_budget(caller, task.budget, task.fallback_model)?;
    draft.plan.model = task.model;
    draft.plan.thinking = task.thinking;
    draft.plan.prompt = Some(task.prompt);
    draft.plan.is_queued = task.queue == Some(true);
    if is_isolated(task.isolate, task.base.as_ref())? {
        let config = &caller.config;
        let cwd = &draft.session.cwd;
        let (origin, left_behind) = match origins.entry((cwd.clone(), task.base.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let origin = Origin::of(config, cwd, task.base.as_ref()).await?;
                let left_behind = LeftBehind::by(config, &origin).await;
                place.insert((origin, left_behind))
            }
        };
        draft.isolate(caller, origin.clone(), left_behind).await?;
    }
    Ok(draft)
}

/// `omp.sessions.start`
pub async fn start(caller: &Caller, params: Start) -> Result<OneSession> {
    let work = async |caller, params| {
        let draft = draft(&caller, describe(&caller, &params)?, params, &mut HashMap::new()).await?;
        Ok(OneSession { session: draft.launch(&caller).await? })
    };
    once(caller, params.idempotency_key.clone(), params, work).await
}

/// `omp.sessions.startMany`
pub async fn start_many(caller: &Caller, batch: StartMany) -> Result<TaskResults> {
    let tasks = batch.into_tasks()?;
    Installed::find(&caller.config).await?;
    let mut drafts = Vec::new();
    let mut origins = HashMap::new();
    for (index, task) in tasks.into_iter().enumerate() {
        let drafted = async { draft(caller, describe(caller, &task)?, task, &mut origins).await };
        drafts.push(drafted.await.map_err(|error| error.in_task(index))?);
    }
    caller.services.admission.check(&drafts[0].session, drafts.len(), 0).await?;
    let soundness = caller.services.ledger.require_sound().await;
    // In a task of its own, so that a caller who leaves does not cut the batch in two.
    let admitting = tokio::spawn(admit_in_order(caller.clone(), drafts, soundness));
    let admitted = admitting.await.map_err(|_| Error::request_crashed())?;
    let started = join_all(admitted.into_iter().map(async |session| until_started(session?).await)).await;
    Ok(TaskResults {
        results: started.into_iter().enumerate().map(|(index, started)| TaskResult::new(index, started)).collect(),
    })
}
