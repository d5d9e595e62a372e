//! A worker's own changes, for a place that must get nothing else of the user's.

use std::path::Path;

use super::{Capture, MergeResult};
use crate::api::Result;

impl Capture<'_> {
    /// What a cherry-pick of them onto `tip` would give. Unlike a merge, it brings none of the commits below them.
    pub async fn pick_onto(&self, tip: &str) -> Result<MergeResult> {
        let no_parents: [&str; 0] = [];
        let base = self.git.our_commit(&format!("{}^{{tree}}", self.foundation_tree), &no_parents, "base").await?;
        let theirs = self.git.our_commit(&format!("{tip}^{{tree}}"), &[&base], "tip").await?;
        let ours = self.git.our_commit(&self.tree, &[&base], "work").await?;
        self.merge(&theirs, &ours).await
    }

    /// How many commits below its own `tip` lacks.
    pub async fn commits_missing_from(&self, tip: &str) -> Result<u64> {
        let mut command = vec!["rev-list", "--count"];
        command.extend(self.foundation.iter().map(String::as_str));
        command.extend(["--not", tip]);
        self.git.text(&command).await?.parse().map_err(|error| self.git.failure(&command, error))
    }

    /// Whether its changes cannot be told from commits of the target that `tip` lacks. That is so once the worker has
    /// resolved a conflict between those and its base.
    pub async fn is_entangled_beyond(&self, tip: &str) -> Result<bool> {
        let has_taken_in_by_hand = self.foundation.len() > 1 && self.foundation.contains(&self.foundation_tree);
        Ok(has_taken_in_by_hand && !self.git.is_ancestor(&self.fork, tip).await?)
    }

    /// Whether `commit` adds to `tip` a file of the set-up, by name or by content.
    pub async fn brings_setup(&self, tip: &str, commit: &str) -> Result<bool> {
        self.setup.occur_in(&self.git, &format!("{commit}\n^{tip}\n"), Path::new("")).await
    }
}
