//! New sessions. All that can be checked is checked before a slot is taken.

use std::sync::Arc;

use futures_util::future::join_all;
use lemon_omp_protocol::session::Opening;

use super::Caller;
use crate::admission::AdmissionMsg;
use crate::api::params::{Start, StartMany};
use crate::api::results::{OneSession, TaskError, TaskResult, TaskResults};
use crate::api::{Class, Code, Folder, Result, SessionId, Snapshot, limits};
use crate::invocation::{Live, Plan};
use crate::janitor::Origin;
use crate::text::Untrusted;
use crate::{clock, omp};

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
        let bits = getrandom::u64().map_err(|error| Code::RequestFailed.error(error))?;
        let session = Snapshot::starting(SessionId::from_random(bits), real_folder(cwd)?, clock::unix_ms());
        let opening = Opening { idle_timeout: config.idle_timeout, ..Opening::default() };
        let plan = Plan { omp: omp::locate(config)?, opening, stored: None, model: None, thinking: None, origin: None };
        Ok(Self { session, plan, source: None })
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
    let mut draft = Draft::new(caller, &task.cwd)?;
    draft.session.title = Untrusted::new(&task.prompt).line(limits::TITLE).unless_blank();
    draft.session.approval_mode = task.approval_mode;
    (draft.plan.model, draft.plan.thinking, draft.plan.opening.prompt) = (task.model, task.thinking, Some(task.prompt));
    if task.isolate.unwrap_or(isolate_by_default) {
        draft.isolate(caller).await?;
    }
    Ok(draft)
}

pub async fn start(caller: &Caller, params: Start) -> Result<OneSession> {
    Ok(OneSession { session: draft(caller, params, false).await?.launch(caller).await? })
}

pub async fn start_many(caller: &Caller, params: StartMany) -> Result<TaskResults> {
    let count = params.tasks.len();
    if !(1..=MAX_TASKS).contains(&count) {
        return Err(Class::InvalidParams
            .error(format!("a batch has 1 to {MAX_TASKS} tasks, and this one has {count}"))
            .field("tasks"));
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
