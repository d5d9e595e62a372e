//! Runs the `git` command. libgit2 knows no hooks, filters or sparse checkouts, and no timeout can cancel it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::api::{Code, Error, OUR_EMAIL, Result};
use crate::host::Config;
use crate::host::checkout::SETTINGS;
use crate::host::keeper::{Output, Program};

#[derive(Clone)]
pub struct Git<'a> {
    config: &'a Config,
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    /// `None` leaves the repository's setting as it is.
    hooks: Option<PathBuf>,
}

impl<'a> Git<'a> {
    pub fn at(config: &'a Config, folder: impl Into<PathBuf>) -> Self {
        Self { config, folder: folder.into(), variables: Vec::new(), hooks: Some("/dev/null".into()) }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Only for what the user asked for by name.
    pub fn with_hooks(self, folder: &Path) -> Self {
        Self { hooks: Some(folder.to_owned()), ..self }
    }

    pub fn executable(&self) -> Result<PathBuf> {
        which::which_in("git", self.config.variable("PATH"), "/").map_err(|_| {
            Code::WorktreeFailed.error("git is not installed, or not on the PATH").hint("install git 2.38 or newer")
        })
    }

    /// Fails only where git did not run to its end.
    pub async fn output(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        self.output_until(arguments, input, std::future::pending::<()>()).await
    }

    pub async fn output_until(&self, arguments: &[&str], input: &[u8], stop: impl Future) -> Result<Output> {
        let hooks = self.hooks.as_ref().map(|folder| format!("core.hooksPath={}", folder.display()));
        let settings = SETTINGS.into_iter().chain(hooks.as_deref());
        let mut program = Program::new(self.config, self.executable()?, &self.folder)
            .arguments(settings.flat_map(|setting| ["-c", setting]))
            .arguments(["--no-optional-locks"].iter().chain(arguments));
        for (name, value) in &self.variables {
            program = program.variable(name, value);
        }
        program.run_until(input, self.config.git_timeout, stop).await.map_err(|error| match error.kind() {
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

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.text(&["rev-parse", &format!("{commit}^{{tree}}")]).await
    }

    /// The settings whose keys fit `pattern`, in the order in which they override each other.
    pub async fn settings(&self, pattern: &str) -> Result<Vec<(String, String)>> {
        let listing = self.maybe(&["config", "-z", "--get-regexp", pattern]).await?.unwrap_or_default();
        let pairs = listing.split('\0').filter_map(|setting| setting.split_once('\n'));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// The user's own `core.hooksPath`. A relative one starts at the root of the work tree.
    pub async fn hooks_path(&self) -> Result<Option<PathBuf>> {
        let plain = Self { hooks: None, ..self.clone() };
        Ok(plain.maybe(&["config", "--type=path", "core.hooksPath"]).await?.map(PathBuf::from))
    }

    /// A commit that no branch holds, and that is plainly not the user's.
    pub async fn our_commit(&self, tree: &str, parents: &[impl AsRef<str>], message: &str) -> Result<String> {
        let names = ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|variable| (variable, "lemon-omp"));
        let emails = ["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|variable| (variable, OUR_EMAIL));
        let git = names.into_iter().chain(emails).fold(self.clone(), |git, (name, value)| git.with(name, value));
        let mut command = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        command.extend(parents.iter().flat_map(|parent| ["-p", parent.as_ref()]));
        git.text(&command).await
    }

    /// The blobs of these revisions, given one to a line, each with one of its paths.
    pub async fn blobs(&self, revisions: &str, options: &[&str]) -> Result<Vec<(String, PathBuf)>> {
        let list =
            ["rev-list", "--objects", "--filter=object:type=blob", "--filter-provided-objects", "--ignore-missing"];
        let rows = self.feed(&[&list, options, &["--stdin"]].concat(), revisions.as_bytes()).await?;
        let blob = |row: &[u8]| {
            let (object, name) = row.split_at(memchr::memchr(b' ', row)?);
            Some((String::from_utf8_lossy(object).into_owned(), path(&name[1..]).to_owned()))
        };
        Ok(rows.split(|&byte| byte == b'\n').filter_map(blob).collect())
    }

    pub async fn contents(&self, objects: impl Iterator<Item = &str>) -> Result<Vec<Vec<u8>>> {
        let asked: String = objects.map(|object| format!("{object}\n")).collect();
        let answers = self.feed(&["cat-file", "--batch=%(objectsize)"], asked.as_bytes()).await?;
        let (mut rest, mut contents) = (&answers[..], Vec::new());
        while let Some(end) = memchr::memchr(b'\n', rest)
            && let Ok(size) = String::from_utf8_lossy(&rest[..end]).parse()
            && let Some((content, after)) = rest[end + 1..].split_at_checked(size)
        {
            contents.push(content.to_vec());
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(contents)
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

    pub fn failure(&self, arguments: &[&str], cause: impl std::fmt::Display) -> Error {
        let command = arguments.iter().find(|word| !word.contains(['=']) && !word.starts_with('-')).unwrap_or(&"");
        let cause = cause.to_string();
        // Git's own verdict comes last. What stands before it may be a filter's output.
        tracing::warn!(command, folder = %self.folder.display(), cause = cause.lines().last(), "git failed");
        Code::WorktreeFailed.error(format!("git {command} failed in {}: {cause}", self.folder.display()))
    }
}

/// With its cure, for an error that becomes a part of another.
pub fn in_one_line(error: &Error) -> String {
    error.details.hint.as_ref().map_or(error.to_string(), |hint| format!("{error}; {hint}"))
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
