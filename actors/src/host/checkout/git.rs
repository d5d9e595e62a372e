//! Git in the user's checkout, for a process that has a keeper above it and nothing else to do.

use std::collections::BTreeSet;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::host::git_plumbing::{self, Difference, RAW_DIFF, SETTINGS, STATUS, StatusEntry, fields, path};

#[derive(Clone)]
pub struct Checkout {
    git: PathBuf,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    index: Option<PathBuf>,
}

impl Checkout {
    pub fn open(git: PathBuf, root: PathBuf) -> io::Result<Self> {
        let mut checkout = Self { git, root, git_dir: PathBuf::new(), common_dir: PathBuf::new(), index: None };
        checkout.git_dir = checkout.text(&["rev-parse", "--absolute-git-dir"])?.into();
        checkout.common_dir = checkout.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?.into();
        Ok(checkout)
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.to_owned()), ..self.clone() }
    }

    fn output(&self, arguments: &[&str], input: &[u8]) -> io::Result<Output> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;

        let mut git = Command::new(&self.git);
        for setting in SETTINGS.into_iter().chain(["core.hooksPath=/dev/null"]) {
            git.args(["-c", setting]);
        }
        git.arg("--no-optional-locks").args(arguments);
        git.env_remove(super::ROLE_VARIABLE);
        if let Some(index) = &self.index {
            git.env("GIT_INDEX_FILE", index);
        }
        git.current_dir(&self.root).stdin(stdin).output()
    }

    pub fn feed(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        let output = self.output(arguments, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(io::Error::other(format!("git {} failed ({}): {}", arguments[0], output.status, said.trim_end())))
    }

    pub fn bytes(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        self.feed(arguments, &[])
    }

    pub fn run(&self, arguments: &[&str]) -> io::Result<()> {
        self.bytes(arguments)?;
        Ok(())
    }

    fn text(&self, arguments: &[&str]) -> io::Result<String> {
        Ok(git_plumbing::text(&self.bytes(arguments)?))
    }

    /// For a command that prints paths with `-z`.
    pub fn paths(&self, arguments: &[&str]) -> io::Result<BTreeSet<PathBuf>> {
        Ok(fields(&self.bytes(arguments)?).map(|name| path(name).to_owned()).collect())
    }

    /// `None` where git says no with exit status 1.
    fn maybe(&self, arguments: &[&str]) -> io::Result<Option<String>> {
        let output = self.output(arguments, &[])?;
        match output.status.code() {
            Some(0) => Ok(Some(git_plumbing::text(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(io::Error::other(String::from_utf8_lossy(&output.stderr))),
        }
    }

    pub fn resolve(&self, revision: &str) -> io::Result<Option<String>> {
        self.maybe(&["rev-parse", "--verify", "--quiet", revision])
    }

    pub fn branch(&self) -> io::Result<Option<String>> {
        self.maybe(&["symbolic-ref", "--quiet", "HEAD"])
    }

    /// Of the tracked files. It does not look into submodules, where git would run with their settings.
    pub fn status(&self) -> io::Result<Vec<StatusEntry>> {
        let listing = self.bytes(&[&STATUS[..], &["--untracked-files=no", "--ignore-submodules=dirty"]].concat())?;
        Ok(git_plumbing::status_entries(&listing))
    }

    /// Submodules are left out, since a step leaves their folders alone.
    pub fn changes(&self, old: &str, new: &str) -> io::Result<Vec<Difference>> {
        let raw_diff = self.bytes(&[&["diff-tree", "-r"], &RAW_DIFF[..], &[old, new]].concat())?;
        let mut changes = git_plumbing::differences(&raw_diff);
        changes.retain(|change| change.old.is_file() || change.new.is_file());
        Ok(changes)
    }
}
