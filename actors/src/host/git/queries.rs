//! The git commands that several kinds of work need, with their output read into values.

use std::path::PathBuf;

use super::command::Git;
use crate::api::{OUR_EMAIL, Result};
use crate::host::git_plumbing::{self, STATUS, StatusEntry, path};

pub struct Blob {
    pub object: String,
    /// One of its paths.
    pub path: PathBuf,
}

impl Git<'_> {
    /// The object that `revision` names, if any.
    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        self.maybe(&["rev-parse", "--verify", "--quiet", revision]).await
    }

    pub async fn has_commit(&self, commit: &str) -> Result<bool> {
        Ok(self.resolve(&format!("{commit}^{{commit}}")).await?.is_some())
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.text(&["rev-parse", &format!("{commit}^{{tree}}")]).await
    }

    /// The full name of the branch that is checked out; `None` on a detached HEAD.
    pub async fn head_ref(&self) -> Result<Option<String>> {
        self.maybe(&["symbolic-ref", "--quiet", "HEAD"]).await
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.maybe(&["merge-base", "--is-ancestor", older, newer]).await?.is_some())
    }

    /// The commits that `reference` has been at, one to a line.
    pub async fn reflog(&self, reference: &str) -> Result<String> {
        self.text(&["log", "--walk-reflogs", "--format=%H", reference, "--"]).await
    }

    /// The commits of the refs that belong to one worktree and go with it, one to a line.
    pub async fn private_tips(&self) -> Result<String> {
        self.text(&["for-each-ref", "--format=%(objectname)", "refs/worktree", "refs/bisect", "refs/rewritten"]).await
    }

    /// Lines for `--stdin` that leave out all that this repository's refs reach.
    pub async fn excluded_tips(&self) -> Result<String> {
        let tips = self.text(&["rev-list", "--no-walk", "--all"]).await?;
        Ok(tips.lines().map(|tip| format!("^{tip}\n")).collect())
    }

    /// Whatever the user's settings hide. It does not look into submodules, where git would run with their settings.
    pub async fn status(&self, options: &[&str]) -> Result<Vec<StatusEntry>> {
        let listing = self.bytes(&[&STATUS[..], &["--ignore-submodules=dirty"], options].concat()).await?;
        Ok(git_plumbing::status_entries(&listing))
    }

    /// The settings whose keys fit `pattern`, in the order in which they override each other.
    pub async fn settings(&self, pattern: &str) -> Result<Vec<(String, String)>> {
        let listing = self.maybe(&["config", "-z", "--get-regexp", pattern]).await?.unwrap_or_default();
        let pairs = listing.split('\0').filter_map(|setting| setting.split_once('\n'));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// A commit that no branch holds, and that is plainly not the user's.
    pub async fn our_commit(&self, tree: &str, parents: &[impl AsRef<str>], message: &str) -> Result<String> {
        let git = self
            .clone()
            .with("GIT_AUTHOR_NAME", "lemon-omp")
            .with("GIT_AUTHOR_EMAIL", OUR_EMAIL)
            .with("GIT_COMMITTER_NAME", "lemon-omp")
            .with("GIT_COMMITTER_EMAIL", OUR_EMAIL);
        let mut command = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        command.extend(parents.iter().flat_map(|parent| ["-p", parent.as_ref()]));
        git.text(&command).await
    }

    /// The blobs of these revisions, which are given one to a line.
    pub async fn blobs(&self, revisions: &str, options: &[&str]) -> Result<Vec<Blob>> {
        let list =
            ["rev-list", "--objects", "--filter=object:type=blob", "--filter-provided-objects", "--ignore-missing"];
        let rows = self.feed(&[&list, options, &["--stdin"]].concat(), revisions.as_bytes()).await?;
        let blob = |row: &[u8]| {
            let space = memchr::memchr(b' ', row)?;
            Some(Blob { object: git_plumbing::text(&row[..space]), path: path(&row[space + 1..]).to_owned() })
        };
        Ok(rows.split(|&byte| byte == b'\n').filter_map(blob).collect())
    }

    /// The contents of those of the same blobs that are smaller than `size_limit`, such as `128k`.
    pub async fn small_blob_contents(&self, revisions: &str, size_limit: &str) -> Result<Vec<Vec<u8>>> {
        let blobs = self.blobs(revisions, &[&format!("--filter=blob:limit={size_limit}")]).await?;
        let asked: String = blobs.iter().map(|blob| format!("{}\n", blob.object)).collect();
        let answers = self.feed(&["cat-file", "--batch=%(objectsize)"], asked.as_bytes()).await?;
        let mut rest = &answers[..];
        let mut contents = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', rest)
            && let Ok(size) = String::from_utf8_lossy(&rest[..end]).parse()
            && let Some((content, after)) = rest[end + 1..].split_at_checked(size)
        {
            contents.push(content.to_vec());
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(contents)
    }
}
