//! The parameters of the operations on tasks. They are exported from [`params`](super::params).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::params::{Start, params};
use super::values::*;
use super::{Budget, Labels};

params! {
    /// The keys of a start, and those that only a task has.
    #[serde(deny_unknown_fields)]
    pub struct NewTask {
        /// A folder in a checkout on the host that is asked. Give this or `workspace`.
        pub cwd: Option<Folder>,
        pub workspace: Option<Slug>,
        pub on: Option<Slug>,
        pub labels: Option<Labels>,
        pub prompt: Prompt,
        pub model: Option<ModelSelector>,
        pub thinking: Option<Thinking>,
        #[serde(alias = "approval_mode")]
        pub approval_mode: Option<ApprovalMode>,
        /// Where it begins. A local branch is also the one that it lands on. Unless given, the project's `target`, or
        /// else the checkout's branch.
        pub base: Option<Revision>,
        /// For all its turns together. What is not set here comes from the project's settings, and then the host's.
        pub budget: Option<Budget>,
        pub fallback_model: Option<ModelSelector>,
        /// It works wherever the id does. No two of an owner's unfinished tasks share one.
        pub name: Option<Slug>,
        /// A shell command that must succeed on its work. The project's `check` unless given.
        pub check: Option<ShellCommand>,
        /// How often a failed check or a conflict goes back to the worker: at most 20, and 2 unless given.
        pub repairs: Option<u32>,
        /// Tasks that exist, or names in this batch. It begins with their work, and lands after them.
        pub after: Option<Vec<SessionRef>>,
    }

    #[serde(deny_unknown_fields)]
    pub struct AddTasks {
        /// 1 to as many as the queue holds.
        pub tasks: Vec<NewTask>,
        /// As for a start.
        pub idempotency_key: Option<Name>,
    }

    #[derive(Default)]
    pub struct Review {
        /// Includes those that have landed or were dropped.
        pub all: Option<bool>,
        /// Only those of the repository that holds this folder.
        pub cwd: Option<Folder>,
    }

    pub struct GetTask {
        pub id: SessionRef,
    }

    pub struct WatchTasks {
        /// 1 to 10,000. A session that is no task is left out of the answer.
        pub ids: Vec<SessionRef>,
        /// The last answer's `seen`. The call then waits until a state or a reason is no longer that.
        pub seen: Option<Name>,
    }

    pub struct SendToTask {
        pub id: SessionRef,
        pub message: Prompt,
        /// For a turn that is running; `steer` unless given.
        pub mode: Option<SendMode>,
        /// As for a start.
        pub idempotency_key: Option<Name>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Retry {
        /// Give this or `failed`.
        pub ids: Option<Vec<SessionRef>>,
        /// Every task that is `failed`.
        pub failed: Option<bool>,
        /// Runs only the check, on the work as it is now, for when you have mended that yourself. It makes no model call.
        pub only_check: Option<bool>,
        /// With `failed`: only those of the repository that holds this folder.
        pub cwd: Option<Folder>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Land {
        /// Give this or `ready`.
        pub ids: Option<Vec<SessionRef>>,
        /// Every task that is `ready`, unless it comes after one that is not.
        pub ready: Option<bool>,
        /// With `ready`: only those of the repository that holds this folder.
        pub cwd: Option<Folder>,
        /// The `work` of each task as it was reviewed. If one now has other work, none of that host's is queued.
        pub work: Option<Vec<String>>,
    }
}

impl NewTask {
    pub fn new(cwd: Folder, prompt: Prompt) -> Self {
        Self::from(Start::new(cwd, prompt))
    }

    /// The start of its session.
    pub fn to_start(&self) -> Start {
        let Self { cwd, workspace, on, labels, prompt, model, base, fallback_model, .. } = self.clone();
        Start {
            thinking: self.thinking,
            approval_mode: self.approval_mode,
            budget: self.budget,
            isolate: Some(true),
            queue: Some(true),
            idempotency_key: None,
            cwd,
            workspace,
            on,
            labels,
            prompt,
            model,
            base,
            fallback_model,
        }
    }
}

/// A task is always isolated and queued, whatever the start says.
impl From<Start> for NewTask {
    fn from(start: Start) -> Self {
        Self {
            cwd: start.cwd,
            workspace: start.workspace,
            on: start.on,
            labels: start.labels,
            prompt: start.prompt,
            model: start.model,
            thinking: start.thinking,
            approval_mode: start.approval_mode,
            base: start.base,
            budget: start.budget,
            fallback_model: start.fallback_model,
            name: None,
            check: None,
            repairs: None,
            after: None,
        }
    }
}
