//! What the ledger knows of a worktree. It is written before the worktree is made, and a resume never renews it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Origin;
use super::fingerprint::{Fingerprint, SetupFiles};
use super::git::Git;
use crate::api::{Millis, Owner, Result, SessionId, Snapshot};
use crate::text::Untrusted;
use crate::tree::Tree;
use crate::{Config, ledger};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreeRecord {
    pub id: SessionId,
    pub owner: Owner,
    pub title: Option<Untrusted>,
    pub origin: Origin,
    pub created_at: Millis,
    /// Of the files as the worker first saw them; `None` until they are all there.
    pub fingerprint: Option<Fingerprint>,
    /// The set-up command left files that git would call changes.
    pub was_set_up: bool,
    /// Why the last check kept it.
    pub reason: Option<Untrusted>,
    /// Its size then.
    pub kept_bytes: Option<u64>,
}

impl WorktreeRecord {
    pub fn new(session: &Snapshot, origin: Origin) -> Self {
        let (id, owner, title, created_at) =
            (session.id.clone(), session.owner.clone(), session.title.clone(), session.started_at);
        Self {
            id,
            owner,
            title,
            origin,
            created_at,
            fingerprint: None,
            was_set_up: false,
            reason: None,
            kept_bytes: None,
        }
    }

    /// A session that works in it, in words that tell its owner nothing of another's.
    pub(super) fn name_user(&self, user: &Snapshot) -> String {
        if self.owner == user.owner || self.owner == Owner::Operator {
            format!("session {}", user.id)
        } else {
            "another session".to_owned()
        }
    }

    pub fn path(&self) -> String {
        self.origin.repository.names(&self.id).path
    }

    pub(super) fn branch(&self) -> String {
        self.origin.repository.names(&self.id).branch
    }

    pub(super) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }

    pub(super) fn admin_dir(&self) -> PathBuf {
        self.origin.repository.admin_dir(&self.id)
    }

    /// False only where it is certain.
    pub(super) fn has_folder(&self) -> bool {
        Path::new(&self.path()).try_exists().unwrap_or(true)
    }

    /// Git in the worktree. Both folders are named, or git would find the main repository if `.git` were deleted.
    pub(super) fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        Git::at(config, self.path()).with("GIT_DIR", self.admin_dir()).with("GIT_WORK_TREE", self.path())
    }

    /// Git for refs and objects, which works when the worktree and the checkout are both gone.
    pub(super) fn shared_git<'a>(&self, config: &'a Config) -> Git<'a> {
        Git::at(config, &self.origin.repository.common_dir).with("GIT_DIR", &self.origin.repository.common_dir)
    }

    pub(super) async fn save(&self, tree: &Tree, setup: Option<SetupFiles>) -> Result<()> {
        let record = self.clone();
        ledger::run(tree, move |store| store.save_worktree(&record, setup.as_ref())).await
    }

    pub(super) async fn forget(&self, tree: &Tree) -> Result<()> {
        let id = self.id.clone();
        ledger::run(tree, move |store| store.forget_worktree(&id)).await
    }
}
