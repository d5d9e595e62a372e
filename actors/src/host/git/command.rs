//! Runs the `git` command. libgit2 knows no hooks, filters or sparse checkouts, and no timeout can cancel it. Even as a
//! reader it passes over replace refs and the caller's own settings, as `tests/tests/libgit2.rs` shows.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::api::{Code, Error, Result};
use crate::host::git_plumbing::{self, SETTINGS};
use crate::host::keeper::{Output, Program};
use crate::host::programs::{Found, SearchPath};
use crate::host::sandbox::Confined;
use crate::host::{Config, blocking};

/// A worktree, as it confines our git in the repositories inside it.
pub trait Enclosure: Send + Sync {
    /// The sandbox, if there is one, must outlive the program.
    fn confine<'a>(&'a self, config: &'a Config, git: Program) -> BoxFuture<'a, Result<(Program, Option<Confined>)>>;
}

#[derive(Clone)]
pub struct Git<'a> {
    config: &'a Config,
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    /// `None` leaves the repository's setting as it is.
    hooks: Option<PathBuf>,
    /// A file of settings that override the user's.
    included: Option<PathBuf>,
    /// Set for a repository inside that one's worktree.
    nested_in: Option<Arc<dyn Enclosure>>,
}

impl<'a> Git<'a> {
    pub fn at(config: &'a Config, folder: impl Into<PathBuf>) -> Self {
        Self {
            config,
            folder: folder.into(),
            variables: Vec::new(),
            hooks: Some("/dev/null".into()),
            included: None,
            nested_in: None,
        }
    }

    /// Git passes over one that is not there.
    pub fn including(self, settings: PathBuf) -> Self {
        Self { included: Some(settings), ..self }
    }

    /// For a repository whose settings a worker can write. They can name any command, so this git is confined.
    pub fn nested_in(self, worktree: impl Enclosure + 'static) -> Self {
        Self { nested_in: Some(Arc::new(worktree)), ..self }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// For a repository that a worker could have made. Its settings can name a command to fetch missing objects with.
    pub fn offline(self) -> Self {
        self.with("GIT_ALLOW_PROTOCOL", "none")
    }

    /// Only for what the user asked for by name.
    pub fn with_hooks(self, folder: &Path) -> Self {
        Self { hooks: Some(folder.to_owned()), ..self }
    }

    /// The user's own `core.hooksPath`. A relative one starts at the root of the work tree.
    pub async fn hooks_path(&self) -> Result<Option<PathBuf>> {
        let plain = Self { hooks: None, ..self.clone() };
        Ok(plain.maybe(&["config", "--type=path", "core.hooksPath"]).await?.map(PathBuf::from))
    }

    /// Fails only where git did not run to its end.
    pub async fn output(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        let program = self.program(arguments).await?;
        let (program, _sandbox) = match &self.nested_in {
            Some(worktree) => worktree.confine(self.config, program).await?,
            None => (program, None),
        };
        program.run(input, self.config.git_timeout).await.map_err(|error| self.unfinished(arguments, error))
    }

    pub fn unfinished(&self, arguments: &[&str], error: std::io::Error) -> Error {
        match error.kind() {
            ErrorKind::TimedOut => self.failure(arguments, error).hint("raise LEMON_OMP_GIT_TIMEOUT_MS"),
            _ => self.failure(arguments, error),
        }
    }

    pub async fn program(&self, arguments: &[&str]) -> Result<Program> {
        let mut program = find(self.config).await?.program(self.config, &self.folder);
        for setting in SETTINGS {
            program = program.arguments(["-c", setting]);
        }
        if let Some(folder) = &self.hooks {
            program = program.arguments(["-c", &format!("core.hooksPath={}", folder.display())]);
        }
        if let Some(file) = &self.included {
            program = program.arguments(["-c", &format!("include.path={}", file.display())]);
        }
        for (name, value) in &self.variables {
            program = program.variable(name, value);
        }
        Ok(program.arguments(["--no-optional-locks"]).arguments(arguments))
    }

    pub async fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.output(arguments, input).await?.success().map_err(|cause| self.failure(arguments, cause))
    }

    pub async fn bytes(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.feed(arguments, &[]).await
    }

    /// For a command whose output is of no use.
    pub async fn run(&self, arguments: &[&str]) -> Result<()> {
        self.bytes(arguments).await?;
        Ok(())
    }

    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(git_plumbing::text(&self.bytes(arguments).await?))
    }

    /// For a command that says no with exit status 1.
    pub async fn maybe(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = self.output(arguments, &[]).await?;
        if output.code == Some(1) {
            return Ok(None);
        }
        let stdout = output.success().map_err(|cause| self.failure(arguments, cause))?;
        Ok(Some(String::from_utf8_lossy(&stdout).trim_end().to_owned()))
    }

    pub fn failure(&self, arguments: &[&str], cause: impl Display) -> Error {
        let is_subcommand = |word: &&str| !word.contains('=') && !word.starts_with('-');
        let command = arguments.iter().copied().find(is_subcommand).unwrap_or_default();
        let cause = cause.to_string();
        // Git's own verdict comes last. What stands before it may be a filter's output.
        tracing::warn!(command, folder = %self.folder.display(), cause = cause.lines().last(), "git failed");
        Code::WorktreeFailed.error(format!("git {command} failed in {}: {cause}", self.folder.display()))
    }
}

/// The git on the caller's `PATH`.
pub async fn find(config: &Config) -> Result<Found> {
    let search_path = SearchPath::of(config);
    blocking(move || search_path.find("git")).await.ok_or_else(|| {
        Code::WorktreeFailed.error("git is not installed, or not on the PATH").hint("install git 2.38 or newer")
    })
}
