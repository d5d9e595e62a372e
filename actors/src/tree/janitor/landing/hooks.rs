//! The user's hooks, as git would find them in the checkout, wherever they then run.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::refusal;
use crate::api::{Error, Result};
use crate::text::Untrusted;
use crate::tree::janitor::Janitor;
use crate::tree::janitor::WorktreeRecord;
use crate::tree::janitor::git::Git;

pub struct Hooks<'a> {
    tree: &'a Janitor,
    folder: PathBuf,
    /// The events of the hooks that newer gits take from the settings.
    configured: Vec<String>,
}

impl<'a> Hooks<'a> {
    pub async fn of(tree: &'a Janitor, record: &WorktreeRecord) -> Result<Self> {
        let origin = &record.origin;
        let git = match Path::new(&origin.checkout).is_dir() {
            true => Git::at(&tree.config, &origin.checkout),
            false => origin.repository.git(&tree.config),
        };
        let folder = match git.hooks_path().await? {
            Some(setting) => Path::new(&origin.checkout).join(setting),
            None => Path::new(&origin.repository.common_dir).join("hooks"),
        };
        let configured = git.settings(r"^hook\..*\.event$").await?.into_iter().map(|(_, event)| event).collect();
        Ok(Self { tree, folder, configured })
    }

    pub fn has(&self, name: &str) -> bool {
        access(&self.folder.join(name), AccessFlags::X_OK).is_ok() || self.configured.iter().any(|event| event == name)
    }

    /// Fails with the hook's own words. A shutdown ends it.
    async fn try_run(&self, folder: &str, name: &str, arguments: &[&str]) -> Result<(), String> {
        if !self.has(name) {
            return Ok(());
        }
        let git = Git::at(&self.tree.config, folder).with("GIT_EDITOR", ":").with_hooks(&self.folder);
        let command = [&["hook", "run", "--ignore-missing", name, "--"], arguments].concat();
        let ran = git.output_until(&command, &[], self.tree.lifecycle.until_stopping()).await;
        let outcome =
            ran.map_err(|error| crate::tree::janitor::git::in_one_line(&error)).and_then(|output| output.success());
        outcome.map(drop).inspect_err(|_| tracing::warn!(hook = name, folder, "a hook failed"))
    }

    pub async fn run(&self, folder: &str, name: &str, arguments: &[&str]) -> Result<()> {
        self.try_run(folder, name, arguments).await.map_err(|said| match self.tree.lifecycle.is_stopping() {
            true => stopped(),
            false => refusal(
                format!("nothing was merged, because the {name} hook failed: {said}"),
                "mend the cause and merge again",
            ),
        })
    }

    /// Runs the hooks that follow a commit in `worktree` and a merge in `checkout`. They cannot take either back.
    pub async fn announce(&self, worktree: Option<&String>, checkout: Option<&String>) -> Vec<Untrusted> {
        let mut notes = Vec::new();
        for (folder, name, arguments) in [(worktree, "post-commit", &[][..]), (checkout, "post-merge", &["0"][..])] {
            if let Some(folder) = folder
                && let Err(said) = self.try_run(folder, name, arguments).await
            {
                notes.push(format!("the merge stands, but the {name} hook failed: {said}").into());
            }
        }
        notes
    }
}

pub fn stopped() -> Error {
    refusal("nothing was merged, because the supervisor was stopped", "merge again")
}
