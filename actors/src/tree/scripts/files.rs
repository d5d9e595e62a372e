//! Which text is loaded. The ledger holds the last good text of the state folder's init file, and the trusted text of
//! each project's; a project's file itself is never run, because workers can write it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::Scripts;
use super::actor::ScriptsMsg;
use crate::api::script::{InitFile, ScriptScope, ToScripts};
use crate::api::{Code, Error, Result};
use crate::host::{beneath, blocking};

const MAX_BYTES: u64 = 1 << 20;

struct Project {
    repo: String,
    trusted_text: String,
}

/// What loading came to.
pub struct Load {
    pub paths: Vec<String>,
    /// The error of the state folder's file, if its last good text had to do.
    pub broken: Option<Error>,
}

pub fn project_file(repo: &str) -> String {
    format!("{repo}/.lemon/init.scm")
}

/// `None` if there is no such file.
async fn read(path: &str) -> Result<Option<String>> {
    // A pipe of that name must not block.
    read_with(path, |path| File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)).await
}

/// The same for a file in a checkout's `.lemon`, whose text a caller may be shown.
pub async fn read_in_project(path: &str) -> Result<Option<String>> {
    read_with(path, |path| {
        let checkout = path.ancestors().nth(2).unwrap_or(path);
        let opened = beneath::open_in_checkout(checkout, path.strip_prefix(checkout).unwrap_or(path))?;
        opened.ok_or_else(|| io::Error::other("it is no plain file, or is a link that leads out of the checkout"))
    })
    .await
}

async fn read_with(path: &str, open: fn(&Path) -> io::Result<File>) -> Result<Option<String>> {
    let file = PathBuf::from(path);
    match blocking(move || io::read_to_string(open(&file)?.take(MAX_BYTES + 1))).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(Code::ScriptFailed
            .error(format!("cannot read {path}: {error}"))
            .hint("it must be a readable file in UTF-8")),
        Ok(text) if text.len() as u64 > MAX_BYTES => {
            Err(Code::ScriptFailed.error(format!("{path} is larger than 1 MiB")))
        }
        // A comment ends only at a newline, and would swallow a whole file of bare returns.
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))),
    }
}

impl Scripts {
    /// Brings a checkout's scripts up to date, and returns what its sessions should be told.
    pub async fn load_for(&self, repo: Option<&str>) -> Result<Vec<String>> {
        let mut notices = Vec::new();
        let mut project = None;
        if let Some(repo) = repo {
            project = self.trusted(repo).await?;
            notices.extend(compare_with_file(repo, project.as_ref()).await);
        }
        if let Some(error) = self.load(project, false).await?.broken {
            notices.push(format!("The last good definitions stay, because {error}"));
        }
        Ok(notices)
    }

    /// Runs the files of this scope again, though they are unchanged.
    pub async fn reload(&self, repo: Option<&str>) -> Result<Load> {
        let project = match repo {
            Some(repo) => self.trusted(repo).await?,
            None => None,
        };
        self.load(project, true).await
    }

    /// The text is trusted only if it loads.
    pub async fn trust(&self, repo: String, text: String) -> Result<()> {
        let path = project_file(&repo);
        self.load(Some(Project { repo, trusted_text: text.clone() }), false).await?;
        self.record(path, Some(text)).await?;
        Ok(())
    }

    /// The project's sessions go on with the state folder's scripts alone. Returns whether it was trusted.
    pub async fn distrust(&self, repo: &str) -> Result<bool> {
        let was_trusted = self.record(project_file(repo), None).await?;
        if was_trusted {
            self.load(None, false).await?;
            self.address.ask(|reply| ScriptsMsg::Unload(Some(repo.to_owned()), reply)).await?;
        }
        Ok(was_trusted)
    }

    async fn trusted(&self, repo: &str) -> Result<Option<Project>> {
        let text = self.recorded(project_file(repo)).await?;
        Ok(text.map(|trusted_text| Project { repo: repo.to_owned(), trusted_text }))
    }

    async fn recorded(&self, path: String) -> Result<Option<String>> {
        self.ledger.run(move |store| store.script(&path)).await
    }

    /// Returns whether that changed a row.
    async fn record(&self, path: String, text: Option<String>) -> Result<bool> {
        self.ledger.run(move |store| store.save_script(&path, text.as_deref())).await
    }

    /// Loads the state folder's file, and then this project's text.
    async fn load(&self, project: Option<Project>, is_forced: bool) -> Result<Load> {
        let path = self.config.state_dir.join("init.scm").display().to_string();
        let scope: ScriptScope = project.as_ref().map(|project| project.repo.clone());
        let project = project.map(|project| InitFile { path: project_file(&project.repo), text: project.trusted_text });
        let files_with = |text: Option<String>| -> Vec<InitFile> {
            let first = text.map(|text| InitFile { path: path.clone(), text });
            first.into_iter().chain(project.clone()).collect()
        };

        let last_good = self.recorded(path.clone()).await?;
        let error = match read(&path).await {
            Err(error) => with_cure(error),
            Ok(text) => match self.load_files(&scope, files_with(text.clone()), is_forced).await {
                Ok(paths) => {
                    if text != last_good {
                        self.record(path.clone(), text).await?;
                    }
                    return Ok(Load { paths, broken: None });
                }
                Err(error) if text == last_good => return Err(with_cure(error)),
                Err(error) => with_cure(error),
            },
        };
        if last_good.is_none() {
            return Err(error);
        }
        let paths = self.load_files(&scope, files_with(last_good), false).await?;
        Ok(Load { paths, broken: Some(error) })
    }

    /// Returns their paths.
    async fn load_files(&self, scope: &ScriptScope, files: Vec<InitFile>, is_forced: bool) -> Result<Vec<String>> {
        let is_current = match self.loaded.borrow().files(scope) {
            Some(loaded) => loaded == files && !is_forced,
            None => files.is_empty(),
        };
        if !is_current {
            let line = |job| ToScripts::Load { job, scope: scope.clone(), files: files.clone(), is_forced };
            self.run_to_end(None, line).await?;
            self.address.ask(|reply| ScriptsMsg::Keep(scope.clone(), files.clone(), reply)).await?;
        }
        Ok(files.into_iter().map(|file| file.path).collect())
    }
}

fn with_cure(error: Error) -> Error {
    if error.details.hint.is_some() { error } else { error.hint("mend that, or move the file away") }
}

/// A notice, if the project's file is not what is loaded for it.
async fn compare_with_file(repo: &str, project: Option<&Project>) -> Option<String> {
    let path = project_file(repo);
    let on_disk = read(&path).await.unwrap_or_default();
    match project {
        None if on_disk.is_some() => Some(format!("{path} is not loaded until you run `lemon-omp trust` there")),
        Some(project) if on_disk.as_ref() != Some(&project.trusted_text) => Some(format!(
            "{path} has changed or is gone; its trusted text is loaded until you run `lemon-omp trust` there"
        )),
        _ => None,
    }
}
