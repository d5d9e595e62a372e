//! What a merge records before it acts, and handing its commit back to the worker.

use serde::{Deserialize, Serialize};

use super::errors::io_failure;
use super::{Site, WorktreeRecord};
use crate::api::Result;
use crate::host::Config;
use crate::host::Scratch;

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
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frozen {
    pub head: String,
    pub tree: String,
    pub commit: String,
}

impl Frozen {
    /// Makes the commit the worker's, with what hooks changed in it, unless the worker has committed since.
    pub async fn adopt(&self, config: &Config, record: &WorktreeRecord) -> Result<()> {
        let shared = record.shared_git(config);
        let branch = record.branch_ref();
        record.exchange(config).await?;
        if self.commit == self.head || shared.resolve(&branch).await?.as_ref() != Some(&self.head) {
            return Ok(());
        }
        let git = record.git(config);
        let is_checked_out = record.has_folder().await && git.head_ref().await?.as_ref() == Some(&branch);
        if is_checked_out {
            let committed_tree = shared.resolve(&format!("{}^{{tree}}", self.commit)).await?;
            if committed_tree.as_ref() != Some(&self.tree) {
                write_changes(config, record, &self.tree, &self.commit).await?;
            }
        }
        shared.run(&["update-ref", "-m", "commit: by lemon-omp", &branch, &self.commit, &self.head]).await?;
        if is_checked_out {
            git.run(&["reset", "--quiet", "--mixed"]).await?;
        }
        record.exchange(config).await
    }
}

/// Changes the worker's files as `to` differs from `from`, unless one of those files is no longer as in `from`.
pub async fn write_changes(config: &Config, record: &WorktreeRecord, from: &str, to: &str) -> Result<()> {
    let scratch = Scratch::new(config).await.map_err(io_failure("the state folder"))?;
    let writer = record.git(config).with("GIT_INDEX_FILE", scratch.path().join("index"));
    writer.run(&["read-tree", from]).await?;
    writer.run(&["update-index", "-q", "--ignore-submodules", "--refresh"]).await?;
    writer.run(&["read-tree", "-m", "-u", from, to]).await
}
