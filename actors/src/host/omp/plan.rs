//! How to start a session, beyond what its first snapshot says.

use std::path::PathBuf;

use lemon_omp_protocol::queue::Fault;
use lemon_omp_protocol::session::{Carryover, History};
use serde::{Deserialize, Serialize};

use crate::api::{ApprovalMode, ModelSelector, Network, Prompt, SandboxLevel, Snapshot, Thinking};
use crate::host::Config;
use crate::host::git::Origin;

/// A queued task's is stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub prompt: Option<Prompt>,
    pub history: History,
    /// The session file to resume or to fork.
    pub stored: Option<PathBuf>,
    pub model: Option<ModelSelector>,
    /// What a parked session had come to use. It goes before `model`.
    pub model_in_use: Option<ModelSelector>,
    pub fallback_model: Option<ModelSelector>,
    pub thinking: Option<Thinking>,
    /// The caller or the record chose the approval mode; it is not merely the floor.
    pub is_mode_chosen: bool,
    /// Nobody attends it, so it closes after its turn. A parked session keeps what it had.
    pub is_queued: bool,
    /// Its caller's settings go with a restart, but these four must hold.
    pub is_without_extensions: bool,
    pub declines_approvals: bool,
    #[serde(default)]
    pub least_sandbox: Option<SandboxLevel>,
    #[serde(default)]
    pub network: Network,
    /// The number of the task's turn that this is.
    pub task_turn: Option<u64>,
    /// Set where a worktree is to be made.
    pub origin: Option<Origin>,
    /// What a parked session goes on with.
    pub carryover: Carryover,
    /// Those of the callers whose work it has not finished.
    pub floors: Vec<BindingFloor>,
    /// What it was parked for, so that the next daemon keeps to the wait that the provider has asked for.
    pub fault: Option<Fault>,
    /// Of a conversation that moves to a new worktree, which needs the files that they name.
    #[serde(skip)]
    pub earlier_prompts: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BindingFloor {
    pub floor: ApprovalMode,
    pub caller: String,
    /// How many turns must end before that caller's work is done.
    pub turns: u8,
}

impl Plan {
    /// For a session that was parked before omp was ready. Its worktree is made by then.
    pub fn once_more(&self) -> Self {
        Self { origin: None, fault: None, ..self.clone() }
    }

    /// For a session that was parked later. Without a history file it starts as it did the last time.
    pub fn going_on(&self, session: &Snapshot, history_file: Option<PathBuf>, carryover: Carryover) -> Self {
        let model_in_use = session.model.as_ref().and_then(|model| model.parse().ok());
        // The snapshot now has the mode that was in effect, which a caller may have changed.
        let plan = Self { prompt: None, carryover, model_in_use, is_mode_chosen: true, ..self.once_more() };
        match (history_file, session.omp_session_id.clone()) {
            (Some(file), Some(id)) => {
                Self { history: History::Resumed(id), stored: Some(file), thinking: None, ..plan }
            }
            _ => plan,
        }
    }

    /// The same, with its prompt among the messages that it carries, so that more can be added.
    pub fn with_prompt_carried(&self) -> Self {
        let mut plan = self.clone();
        if let Some(prompt) = plan.prompt.take() {
            plan.carryover.keep_first(prompt);
        }
        plan
    }

    pub fn note_restrictions(&mut self, config: &Config) {
        self.is_without_extensions = !config.extensions;
        self.declines_approvals = config.approval_timeout.is_none();
        self.least_sandbox = config.sandbox.level;
        self.network = config.sandbox.network;
    }

    pub fn restrict(&self, config: &mut Config) {
        if self.is_without_extensions {
            config.extensions = false;
        }
        if self.declines_approvals {
            config.approval_timeout = None;
        }
        config.sandbox.network = config.sandbox.network.max(self.network);
        // No choice means the most that the host allows, which only a choice of `full` can be above.
        config.sandbox.level = match (self.least_sandbox, config.sandbox.level) {
            (Some(SandboxLevel::Full), _) | (_, Some(SandboxLevel::Full)) => Some(SandboxLevel::Full),
            (None, _) | (_, None) => None,
            (then, now) => then.max(now),
        };
    }
}

/// It leaves out the prompts, which have no place in a log.
impl std::fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Plan").field("is_queued", &self.is_queued).finish_non_exhaustive()
    }
}
