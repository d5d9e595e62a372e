//! What the ledger knows of a worktree. It is written before the worktree is made, and a resume never renews it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::fingerprint::{Fingerprint, Manifest};
use super::origin::short_name;
use super::private::PrivateGit;
use super::repository::branch_of;
use super::{Frozen, Origin, Site, Workspace, admin, drivers, refusal};
use crate::api::{Millis, Owner, Result, SessionId, Snapshot, Worktree};
use crate::host::{Config, blocking, checkout};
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
    /// Written before the merge queue moves the target, so it counts only if the target holds its commit.
    #[serde(default)]
    pub landed: Option<Landed>,
}

/// The `commit` that brings the `work` to the target. After a squash nothing else ties the two together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landed {
    pub commit: String,
    pub work: Frozen,
}

/// Which of a worktree's two folders are on the disk.
#[derive(Clone, Copy)]
pub struct Presence {
    /// False only where it is certain.
    pub has_folder: bool,
    /// Git's own folder for it.
    pub has_admin_dir: bool,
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
            landed: None,
        }
    }

    /// Whether the session's folder is in it.
    pub fn holds(&self, session: &Snapshot) -> bool {
        Path::new(&session.cwd).starts_with(&self.path)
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

    pub fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        self.site().git(config)
    }

    pub fn private_git(&self) -> PrivateGit {
        PrivateGit::new(self.site(), Some(self.branch_ref()))
    }

    /// For a repository in this folder of it.
    pub fn nested_git<'a>(&self, config: &'a Config, folder: impl AsRef<Path>) -> Git<'a> {
        Git::at(config, Path::new(&self.path).join(folder)).nested_in(self.private_git())
    }

    pub async fn workspace(&self, config: &Config) -> Result<Workspace> {
        Workspace::in_worktree(config, self.private_git(), &self.origin.checkout).await
    }

    /// Brings over what a confined worker has done in git. All that reads or judges its work begins with this.
    pub async fn exchange(&self, config: &Config) -> Result<()> {
        drivers::renew(config, &self.site(), &self.origin.checkout).await?;
        self.private_git().exchange(config).await
    }

    /// The same between turns, where a failure must not stop the session.
    pub async fn try_exchange(&self, config: &Config) {
        self.private_git().tolerate(self.exchange(config).await);
    }

    /// For one in which nothing runs any more.
    pub async fn put_back_git_file(&self) -> Result<()> {
        self.private_git().on_disk(PrivateGit::put_back_git_file).await
    }

    pub fn shared_git<'a>(&self, config: &'a Config) -> Git<'a> {
        self.origin.repository.git(config)
    }

    pub(super) fn read_presence(&self) -> Presence {
        Presence {
            has_folder: Path::new(&self.path).try_exists().unwrap_or(true),
            has_admin_dir: self.admin_dir().exists(),
        }
    }

    pub(super) fn read_inode(&self) -> Option<u64> {
        self.admin_dir().metadata().ok().map(|folder| folder.ino())
    }

    pub async fn presence(&self) -> Presence {
        let record = self.clone();
        blocking(move || record.read_presence()).await
    }

    pub async fn has_folder(&self) -> bool {
        self.presence().await.has_folder
    }

    /// Whether a session can work in it.
    pub async fn is_usable(&self) -> bool {
        let presence = self.presence().await;
        self.fingerprint.is_some() && presence.has_folder && presence.has_admin_dir
    }

    /// Takes its present state for the one that the worker begins with. Returns its files.
    pub async fn take_baseline(&mut self, config: &Config) -> Result<Manifest> {
        let manifest = Manifest::take(&self.path, config.git_timeout).await?;
        self.fingerprint = Some(manifest.fingerprint());
        self.git_files = admin::fingerprints(config, self).await?;
        let record = self.clone();
        self.inode = blocking(move || record.read_inode()).await;
        Ok(manifest)
    }

    /// What of it the merge queue has landed, if the target still holds that.
    pub async fn landed(&self, config: &Config) -> Result<Option<&Landed>> {
        let Some(landed) = &self.landed else { return Ok(None) };
        Ok(self.origin.target_holds(config, &landed.commit).await?.then_some(landed))
    }

    /// Fails if the worker has left it in the middle of an operation, or on another branch.
    pub async fn require_mergeable(&self, config: &Config) -> Result<()> {
        self.exchange(config).await?;
        if !self.has_folder().await {
            return Ok(());
        }
        let git = self.git(config);
        let admin_dir = self.admin_dir();
        let is_midway = blocking(move || checkout::is_midway(&admin_dir)).await;
        if is_midway || !git.bytes(&["ls-files", "--unmerged"]).await?.is_empty() {
            return Err(refusal::midway(&self.path));
        }
        let branch = git.head_ref().await?;
        if branch != Some(self.branch_ref()) {
            let branch = branch.or(self.private_git().workers_branch().await);
            let message = format!("{} is on {}, not on {}", self.path, short_name(branch.as_deref()), self.branch());
            return Err(refusal::new(message, "switch back to it there, and merge the other branch into it"));
        }
        Ok(())
    }
}
