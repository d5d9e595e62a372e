//! How a recipe becomes a running omp.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use nix::sys::socket::{setsockopt, sockopt};
use tokio::io::AsyncWrite;
use tokio::process::Child;

use super::Recipe;
use super::confine::confine;
use super::gateway::{Door, Pass};
use crate::api::{Code, Result, SessionId, Snapshot};
use crate::host::history::Run;
use crate::host::keeper::{Lifeline, Program};
use crate::host::sandbox::Confined;
use crate::host::{Config, Scratch, blocking, cgroup, folders};

/// Room for what omp writes while its reader pauses.
const SOCKET_BYTES: usize = 1 << 20;

/// Starts workers. [`Supervisor::start`](crate::Supervisor::start) has one that runs omp under a keeper.
pub trait Launcher: Send + Sync {
    /// It is called on a thread that may block.
    fn launch(&self, launch: Launch) -> Result<Worker>;
}

/// An order for one worker.
pub struct Launch {
    pub(crate) config: Arc<Config>,
    pub(crate) recipe: Recipe,
    /// Where its keeper is to leave its proof.
    pub(crate) record: PathBuf,
    pub(crate) session: Option<Arc<Snapshot>>,
    pub(crate) pass: Pass,
}

impl Launch {
    /// `None` for a spare.
    pub fn session(&self) -> Option<&SessionId> {
        self.session.as_ref().map(|session| &session.id)
    }
}

pub async fn launch(launcher: &Arc<dyn Launcher>, order: Launch) -> Result<Worker> {
    let launcher = launcher.clone();
    blocking(move || launcher.launch(order)).await
}

pub type Stdin = Box<dyn AsyncWrite + Send + Unpin>;

/// An omp that has been started. Dropping it ends it.
pub struct Worker {
    pub(crate) stdin: Stdin,
    pub(crate) stdout: UnixStream,
    pub(crate) process: Option<Process>,
}

/// A worker's keeper, on this host.
pub struct Process {
    pub keeper: Child,
    pub lifeline: Lifeline,
    pub record_path: PathBuf,
    /// It is kept open because the state folder may be gone by the end.
    pub record: Option<File>,
    /// The files that omp was started with, which it may read again.
    pub setup: Option<Scratch>,
    /// `None` where the sandbox is off.
    pub confined: Option<Arc<Confined>>,
    /// Likewise.
    pub door: Option<Door>,
}

impl Worker {
    /// One that is only omp's two streams. Its launcher answers for whatever runs behind them.
    pub fn from_streams(stdin: UnixStream, stdout: UnixStream) -> io::Result<Self> {
        stdin.set_nonblocking(true)?;
        stdout.set_nonblocking(true)?;
        let stdin = Box::new(tokio::net::UnixStream::from_std(stdin)?);
        Ok(Self { stdin, stdout, process: None })
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        self.process.as_mut().is_none_or(|process| matches!(process.keeper.try_wait(), Ok(None)))
    }

    /// Gives a spare's record the name that its session's would have, where recovery looks for it.
    pub(crate) async fn move_record(&mut self, state_dir: PathBuf, path: PathBuf) -> io::Result<()> {
        let Some(process) = &mut self.process else { return Ok(()) };
        let old = process.record_path.clone();
        let new = path.clone();
        blocking(move || {
            Run::rename(&state_dir, &folders::worker_name(&old), &folders::worker_name(&new))?;
            std::fs::rename(old, new)
        })
        .await?;
        process.record_path = path;
        Ok(())
    }
}

/// Runs omp under a keeper, in the sandbox that the settings ask for.
pub struct KeeperLauncher;

impl Launcher for KeeperLauncher {
    fn launch(&self, launch: Launch) -> Result<Worker> {
        let (program, setup) = launch.recipe.program(&launch.config)?;
        let (program, confined) = confine(&launch, program, setup.as_ref())?;
        let Launch { config, recipe, record, session, pass } = launch;
        let confined = confined.map(Arc::new);
        let door = confined.clone().map(|confined| pass.open_door(confined, config.clone(), &recipe));
        let cgroup = session.and_then(|session| cgroup::create(&config, &session));
        spawn(program.in_cgroup(cgroup), record, setup, confined, door)
            .map_err(|error| Code::StartupFailed.error(format!("cannot start omp in {}: {error}", recipe.cwd)))
    }
}

fn spawn(
    program: Program,
    record_path: PathBuf,
    setup: Option<Scratch>,
    confined: Option<Arc<Confined>>,
    door: Option<Door>,
) -> io::Result<Worker> {
    // A socket pair costs far less CPU than a pipe, at the rate at which omp writes.
    let (stdout, omps_end) = UnixStream::pair()?;
    stdout.set_nonblocking(true)?;
    setsockopt(&omps_end, sockopt::SndBuf, &SOCKET_BYTES)?;
    let (mut keeper, lifeline) = program.recorded(record_path.clone()).spawn(OwnedFd::from(omps_end).into())?;
    let stdin = Box::new(keeper.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?);
    let record = File::open(&record_path).ok();
    Ok(Worker {
        stdin,
        stdout,
        process: Some(Process { keeper, lifeline, record_path, record, setup, confined, door }),
    })
}
