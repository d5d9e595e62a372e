//! New sessions. All that can be checked is checked before a slot is taken.

use std::sync::Arc;

use futures_util::future::join_all;
use lemon_omp_protocol::session::Opening;

use super::Caller;
use super::once::once;
use crate::admission::AdmissionMsg;
use crate::api::params::{Start, StartMany};
use crate::api::results::{OneSession, TaskError, TaskResult, TaskResults};
use crate::api::{ApprovalMode, Class, Code, Folder, Result, SessionId, Snapshot, limits};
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
}

impl Draft {
    pub fn new(caller: &Caller, cwd: &Folder) -> Result<Self> {
        let config = &caller.tree.config;
        let id = SessionId::from_random(u64::from_le_bytes(ids::random()?));
        let session =
            Snapshot { owner: caller.view.owner(), ..Snapshot::starting(id, real_folder(cwd)?, clock::unix_ms()) };
        let opening = Opening {
            idle_timeout: config.idle_timeout,
            approval_timeout: config.approval_timeout,
            has_floor: caller.floor() > Some(ApprovalMode::Yolo),
            seed: u128::from_le_bytes(ids::random()?),
            ..Opening::default()
        };
        let plan = Plan {
            omp: omp::locate(config)?,
            opening,
            stored: None,
            model: None,
            thinking: None,
            is_mode_chosen: false,
            origin: None,
        };
        Ok(Self { session, plan, source: None })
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

    pub async fn isolate(&mut self, caller: &Caller) -> Result<()> {
        let origin = Origin::of(&caller.tree.config, &self.session.cwd).await?;
        let worktree = origin.worktree(&self.session.id);
        self.session.cwd.clone_from(&worktree.path);
        (self.session.worktree, self.plan.origin) = (Some(worktree), Some(origin));
        Ok(())
    }

    pub async fn launch(self, caller: &Caller) -> Result<Arc<Snapshot>> {
        let (live, plan) = (Live::new(&caller.tree, self.session, 0, self.source), Arc::new(self.plan));
        caller.tree.admission.ask(|reply| AdmissionMsg::Admit(live.clone(), plan.clone(), reply)).await?;
        live.until_started().await?;
        Ok(live.snapshot())
    }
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

async fn draft(caller: &Caller, task: Start, isolate_by_default: bool) -> Result<Draft> {
    caller.check_prompt(&task.prompt, "prompt")?;
    let mut draft = Draft::new(caller, &task.cwd)?;
    draft.session.title = Untrusted::new(&task.prompt).line(limits::TITLE).unless_blank();
    draft.set_mode(caller, task.approval_mode);
    (draft.plan.model, draft.plan.thinking, draft.plan.opening.prompt) = (task.model, task.thinking, Some(task.prompt));
    if task.isolate.unwrap_or(isolate_by_default) {
        draft.isolate(caller).await?;
    }
    Ok(draft)
}

pub async fn start(caller: &Caller, params: Start) -> Result<OneSession> {
    let work =
        async |caller, params| Ok(OneSession { session: draft(&caller, params, false).await?.launch(&caller).await? });
    once(caller, params.idempotency_key.clone(), params, work).await
}

pub async fn start_many(caller: &Caller, params: StartMany) -> Result<TaskResults> {
    let count = params.tasks.len();
    if !(1..=MAX_TASKS).contains(&count) {
        return Err(Class::InvalidParams
            .error(format!("a batch has 1 to {MAX_TASKS} tasks, and this one has {count}"))
            .field("tasks"));
    }
    if let Some(index) = params.tasks.iter().position(|task| task.idempotency_key.is_some()) {
        return Err(Class::InvalidParams.error("a task of a batch cannot have an idempotency key").in_task(index));
    }
    omp::locate(&caller.tree.config)?;
    let drafts =
        join_all(params.tasks.into_iter().map(|task| draft(caller, task, params.isolate.unwrap_or(false)))).await;
    let drafts = drafts.into_iter().enumerate().map(|(index, draft)| draft.map_err(|error| error.in_task(index)));
    let drafts = drafts.collect::<Result<Vec<_>>>()?;
    caller.tree.admission.ask(|reply| AdmissionMsg::HasRoom(count, reply)).await?;
    let result = |(index, started): (usize, Result<_>)| match started {
        Ok(session) => TaskResult { index, session: Some(session), error: None },
        Err(error) => TaskResult {
            index,
            session: None,
            error: Some(TaskError { message: error.message, details: *error.details }),
        },
    };
    let started = join_all(drafts.into_iter().map(|draft| draft.launch(caller))).await;
    Ok(TaskResults { results: started.into_iter().enumerate().map(result).collect() })
}
