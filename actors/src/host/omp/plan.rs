//! How to start a session, beyond what its first snapshot says.

use std::path::PathBuf;

use lemon_omp_protocol::session::History;
use serde::{Deserialize, Serialize};

use crate::api::{ModelSelector, Prompt, Thinking};
use crate::host::Config;
use crate::host::git::Origin;

/// A queued task's is stored.
#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    pub prompt: Option<Prompt>,
    pub history: History,
    /// The session file to resume or to fork.
    pub stored: Option<PathBuf>,
    pub model: Option<ModelSelector>,
    pub fallback_model: Option<ModelSelector>,
    pub thinking: Option<Thinking>,
    /// The caller or the record chose the approval mode; it is not merely the floor.
    pub is_mode_chosen: bool,
    pub is_queued: bool,
    /// Its caller's settings go with a restart, but these two must hold.
    pub is_without_extensions: bool,
    pub declines_approvals: bool,
    /// Set where a worktree is to be made.
    pub origin: Option<Origin>,
    /// Of a conversation that moves to a new worktree, which needs the files that they name.
    #[serde(skip)]
    pub earlier_prompts: String,
}

impl Plan {
    pub fn note_restrictions(&mut self, config: &Config) {
        self.is_without_extensions = !config.extensions;
        self.declines_approvals = config.approval_timeout.is_none();
    }

    pub fn restrict(&self, config: &mut Config) {
        if self.is_without_extensions {
            config.extensions = false;
        }
        if self.declines_approvals {
            config.approval_timeout = None;
        }
    }
}

/// It leaves out the prompts, which have no place in a log.
impl std::fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Plan").field("is_queued", &self.is_queued).finish_non_exhaustive()
    }
}
