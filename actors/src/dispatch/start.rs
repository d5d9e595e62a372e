//! New sessions. All that can be checked is checked before a slot is taken.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;

use super::Caller;
use super::once::once;
use crate::admission::AdmissionMsg;
use crate::api::params::{Start, StartMany};
use crate::api::results::{OneSession, TaskResult, TaskResults};
use crate::api::{
    ApprovalMode, Budget, Class, Code, Folder, ModelSelector, Result, SessionId, Snapshot, Status, limits,
};
use crate::client::Attendant;
use crate::invocation::{Live, Plan};
use crate::janitor::Origin;
use crate::text::Untrusted;
use crate::{clock, ids, omp};

const MAX_TASKS: usize = 8;

/// A session that is ready to ask for a slot.
pub struct Draft {
    pub session: Snapshot,
    pub plan: Plan,
    /// omp's id of the stored session that it comes from.
    pub source: Option<Untrusted>,
    pub client: Option<Attendant>,
}

impl Draft {
    pub fn new(caller: &Caller, cwd: &Folder) -> Result<Self> {
        let config = &caller.tree.config;
        let id = SessionId::from_random(u64::from_le_bytes(ids::random()?));
        let mut session =
            Snapshot { owner: caller.view.owner(), ..Snapshot::starting(id, real_folder(cwd)?, clock::unix_ms()) };
        session.repo = repo_of(&session.cwd);
        omp::locate(config)?;
        Ok(Self {
            session,
            plan: Plan { has_floor: caller.floor() > Some(ApprovalMode::Yolo), ..Plan::default() },
            source: None,
            client: None,
        })
    }

    pub fn set_budget(
        &mut self,
        caller: &Caller,
        budget: Option<Budget>,
        fallback_model: Option<ModelSelector>,
    ) -> Result<()> {
        if fallback_model.as_ref().is_some_and(|model| !model.contains('/')) {
            return Err(Code::InvalidParams
                .error("the fallback model must be a full provider/id")
                .field("fallbackModel"));
        }
        (self.session.budget, self.plan.fallback_model) =
            (budget.unwrap_or_default().or(caller.tree.limits().budget), fallback_model);
        Ok(())
    }

    pub fn set_mode(&mut self, caller: &Caller, chosen: Option<ApprovalMode>) {
        let floor = caller.floor().filter(|floor| *floor > ApprovalMode::Yolo);
        (self.session.approval_mode, self.plan.is_mode_chosen) = (chosen.max(floor), chosen.is_some());
        if let Some((chosen, floor)) = chosen.zip(floor).filter(|(chosen, floor)| chosen < floor) {
            self.session.add_notice(
                &format!("The approval mode is {floor}, not {chosen}: that is the least allowed here").into(),
            );
        }
    }

    pub fn isolate(&mut self, origin: Origin) {
        let worktree = origin.worktree(&self.session.id);
        self.session.cwd.clone_from(&worktree.path);
        (self.session.worktree, self.plan.origin) = (Some(worktree), Some(origin));
    }

    pub async fn launch(self, caller: &Caller) -> Result<Arc<Snapshot>> {
        let (live, plan) =
            (Arc::new(Live::new(&caller.tree, self.session, self.source, self.client)), Arc::new(self.plan));
        caller.tree.admission.ask(|reply| AdmissionMsg::Admit(live.clone(), plan.clone(), reply)).await?;
        live.until_started().await?;
        Ok(live.snapshot())
    }
}

/// The checkout that holds a folder, or else the folder.
pub fn repo_of(folder: &str) -> String {
    let checkout = Path::new(folder).ancestors().find(|folder| folder.join(".git").exists());
    checkout.map_or(folder.to_owned(), |checkout| checkout.display().to_string())
}

/// With symlinks resolved, as omp records it.
pub fn real_folder(folder: &Folder) -> Result<String> {
    let problem = match std::fs::canonicalize(&**folder) {
        Ok(path) if !path.is_dir() => "it is not a folder".to_owned(),
        Ok(path) => match path.into_os_string().into_string() {
            Ok(path) => return Ok(path),
            Err(_) => "its real path is not UTF-8".to_owned(),
        },
        Err(error) => error.to_string(),
    };
    Err(Code::InvalidParams
        .error(format!("cannot work in {folder}: {problem}"))
        .field("cwd")
        .hint("name a folder that exists"))
}

/// `origins` spares a batch from asking git about the same folder for each task.
async fn draft(caller: &Caller, task: Start, origins: &mut HashMap<String, Origin>) -> Result<Draft> {
    caller.check_prompt(&task.prompt, "prompt")?;
    let mut draft = Draft::new(caller, &task.cwd)?;
    draft.set_mode(caller, task.approval_mode);
    draft.set_budget(caller, task.budget, task.fallback_model)?;
    let (session, plan) = (&mut draft.session, &mut draft.plan);
    session.title = Untrusted::new(&task.prompt).line(limits::TITLE).unless_blank();
    (plan.model, plan.thinking, plan.prompt, plan.is_queued) =
        (task.model, task.thinking, Some(task.prompt), task.queue == Some(true));
    if plan.is_queued {
        (session.status, session.activity, session.launched_at) =
            (Status::Queued, Some(Untrusted::new("Waiting for a slot")), None);
    }
    if task.isolate == Some(true) {
        let origin = match origins.entry(session.cwd.clone()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(Origin::of(&caller.tree.config, &session.cwd).await?).clone(),
        };
        draft.isolate(origin);
    }
    Ok(draft)
}

pub async fn start(caller: &Caller, params: Start) -> Result<OneSession> {
    let work = async |caller, params| {
        Ok(OneSession { session: draft(&caller, params, &mut HashMap::new()).await?.launch(&caller).await? })
    };
    once(caller, params.idempotency_key.clone(), params, work).await
}

pub async fn start_many(caller: &Caller, StartMany { tasks, queue, isolate }: StartMany) -> Result<TaskResults> {
    let count = tasks.len();
    if count == 0 || (count > MAX_TASKS && queue != Some(true)) {
        let refusal =
            Class::InvalidParams.error(format!("a batch has 1 to {MAX_TASKS} tasks, and this one has {count}"));
        return Err(refusal.field("tasks").hint("with --queue it may have more"));
    }
    omp::locate(&caller.tree.config)?;
    let (mut drafts, mut origins) = (Vec::new(), HashMap::new());
    for (index, task) in tasks.into_iter().enumerate() {
        if task.idempotency_key.is_some() || task.queue.is_some_and(|own| own != (queue == Some(true))) {
            return Err(Class::InvalidParams
                .error("idempotencyKey and queue are not for one task of a batch")
                .in_task(index));
        }
        let task = Start { isolate: task.isolate.or(isolate), queue, ..task };
        drafts.push(draft(caller, task, &mut origins).await.map_err(|error| error.in_task(index))?);
    }
    let like = Arc::new(drafts[0].session.clone());
    caller.tree.admission.ask(|reply| AdmissionMsg::HasRoom(count, like.clone(), reply)).await?;
    let started = join_all(drafts.into_iter().map(|draft| draft.launch(caller))).await;
    Ok(TaskResults {
        results: started.into_iter().enumerate().map(|(index, started)| TaskResult::new(index, started)).collect(),
    })
}
