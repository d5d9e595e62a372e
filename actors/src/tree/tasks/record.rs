//! What is stored of a task.

use lemon_omp_protocol::stored::{self, Format};
use lemon_omp_protocol::task::{Leftover, Progress, Stage, commit_message};
use serde::{Deserialize, Serialize};

use crate::api::{
    ApprovalMode, Code, MergeStyle, Millis, Owner, Result, SessionId, Slug, Snapshot, TurnOutcome, Usage,
};
use crate::host::check_command::CheckCommand;
use crate::host::git::Origin;
use crate::host::omp::Plan;
use crate::text::Untrusted;
use crate::tree::ledger::{Ledger, Record};

/// Of an answer, in characters.
const ANSWER: usize = 2000;

/// It is in memory for as long as the supervisor runs, so it holds nothing large.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRecord {
    /// Also its session's, and the name of its worktree.
    pub id: SessionId,
    pub name: Option<Slug>,
    pub title: Option<Untrusted>,
    pub owner: Owner,
    pub host: Option<Slug>,
    /// As it was added. Its worktree's record knows where it is now.
    pub origin: Origin,
    pub after: Vec<SessionId>,
    /// It takes the place of the project's after each turn. A landing runs both.
    pub own_check: Option<CheckCommand>,
    pub project: ProjectRules,
    /// The strictest floor of all who have given it work. No turn of it starts in a looser mode.
    pub floor: Option<ApprovalMode>,
    pub progress: Progress,
    /// Counts the turns that were due.
    pub turn: u64,
    /// Of its own session, as of its last turn.
    pub usage: Usage,
    /// Of the resumed sessions that have worked in its worktree.
    pub visitors_usage: Usage,
    pub answer: Option<Untrusted>,
    /// Its answers to the prompt and to a person's replies, and not those to a repair.
    pub account: Option<Untrusted>,
    /// Later tasks have greater ones.
    pub position: u64,
    pub added_at: Millis,
    pub updated_at: Millis,
    /// When it last got a new base, and when its work last changed.
    pub began_at: Millis,
    pub changed_at: Millis,
}

/// The part of its project's settings that is read again when a person acts on the task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProjectRules {
    pub setup: Option<String>,
    pub check: Option<CheckCommand>,
    pub merge: Option<MergeStyle>,
}

/// How its session began, which is how it begins again.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    #[serde(with = "stored")]
    pub session: Snapshot,
    /// With the whole prompt.
    #[serde(with = "stored")]
    pub plan: Plan,
}

impl Format for TaskRecord {}

impl Record for TaskRecord {
    const TABLE: &str = "tasks";
}

impl Format for Brief {}

impl Record for Brief {
    const TABLE: &str = "tasks";
}

impl TaskRecord {
    pub fn new(session: &Snapshot, origin: Origin, progress: Progress) -> Self {
        Self {
            id: session.id.clone(),
            name: None,
            title: session.title.clone(),
            owner: session.owner.clone(),
            host: session.host.clone(),
            origin,
            after: Vec::new(),
            own_check: None,
            project: ProjectRules::default(),
            floor: None,
            progress,
            turn: 1,
            usage: Usage::default(),
            visitors_usage: Usage::default(),
            answer: None,
            account: None,
            position: 0,
            added_at: session.started_at,
            updated_at: session.started_at,
            began_at: session.started_at,
            changed_at: session.started_at,
        }
    }

    pub fn stage(&self) -> &Stage {
        self.progress.stage()
    }

    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }

    pub fn check(&self) -> Option<&CheckCommand> {
        self.own_check.as_ref().or(self.project.check.as_ref())
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage(), Stage::Landed { .. } | Stage::Dropped) && !self.has_job()
    }

    pub fn has_job(&self) -> bool {
        match self.stage() {
            Stage::Starting(_) | Stage::Running | Stage::Checking { .. } | Stage::Landing { .. } => true,
            Stage::Landed { worktree, .. } => *worktree == Leftover::Unexamined,
            Stage::Waiting(_) | Stage::Ready | Stage::Conflict | Stage::Failed | Stage::Dropped => false,
        }
    }

    /// From a session that has ended in its worktree.
    pub fn take_in(&mut self, session: &Snapshot) {
        if session.id == self.id {
            self.usage = session.usage;
        } else {
            self.visitors_usage += session.usage;
        }
        let said = session.result.as_ref().or(session.last_text.as_ref());
        self.answer = said.map(|text| text.head(ANSWER)).or(self.answer.take());
        let is_account = session.last_turn == Some(TurnOutcome::Completed)
            && (self.account.is_none() || self.progress.repairs() == 0);
        if let Some(said) = said.filter(|_| is_account) {
            let all = format!("{}\n\n{}", self.account.as_deref().unwrap_or_default(), said.head(ANSWER));
            self.account = Some(Untrusted::new(all.trim_start()).tail(ANSWER));
        }
    }

    pub fn commit_message(&self, brief: &Brief) -> String {
        let fallback = format!("Work of {}", self.id);
        let prompt = brief.plan.prompt.as_deref().or(self.title.as_deref()).unwrap_or(&fallback);
        commit_message(&self.id, self.name.as_deref(), prompt, self.account.as_ref())
    }
}

impl Brief {
    pub async fn load(ledger: &Ledger, id: &SessionId) -> Result<Self> {
        let wanted = id.clone();
        let gone = || Code::SessionNotFound.error(format!("the details of task {id} have expired or were set aside"));
        ledger.run(move |store| store.brief(&wanted)).await?.ok_or_else(gone)
    }
}
