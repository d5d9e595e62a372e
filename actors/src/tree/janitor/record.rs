//! What the ledger knows of a worktree. It is written before the worktree is made, and a resume never renews it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Origin;
use super::fingerprint::{Fingerprint, SetupFiles};
use super::git::Git;
use super::repository::branch_of;
use super::site::Site;
use crate::api::{Code, Millis, Owner, Result, SessionId, Snapshot, Worktree};
use crate::host::Config;
use crate::text::Untrusted;
use crate::tree::janitor::Janitor;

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

    pub async fn load(tree: &Janitor, name: &str) -> Result<Option<Self>> {
        let name = name.to_owned();
        tree.ledger.run(move |store| store.worktree(&name)).await
    }

    /// For a job, which may have waited behind another that changed or removed it.
    pub(super) async fn reloaded(&self, tree: &Janitor) -> Result<Self> {
        let removed = || Code::NoWorktree.error(format!("the worktree of session {} has been removed", self.id));
        Self::load(tree, &self.id).await?.ok_or_else(removed)
    }

    /// A session that works in it, in words that tell its owner nothing of another's.
    pub(super) fn name_user(&self, user: &Snapshot) -> String {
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

    pub(super) fn site(&self) -> Site {
        Site { repository: self.origin.repository.clone(), name: self.id.to_string(), path: self.path.clone() }
    }

    pub(super) fn branch(&self) -> String {
        branch_of(&self.id)
    }

    pub(super) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }

    pub(super) fn admin_dir(&self) -> PathBuf {
        self.origin.repository.admin_dir(&self.id)
    }

    /// False only where it is certain.
    pub(super) fn has_folder(&self) -> bool {
        Path::new(&self.path).try_exists().unwrap_or(true)
    }

    pub(super) fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        self.site().git(config)
    }

    pub(super) fn shared_git<'a>(&self, config: &'a Config) -> Git<'a> {
        self.origin.repository.git(config)
    }

    pub(super) async fn setup_files(&self, tree: &Janitor) -> Result<SetupFiles> {
        if !self.was_set_up {
            return Ok(SetupFiles::default());
        }
        let id = self.id.clone();
        tree.ledger.run(move |store| store.setup_files(&id)).await
    }

    pub(super) async fn save(&self, tree: &Janitor, setup: Option<SetupFiles>) -> Result<()> {
        let record = self.clone();
        tree.ledger.run(move |store| store.save_worktree(&record, setup.as_ref())).await
    }

    pub(super) async fn forget(&self, tree: &Janitor) -> Result<()> {
        let id = self.id.clone();
        tree.ledger.run(move |store| store.forget_worktree(&id)).await
    }
}
