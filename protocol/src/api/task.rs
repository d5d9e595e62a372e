//! A task as callers see it: a prompt, from the queue to its target branch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Millis, Owner, SessionId, Slug, Usage, counted};
use crate::text::Untrusted;

words! {
    /// `waiting` is for the tasks that it comes after, `queued` for a slot, `paused` for its provider or a restart,
    /// and `asking` for a person.
    TaskState {
        Waiting = "waiting",
        Queued = "queued",
        Working = "working",
        Paused = "paused",
        Asking = "asking",
        Checking = "checking",
        Ready = "ready",
        Landing = "landing",
        Landed = "landed",
        Conflict = "conflict",
        Failed = "failed",
        Dropped = "dropped",
    }

    /// What its check says of its present work. With no check, or before that has run, it is `unchecked`.
    CheckVerdict {
        Passed = "passed",
        Failed = "failed",
        Unchecked = "unchecked",
    }
}

impl TaskState {
    /// Nothing more is expected of it, and a review leaves it out.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Landed | Self::Dropped)
    }

    pub fn can_drop(self) -> bool {
        !self.is_over() && self != Self::Landing
    }

    /// Publishing takes the same state.
    pub fn can_land(self) -> bool {
        self == Self::Ready
    }

    /// It has ended a turn and waits for a person, so its work can be checked again.
    pub fn can_recheck(self) -> bool {
        matches!(self, Self::Ready | Self::Conflict | Self::Failed)
    }

    /// Its worktree, if it has one, can also be discarded.
    pub fn can_retry(self) -> bool {
        self.can_recheck() || self == Self::Dropped
    }
}

/// Every key is always present, and what is unknown is null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// Also the id of its session.
    pub id: SessionId,
    pub name: Option<Slug>,
    pub title: Option<Untrusted>,
    pub state: TaskState,
    /// Why it is in that state, on one line.
    pub reason: Option<Untrusted>,
    /// It gets no further until a person acts. One that is `ready` counts too.
    pub needs_person: bool,
    pub check: CheckVerdict,
    /// The command that gave that verdict, or that will.
    pub check_command: Option<Untrusted>,
    /// Files that it changed and that the reviewer should read first: those in `.lemon`, and those that its check names.
    pub marked: Vec<Untrusted>,
    /// As of its last turn.
    pub diff: Option<DiffSize>,
    /// Names the files that its last turn left, for a landing to insist on.
    pub work: Option<String>,
    /// Whether it merges into its target as that is now. Only a review works this out.
    pub merges: Option<bool>,
    /// The rounds of repair that it has had since a person last spoke to it, and the most that it may have.
    pub repairs: u32,
    pub max_repairs: u32,
    /// Of all its turns.
    pub usage: Usage,
    /// The start of its last answer.
    pub answer: Option<Untrusted>,
    pub after: Vec<SessionId>,
    /// The checkout that it came from.
    pub repo: String,
    /// The branch that it lands on; null for a detached HEAD.
    pub into: Option<String>,
    /// The commit that it landed as.
    pub commit: Option<String>,
    /// It has landed, and its worktree stays because it holds something else, such as caches.
    pub worktree_kept: bool,
    pub owner: Owner,
    pub host: Option<Slug>,
    pub added_at: Millis,
    pub updated_at: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffSize {
    pub files: u64,
    /// Lines.
    pub added: u64,
    pub removed: u64,
}

impl Task {
    /// Its name, or else its id.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }

    /// A review goes by this, the lowest first: what needs a person, then what goes on by itself, then what is over.
    pub fn rank(&self) -> (u8, Millis) {
        let urgency = match self.state {
            TaskState::Asking => 0,
            TaskState::Conflict => 1,
            TaskState::Failed => 2,
            TaskState::Waiting if self.needs_person => 3,
            TaskState::Ready if !self.marked.is_empty() => 4,
            TaskState::Ready => 5,
            TaskState::Landing => 6,
            TaskState::Checking | TaskState::Working => 7,
            TaskState::Paused => 8,
            TaskState::Queued | TaskState::Waiting => 9,
            TaskState::Landed => 10,
            TaskState::Dropped => 11,
        };
        (urgency, self.added_at)
    }

    /// One line of plain text.
    pub fn summary(&self) -> String {
        let mut parts = vec![match &self.reason {
            Some(reason) => format!("{} ({reason})", self.state),
            None => self.state.to_string(),
        }];
        parts.push(match self.check {
            CheckVerdict::Unchecked => self.check.to_string(),
            verdict => format!("check {verdict}"),
        });
        parts.extend(self.diff.map(|diff| diff.to_string()));
        if !self.marked.is_empty() {
            let files: Vec<&str> = self.marked.iter().map(|file| &**file).collect();
            parts.push(format!("marked for changing {}", files.join(", ")));
        }
        format!("Task {}: {}", self.label(), parts.join(", "))
    }
}

impl std::fmt::Display for DiffSize {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} +{} -{}", counted(self.files, "file"), self.added, self.removed)
    }
}
