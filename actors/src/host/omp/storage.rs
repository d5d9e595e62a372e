//! Where an omp stores its conversation, and which stored one it goes on with.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::sandbox::Access;
use lemon_omp_protocol::session::History;

use super::{Plan, home};
use crate::api::{Code, Result, SandboxLevel};
use crate::host::history::Run;
use crate::host::sandbox::Sandbox;
use crate::host::{Config, SessionDir, folders, places};

#[derive(Clone, PartialEq)]
pub struct Storage {
    /// With none, omp chooses.
    folder: Option<PathBuf>,
    start: Start,
}

#[derive(Clone, PartialEq)]
enum Start {
    Fresh,
    Resume(PathBuf),
    Fork(PathBuf),
}

impl Storage {
    /// It blocks, and makes the folder.
    pub fn new(config: &Config, plan: &Plan) -> Result<Self> {
        Ok(match (plan.stored.clone(), &plan.history) {
            // The original file goes on where it is.
            (Some(file), History::Resumed(_)) => {
                Self { folder: file.parent().map(Path::to_owned), start: Start::Resume(file) }
            }
            (file, _) => Self { folder: make_session_dir(config)?, start: file.map_or(Start::Fresh, Start::Fork) },
        })
    }

    pub fn arguments(&self) -> Vec<OsString> {
        let folder = self.folder.as_ref().map(|folder| ("--session-dir", folder));
        let start = match &self.start {
            Start::Fresh => None,
            Start::Resume(file) => Some(("--resume", file)),
            Start::Fork(file) => Some(("--fork", file)),
        };
        folder.into_iter().chain(start).flat_map(|(flag, path)| [flag.into(), path.into()]).collect()
    }

    /// The same for a confined omp: a folder of its own, with a copy of the stored conversation. It blocks.
    pub fn inside(&self, sandbox: &mut Sandbox, config: &Config, cwd: &str, record: &Path) -> Result<Self> {
        self.try_inside(sandbox, config, cwd, record).map_err(|error| {
            let what = match &self.start {
                Start::Fresh => "a folder for its history".to_owned(),
                Start::Resume(file) | Start::Fork(file) => format!("the session file {}", file.display()),
            };
            Code::StartupFailed.error(format!("cannot give the sandbox {what}: {error}"))
        })
    }

    fn try_inside(&self, sandbox: &mut Sandbox, config: &Config, cwd: &str, record: &Path) -> io::Result<Self> {
        let destination = self.folder.clone().or_else(|| places::session_dir_of(config, cwd.as_ref()));
        let destination = destination.ok_or_else(|| io::Error::other("HOME is not set"))?;
        let mut run = Run::create(config, &folders::worker_name(record), cwd, &destination)?;
        let start = match &self.start {
            Start::Fresh => Start::Fresh,
            Start::Resume(file) => Start::Resume(run.resume(file)?),
            Start::Fork(file) => Start::Fork(run.fork(file)?),
        };
        sandbox.grant(run.sessions_dir(), Access::Write);
        sandbox.grant(run.blobs_dir(), Access::Write);
        sandbox.grant(run.original_dir(), Access::Read);
        let images = folders::images(&config.state_dir);
        folders::make_private(&images)?;
        // Landlock can put no folder in the place of another, nor allow a file that is yet to come.
        let is_full = sandbox.level() == SandboxLevel::Full;
        sandbox.grant(images, if is_full { Access::ReadFrom(run.images_dir()) } else { Access::Read });
        std::os::unix::fs::symlink(run.blobs_dir(), sandbox.home().join(home::AGENT_DIR).join("blobs"))?;
        Ok(Self { folder: Some(run.sessions_dir()), start })
    }
}

fn make_session_dir(config: &Config) -> Result<Option<PathBuf>> {
    let SessionDir::Private(folder) = &config.session_dir else { return Ok(None) };
    folders::make_private(folder).map_err(|error| {
        Code::StartupFailed
            .error(format!("cannot make the session folder {}: {error}", folder.display()))
            .hint("set LEMON_OMP_SESSION_DIR to a folder that you can write")
    })?;
    Ok(Some(folder.clone()))
}
