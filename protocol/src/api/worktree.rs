//! The Git worktree of an isolated worker, as callers see it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Millis, SessionId, WorktreeName};
use crate::text::Untrusted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    pub path: String,
    pub branch: String,
    /// The first 12 digits of the commit that it began at.
    pub base: Option<String>,
    /// The checkout that it came from.
    pub repo: String,
    /// The branch that it merges into; null for a detached HEAD, or where that is not on record.
    pub into: Option<String>,
    /// Its base was given as a commit, a tag or a remote branch, so a retry begins there too.
    #[serde(default)]
    pub pinned: bool,
    /// Null until the session has ended.
    pub kept: Option<bool>,
    /// Changed and untracked paths, when the session ended.
    pub dirty: Option<u64>,
    /// Commits beyond the base, when the session ended.
    pub commits: Option<u64>,
    /// Why it was kept.
    pub reason: Option<Untrusted>,
}

impl Worktree {
    pub fn in_use(WorktreeName { path, branch }: WorktreeName, base: Option<String>, repo: String) -> Self {
        Self {
            path,
            branch,
            base,
            repo,
            into: None,
            pinned: false,
            kept: None,
            dirty: None,
            commits: None,
            reason: None,
        }
    }

    /// The id of the session that made it.
    pub fn name(&self) -> &str {
        self.branch.rsplit('/').next().unwrap_or_default()
    }

    pub fn summary(&self) -> String {
        match (self.kept, &self.reason) {
            (Some(true), Some(reason)) => format!("{}, kept: {reason}", self.branch),
            (Some(false), _) => format!("{}, removed", self.branch),
            _ => self.branch.clone(),
        }
    }
}

/// A worktree that outlived its session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeptWorktree {
    /// The session that made it.
    pub id: SessionId,
    pub title: Option<Untrusted>,
    pub path: String,
    pub branch: String,
    pub repo: String,
    pub created_at: Millis,
    pub bytes: u64,
    pub reason: Option<Untrusted>,
    /// Its target holds all of its work. Null where git cannot tell.
    pub merged: Option<bool>,
    /// It was kept only for files that git ignores, so a prune takes it too.
    #[serde(default)]
    pub only_ignored: bool,
}

/// What removing a worktree and its branch destroys. Lists hold at most 200 lines, and then one that counts the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    pub path: String,
    pub branch: String,
    /// Commits that no other branch or tag holds, those known only to a reflog included.
    pub commits: Vec<Untrusted>,
    /// Changed and new files.
    pub uncommitted: Vec<Untrusted>,
    /// Files and folders that git ignores.
    pub ignored: Vec<Untrusted>,
    /// Anything else, such as a half-done merge or a part that could not be read.
    pub warnings: Vec<Untrusted>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    /// Lines; null for a binary file.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

/// Signs the commits that we make of work that a worker left uncommitted.
pub const OUR_EMAIL: &str = "lemon-omp@localhost";
