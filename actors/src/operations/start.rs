//! New sessions. All that can be checked is checked before a slot is taken.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;

use super::Caller;
use super::once::once;
use crate::admission::AdmissionMsg;
use crate::api::params::{Place, Start, StartMany};
use crate::api::results::{OneSession, TaskResult, TaskResults};
use crate::api::{
    ApprovalMode, Budget, Code, Folder, ModelSelector, Requirements, Result, Revision, SessionId, Snapshot, Status,
    limits,
};
use crate::client::Attendant;
use crate::invocation::{Live, Plan};
use crate::janitor::{LeftBehind, Origin, attachments};
use crate::text::Untrusted;
use crate::{clock, ids, omp};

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
        Self::of(caller, blank(caller)?, cwd)
    }

    fn of(caller: &Caller, mut session: Snapshot, cwd: &Folder) -> Result<Self> {
        let config = &caller.tree.config;
        (session.cwd, session.host) = (real_folder(cwd)?, config.host_name.clone());
        session.repo = repo_of(&session.cwd);
        omp::locate(config)?;
        Ok(Self { session, plan: Plan::default(), source: None, client: None })
    }

    pub fn set_budget(
        &mut self,
        caller: &Caller,
        budget: Option<Budget>,
        fallback_model: Option<ModelSelector>,
    ) -> Result<()> {
        check_fallback(fallback_model.as_ref())?;
        self.session.budget = budget.unwrap_or_default().or(caller.budget).or(caller.tree.default_budget());
        self.session.fallback_model.clone_from(&fallback_model);
        self.plan.fallback_model = fallback_model;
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

    /// Gives it a new worktree. Its prompt must be set by now.
    pub async fn isolate(&mut self, caller: &Caller, origin: Origin, left_behind: &LeftBehind) -> Result<()> {
        let path = origin.place(&caller.tree.config, &self.session.id).await?;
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
        let left_behind = origin.left_behind(&caller.tree.config).await;
        self.isolate(caller, origin, &left_behind).await
    }

    pub async fn anchor_prompt(&mut self, origin: &Origin) {
        if let Some(prompt) = self.plan.prompt.take() {
            self.plan.prompt = Some(attachments::anchored(origin, prompt).await);
        }
    }

    pub async fn launch(mut self, caller: &Caller) -> Result<Arc<Snapshot>> {
        self.plan.note_restrictions(&caller.tree.config);
        crate::ledger::require_sound(&caller.tree).await?;
        let (live, plan) =
            (Arc::new(Live::new(&caller.tree, self.session, self.source, self.client)), Arc::new(self.plan));
        let _first_turn = caller.hold(live.clone())?;
        caller.tree.admission.ask(|reply| AdmissionMsg::Admit(live.clone(), plan.clone(), reply)).await?;
        live.until_started().await?;
        Ok(live.snapshot())
    }
}

fn blank(caller: &Caller) -> Result<Snapshot> {
    let id = SessionId::from_random(u64::from_le_bytes(ids::random()?));
    Ok(Snapshot { owner: caller.view.owner(), ..Snapshot::starting(id, String::new(), clock::unix_ms()) })
}

fn check_fallback(model: Option<&ModelSelector>) -> Result<()> {
    let refusal = || Code::InvalidParams.error("the fallback model must be a full provider/id").field("fallbackModel");
    model.filter(|model| !model.contains('/')).map_or(Ok(()), |_| Err(refusal()))
}

pub fn workspace(caller: &Caller, needs: &Requirements) -> Result<Folder> {
    let folder = caller.tree.config.workspaces.get(&needs.workspace);
    folder.filter(|_| needs.are_met_by(&caller.tree.host())).cloned().ok_or_else(|| needs.unmet())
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

/// Its first state, as far as that is the same on any host.
pub fn describe(caller: &Caller, task: &Start) -> Result<Snapshot> {
    caller.check_prompt(&task.prompt).and(check_fallback(task.fallback_model.as_ref()))?;
    let mut session = blank(caller)?;
    session.title = Untrusted::new(&task.prompt).line(limits::TITLE).unless_blank();
    if let Place::Named(needs) = task.place()? {
        (session.cwd, session.repo) = (needs.workspace.to_string(), needs.workspace.to_string());
    }
    if task.queue == Some(true) {
        (session.status, session.activity, session.launched_at) =
            (Status::Queued, Some(Untrusted::new("Waiting for a slot")), None);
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
type Origins = HashMap<(String, Option<Revision>), (Origin, LeftBehind)>;

pub async fn draft(caller: &Caller, session: Snapshot, task: Start, origins: &mut Origins) -> Result<Draft> {
    let cwd = match task.place()? {
        Place::Folder(folder) => folder,
        Place::Named(needs) => workspace(caller, &needs)?,
    };
    let mut draft = Draft::of(caller, session, &cwd)?;
    draft.set_mode(caller, task.approval_mode);
    draft.set_budget(caller, task.budget, task.fallback_model)?;
    draft.plan.model = task.model;
    draft.plan.thinking = task.thinking;
    draft.plan.prompt = Some(task.prompt);
    draft.plan.is_queued = task.queue == Some(true);
    if is_isolated(task.isolate, task.base.as_ref())? {
        let (config, cwd) = (&caller.tree.config, &draft.session.cwd);
        let (origin, left_behind) = match origins.entry((cwd.clone(), task.base.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let origin = Origin::of(config, cwd, task.base.as_ref()).await?;
                let left_behind = origin.left_behind(config).await;
                place.insert((origin, left_behind))
            }
        };
        draft.isolate(caller, origin.clone(), left_behind).await?;
    }
    Ok(draft)
}

pub async fn start(caller: &Caller, params: Start) -> Result<OneSession> {
    let work = async |caller, params| {
        let draft = draft(&caller, describe(&caller, &params)?, params, &mut HashMap::new()).await?;
        Ok(OneSession { session: draft.launch(&caller).await? })
    };
    once(caller, params.idempotency_key.clone(), params, work).await
}

pub async fn start_many(caller: &Caller, batch: StartMany) -> Result<TaskResults> {
    let tasks = batch.into_tasks()?;
    omp::locate(&caller.tree.config)?;
    let (count, mut drafts, mut origins) = (tasks.len(), Vec::new(), HashMap::new());
    for (index, task) in tasks.into_iter().enumerate() {
        let drafted = async { draft(caller, describe(caller, &task)?, task, &mut origins).await };
        drafts.push(drafted.await.map_err(|error| error.in_task(index))?);
    }
    let like = Arc::new(drafts[0].session.clone());
    caller.tree.admission.ask(|reply| AdmissionMsg::HasRoom(count, 0, like.clone(), reply)).await?;
    let started = join_all(drafts.into_iter().map(|draft| draft.launch(caller))).await;
    Ok(TaskResults {
        results: started.into_iter().enumerate().map(|(index, started)| TaskResult::new(index, started)).collect(),
    })
}
