//! What a merge records before it acts.

use serde::{Deserialize, Serialize};

use super::site::Site;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Intent {
    /// The worktree that the hooks run in.
    pub stage: Option<Site>,
    pub moving: Option<Moving>,
}

/// The target is about to move to `commit`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Moving {
    pub checkout: Option<String>,
    pub commit: String,
    pub work: Option<Frozen>,
}

/// The worker's `head` and its files' `tree`, as the one `commit` that stands for both.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frozen {
    pub head: String,
    pub tree: String,
    pub commit: String,
}
