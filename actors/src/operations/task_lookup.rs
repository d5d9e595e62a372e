//! Finding tasks, by id and by name, and making a task of an isolated session that began without one.

use std::sync::Arc;

use lemon_omp_protocol::task::{Event, Progress, Stage};

use super::Caller;
use super::task_rules::DEFAULT_REPAIRS;
use crate::api::{Code, Entry, Error, Prompt, Remedy, Result, SessionId, SessionRef, Snapshot, Status};
use crate::host::git::Origin;
use crate::host::omp::Plan;
use crate::tree::tasks::{Brief, TaskRecord, end_of};

impl Caller {
    pub(super) fn visible_tasks(&self, is_wanted: impl Fn(&TaskRecord) -> bool) -> Vec<Arc<TaskRecord>> {
        self.services.backlog.filter(|record| self.view.sees(&record.owner) && is_wanted(record))
    }

    /// An unfinished task goes before those that are over, and the caller's own before another owner's.
    pub(super) fn task_named(&self, name: &SessionRef) -> Result<Option<SessionId>> {
        let named = self.visible_tasks(|record| record.name.as_deref() == Some(&**name));
        let unfinished: Vec<_> = named.iter().filter(|record| !record.is_over()).collect();
        let own = unfinished.iter().find(|record| record.owner == self.view.owner());
        match (own, &unfinished[..]) {
            (Some(record), _) | (None, [record]) => Ok(Some(record.id.clone())),
            (None, [one, other, ..]) => Err(Error::ambiguous("id", name, [&one.id, &other.id]).hint("give the id")),
            (None, []) => Ok(named.last().map(|record| record.id.clone())),
        }
    }

    /// What stands for the sessions of tasks that have not been queued yet.
    pub(super) fn unqueued_sessions(&self, prefix: &str) -> Vec<Arc<Snapshot>> {
        let records = self.visible_tasks(|record| !record.progress.has_run() && record.id.starts_with(prefix));
        records.iter().map(|record| Arc::new(self.stand_in(record))).collect()
    }

    fn stand_in(&self, record: &TaskRecord) -> Snapshot {
        let task = self.services.backlog.describe(record);
        let status = match record.stage() {
            Stage::Dropped => Status::Closed,
            Stage::Failed => Status::Failed,
            _ => Status::Queued,
        };
        Snapshot {
            status,
            activity: Some(format!("Waiting {}", task.reason.as_deref().unwrap_or("for a slot")).into())
                .filter(|_| status == Status::Queued),
            error: task.reason.filter(|_| status == Status::Failed),
            title: task.title,
            owner: task.owner,
            host: task.host,
            launched_at: None,
            ended_at: status.has_ended().then_some(record.updated_at),
            ..Snapshot::starting(task.id, task.repo, record.added_at)
        }
    }

    /// A stand-in, with the settings that its task was added with, unless those have expired.
    pub(super) async fn as_added(&self, stand_in: &Arc<Snapshot>) -> Arc<Snapshot> {
        let Ok(brief) = Brief::load(&self.services.ledger, &stand_in.id).await else { return stand_in.clone() };
        let Snapshot { budget, approval_mode, sandbox, fallback_model, .. } = brief.session;
        Arc::new(Snapshot { budget, approval_mode, sandbox, fallback_model, ..Snapshot::clone(stand_in) })
    }

    /// The task whose own session this is.
    pub(super) fn task_of(&self, session: &SessionId) -> Option<Arc<TaskRecord>> {
        self.services.backlog.get(session).filter(|record| self.view.sees(&record.owner))
    }

    /// The task whose worktree this session has worked in.
    pub(super) fn task_around(&self, session: &Snapshot) -> Option<Arc<TaskRecord>> {
        self.task_of(&first_session(session)?)
    }

    /// An isolated session that has ended becomes a task here.
    pub(super) async fn task(&self, reference: &SessionRef) -> Result<Arc<TaskRecord>> {
        let session = self.find(reference).await?.snapshot();
        if let Some(record) = self.task_of(&session.id).or_else(|| self.task_around(&session)) {
            return Ok(record);
        }
        let Some(id) = first_session(&session) else {
            let message = format!(
                "session {} was not isolated, so it is no task: its changes are in {}",
                session.id, session.cwd
            );
            return Err(Code::NoWorktree.error(message).remedy(Remedy::Isolate));
        };
        self.adopt(&id).await?;
        self.task_of(&id).ok_or_else(|| Error::no_session(reference))
    }

    /// Every kept worktree is work that waits for a person, however its session was started.
    pub(super) async fn adopt_kept_worktrees(&self) -> Result<()> {
        for worktree in self.services.ledger.run(|store| store.worktrees_of_no_task()).await? {
            if self.view.sees(&worktree.owner)
                && let Err(error) = self.adopt(&worktree.id).await
            {
                tracing::debug!(worktree = %worktree.id, code = error.code().map(Code::as_str), "it is no task yet");
            }
        }
        Ok(())
    }

    /// Its work is measured, and runs no check before a person acts on it.
    async fn adopt(&self, id: &SessionId) -> Result<()> {
        let services = &self.services;
        let is_in_it = |session: &Snapshot| first_session(session).as_ref() == Some(id);
        if let Some(open) = services.board.snapshots().find(|session| is_in_it(session) && !session.status.has_ended())
        {
            let error = Code::TaskNotReady.error(format!("the worktree of {id} has a session that is {}", open.status));
            return Err(error.hint("close that session first"));
        }
        let name = id.clone();
        let sessions = services.ledger.run(move |store| store.sessions_in_worktree(&name)).await?;
        let first = sessions.iter().find(|session| session.id == *id && self.view.sees(&session.owner));
        let (Some(first), Some(last)) = (first, sessions.last()) else { return Err(Error::no_session(id)) };

        let mut progress = Progress::after_turn(DEFAULT_REPAIRS, end_of(last));
        let origin = match (self.worktree_record(id).await?, &first.worktree) {
            (Some(worktree), _) => {
                let worktree = services.janitor.locate(&self.config, worktree, None).await?;
                let kept = services.janitor.inspect(&self.config, &worktree).await?;
                if kept.is_some_and(|kept| kept.merged == Some(true)) {
                    progress = progress.after(Event::Merged(None), id)?;
                }
                worktree.origin
            }
            (None, Some(removed)) => Origin::again(&self.config, removed).await?,
            (None, None) => return Err(Error::no_session(id)),
        };
        let mut record = TaskRecord::new(first, origin, progress);
        for session in &sessions {
            record.take_in(session);
        }
        let plan = self.plan_to_reopen(first, self.first_prompt(id).await?);
        let config = if first.owner == self.view.owner() { self.config.clone() } else { services.settings.host() };
        services.backlog.add(&config, vec![(record, Brief { session: first.clone(), plan })]).await?;
        tokio::select! {
            () = services.backlog.until_at_rest(id) => Ok(()),
            () = services.lifecycle.until_draining() => Err(Error::shutting_down()),
        }
    }

    /// How a session that has ended would start again, as far as its last state tells.
    pub(super) fn plan_to_reopen(&self, session: &Snapshot, prompt: Option<Prompt>) -> Plan {
        let mut plan = Plan {
            prompt,
            model: session.model.as_ref().and_then(|model| model.parse().ok()),
            thinking: session.thinking.as_ref().and_then(|level| level.parse().ok()),
            fallback_model: session.fallback_model.clone(),
            is_mode_chosen: session.approval_mode.is_some(),
            is_queued: true,
            ..Plan::default()
        };
        plan.note_restrictions(&self.config);
        plan
    }

    async fn first_prompt(&self, id: &SessionId) -> Result<Option<Prompt>> {
        const FIRST_ENTRIES: u64 = 32;
        let id = id.clone();
        let (entries, _) = self.services.ledger.run(move |store| store.log_page(&id, 0, FIRST_ENTRIES)).await?;
        Ok(entries.into_iter().find_map(|logged| match logged.entry {
            Entry::Message { text, .. } => text.parse().ok(),
            _ => None,
        }))
    }
}

/// The session that made the worktree which this one works in.
fn first_session(session: &Snapshot) -> Option<SessionId> {
    session.worktree.as_ref()?.name().parse().ok()
}
