//! Runs the `git` command. libgit2 knows no hooks, filters or sparse checkouts, and no timeout can cancel it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Config;
use crate::api::{Code, Error, Result};
use crate::keeper::{Output, Program};

/// Workers can write the repository's settings, so none of these is left to them.
const SETTINGS: [&str; 6] = [
    "core.fsmonitor=false",
    "core.logAllRefUpdates=true",
    "core.splitIndex=false",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

#[derive(Clone)]
pub struct Git<'a> {
    config: &'a Config,
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    runs_hooks: bool,
}

impl<'a> Git<'a> {
    pub fn at(config: &'a Config, folder: impl Into<PathBuf>) -> Self {
        Self { config, folder: folder.into(), variables: Vec::new(), runs_hooks: false }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Only for what the user asked for by name.
    pub fn with_hooks(&self) -> Self {
        Self { runs_hooks: true, ..self.clone() }
    }

    /// Fails only where git did not run to its end.
    pub async fn output(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        let git = which::which_in("git", self.config.variable("PATH"), "/").map_err(|_| {
            Code::WorktreeFailed.error("git is not installed, or not on the PATH").hint("install git 2.38 or newer")
        })?;
        let settings = SETTINGS.into_iter().chain((!self.runs_hooks).then_some("core.hooksPath=/dev/null"));
        let mut program = Program::new(self.config, git, &self.folder)
            .arguments(settings.flat_map(|setting| ["-c", setting]))
            .arguments(["--no-optional-locks"].iter().chain(arguments));
        for (name, value) in &self.variables {
            program = program.variable(name, value);
        }
        program.run(input, self.config.git_timeout).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::TimedOut => self.failure(arguments, error).hint("raise LEMON_OMP_GIT_TIMEOUT_MS"),
            _ => self.failure(arguments, error),
        })
    }

    pub async fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.output(arguments, input).await?.success().map_err(|cause| self.failure(arguments, cause))
    }

    pub async fn bytes(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.feed(arguments, &[]).await
    }

    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments).await?).trim_end_matches('\n').to_owned())
    }

    /// For a command that says no with exit status 1.
    pub async fn maybe(&self, arguments: &[&str]) -> Result<Option<String>> {
        match self.output(arguments, &[]).await? {
            Output { code: Some(1), .. } => Ok(None),
            output => match output.success() {
                Ok(stdout) => Ok(Some(String::from_utf8_lossy(&stdout).trim_end().to_owned())),
                Err(cause) => Err(self.failure(arguments, cause)),
            },
        }
    }

    /// The object that `revision` names, if any.
    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        self.maybe(&["rev-parse", "--verify", "--quiet", revision]).await
    }

    /// The full name of the branch that is checked out; `None` on a detached HEAD.
    pub async fn head_ref(&self) -> Result<Option<String>> {
        self.maybe(&["symbolic-ref", "--quiet", "HEAD"]).await
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.maybe(&["merge-base", "--is-ancestor", older, newer]).await?.is_some())
    }

    /// `git status` as `(XY, path)`, whatever the user's settings hide.
    pub async fn status(&self, options: &[&str]) -> Result<Vec<([u8; 2], PathBuf)>> {
        let fixed = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=none"];
        let listing = self.bytes(&[&fixed, options].concat()).await?;
        Ok(fields(&listing).filter_map(|row| Some((*row.first_chunk()?, path(row.get(3..)?).to_owned()))).collect())
    }

    fn failure(&self, arguments: &[&str], cause: impl std::fmt::Display) -> Error {
        let command = arguments.iter().find(|word| !word.contains(['=']) && !word.starts_with('-')).unwrap_or(&"");
        Code::WorktreeFailed.error(format!("git {command} failed in {}: {cause}", self.folder.display()))
    }
}

/// The items of a `-z` listing.
pub fn fields(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// The input of a `-z --stdin` command.
pub fn listing<'a>(items: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    items.into_iter().flat_map(|item| item.iter().chain(&[0])).copied().collect()
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn io_failure(what: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Code::WorktreeFailed.error(format!("cannot read {what}: {error}"))
}
