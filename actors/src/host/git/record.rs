//! What the ledger knows of a worktree. It is written before the worktree is made, and a resume never renews it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Origin;
use super::command::Git;
use super::fingerprint::Fingerprint;
use super::repository::branch_of;
use super::site::Site;
use crate::api::{Millis, Owner, SessionId, Snapshot, Worktree};
use crate::host::Config;
use crate::text::Untrusted;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreeRecord {
    pub id: SessionId,
    pub owner: Owner,
    pub title: Option<Untrusted>,
    pub origin: Origin,
    pub path: String,
    pub created_at: Millis,
    /// Of the files as the worker first saw them; `None` until they are all there.
    pub fingerprint: Option<Fingerprint>,
    /// Likewise of what was put in git's folder for it, by name: the submodules, and the filters' keys.
    #[serde(default)]
    pub git_files: BTreeMap<String, Fingerprint>,
    /// The files that were copied in after the fingerprint was taken.
    #[serde(default)]
    pub brought: Vec<String>,
    /// The inode of git's folder for it, by which a moved repository is told from a copy.
    pub inode: Option<u64>,
    /// It has files that are not the worker's, and that git would call changes.
    pub was_set_up: bool,
    /// Why the last check kept it.
    pub reason: Option<Untrusted>,
    /// Its size then.
    pub kept_bytes: Option<u64>,
}

impl WorktreeRecord {
    pub fn new(session: &Snapshot, origin: Origin, path: String) -> Self {
        Self {
            id: session.id.clone(),
            owner: session.owner.clone(),
            title: session.title.clone(),
            origin,
            path,
            created_at: session.started_at,
            fingerprint: None,
            git_files: BTreeMap::new(),
            brought: Vec::new(),
            inode: None,
            was_set_up: false,
            reason: None,
            kept_bytes: None,
        }
    }

    /// A session that works in it, in words that tell its owner nothing of another's.
    pub fn name_user(&self, user: &Snapshot) -> String {
        if self.owner == user.owner || self.owner == Owner::Operator {
            format!("session {}", user.id)
        } else {
            "another session".to_owned()
        }
    }

    pub fn worktree(&self) -> Worktree {
        self.origin.worktree(&self.id, self.path.clone())
    }

    /// Whether a session can work in it.
    pub fn is_usable(&self) -> bool {
        self.fingerprint.is_some() && self.has_folder() && self.admin_dir().exists()
    }

    pub fn site(&self) -> Site {
        Site { repository: self.origin.repository.clone(), name: self.id.to_string(), path: self.path.clone() }
    }

    pub fn branch(&self) -> String {
        branch_of(&self.id)
    }

    pub fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }

    pub fn admin_dir(&self) -> PathBuf {
        self.origin.repository.admin_dir(&self.id)
    }

    /// False only where it is certain.
    pub fn has_folder(&self) -> bool {
        Path::new(&self.path).try_exists().unwrap_or(true)
    }

    pub fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        self.site().git(config)
    }

    pub fn shared_git<'a>(&self, config: &'a Config) -> Git<'a> {
        self.origin.repository.git(config)
    }
}
