//! How the daemon becomes the program that is installed now.
//!
//! It replaces itself with `exec`, so its process id, its log and its place under systemd all stay. The new program
//! inherits the daemon's lock, its socket, and a file in memory with all that must not be written to the disk.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lemon_omp_actors::{RestartHandover, Successor};
use lemon_omp_protocol::api::wire::{CallerEnvironment, Shell};
use lemon_omp_protocol::api::{Error, Result, failure};
use lemon_omp_settings::environment;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use serde::{Deserialize, Serialize};

use crate::rehearsal::{self, RunningDaemon};
use crate::socket::{InheritedSocket, UnixSocket};

const HANDOVER_FLAG: &str = "--handover=";
/// Longer than a keeper takes to end all below it.
const CHILDREN_TIMEOUT: Duration = Duration::from_secs(5);

/// What the next program needs of this process.
pub struct Succession {
    pub program: PathBuf,
    /// Where the relative paths of its flags and variables start.
    pub folder: PathBuf,
    pub is_on_demand: bool,
    /// A daemon that was started on demand has it as stdin instead.
    pub lock: Option<ManuallyDrop<File>>,
    pub cgroup: Option<PathBuf>,
    pub running: RunningDaemon,
}

/// One version writes it and a later one reads it, so only add fields that may be missing.
#[derive(Serialize, Deserialize)]
struct HandoverFile {
    program: OsString,
    lock: Option<RawFd>,
    socket: RawFd,
    socket_path: PathBuf,
    cgroup: Option<PathBuf>,
    supervisor: RestartHandover,
}

/// What the program before this one has left it. Without a restart, all is empty.
#[derive(Default)]
pub struct Inheritance {
    pub program: Option<PathBuf>,
    pub lock: Option<File>,
    pub socket: Option<InheritedSocket>,
    pub cgroup: Option<PathBuf>,
    pub supervisor: RestartHandover,
}

impl Successor for Succession {
    fn rehearse<'a>(&'a self, caller: Option<&'a CallerEnvironment>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let shell = caller.and_then(|caller| caller.shell.clone());
            let command = self.command(&self.program, shell.as_ref()).await;
            rehearsal::run(command, &self.running).await
        })
    }
}

impl Succession {
    /// Returns only if no program can be run.
    pub async fn exec(&self, supervisor: RestartHandover, socket: &UnixSocket) -> Error {
        let shell = supervisor.asked_by().and_then(|caller| caller.shell.clone());
        let mut installed = self.command(&self.program, shell.as_ref()).await;
        let mut running = self.command(Path::new("/proc/self/exe"), shell.as_ref()).await;
        let file = match self.write_handover(supervisor, socket) {
            Ok(file) => file,
            Err(error) => return failure(format!("cannot hand over to the new program: {error}")),
        };
        let flag = format!("{HANDOVER_FLAG}{}", file.as_raw_fd());

        tracing::info!(program = %self.program.display(), "restarting");
        let error = installed.arg(&flag).exec();
        tracing::error!(%error, "cannot run the installed program any more; going on with the old one");
        let error = running.arg0(&self.program).arg(&flag).exec();
        failure(format!("cannot restart: {error}"))
    }

    /// The command line that this daemon was started with. One that was started on demand takes its variables from
    /// the command that restarts it, as it did from the one that started it.
    async fn command(&self, program: &Path, shell: Option<&Shell>) -> Command {
        let is_handover = |argument: &OsString| argument.as_encoded_bytes().starts_with(HANDOVER_FLAG.as_bytes());
        let mut command = Command::new(program);
        command.args(std::env::args_os().skip(1).filter(|argument| !is_handover(argument)));
        let mut folder = self.folder.clone();
        if let Some(shell) = shell.filter(|_| self.is_on_demand) {
            command.env_clear().envs(environment::for_daemon(shell.variables.iter().cloned()));
            folder.clone_from(&shell.folder);
        }
        if let Ok(folder) = crate::blocking(move || folder.canonicalize()).await {
            command.current_dir(folder);
        }
        command
    }

    /// No worker runs any more, so none inherits these descriptors.
    fn write_handover(&self, supervisor: RestartHandover, socket: &UnixSocket) -> io::Result<File> {
        let content = HandoverFile {
            program: self.program.clone().into(),
            lock: self.lock.as_deref().map(keep_through_exec).transpose()?,
            socket: keep_through_exec(&socket.listener)?,
            socket_path: socket.file.path.clone(),
            cgroup: self.cgroup.clone(),
            supervisor,
        };
        let mut writer = BufWriter::new(File::from(memfd_create("lemon-omp-handover", MFdFlags::empty())?));
        serde_json::to_writer(&mut writer, &content)?;
        let mut file = writer.into_inner()?;
        file.rewind()?;
        Ok(file)
    }
}

impl Inheritance {
    /// Call it before any program is started.
    pub async fn receive(descriptor: RawFd) -> io::Result<Self> {
        let file = File::from(adopt(descriptor)?);
        let content: HandoverFile = serde_json::from_reader(BufReader::new(file))?;
        let inheritance = Self {
            program: Some(content.program.into()),
            lock: content.lock.map(adopt).transpose()?.map(File::from),
            socket: Some(InheritedSocket { descriptor: adopt(content.socket)?, path: content.socket_path }),
            cgroup: content.cgroup,
            supervisor: content.supervisor,
        };
        // What is still there by then is no keeper, and not ours to end.
        let _ = tokio::time::timeout(CHILDREN_TIMEOUT, reap_children()).await;
        Ok(inheritance)
    }
}

fn keep_through_exec(descriptor: &impl AsFd) -> io::Result<RawFd> {
    fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(descriptor.as_fd().as_raw_fd())
}

fn adopt(descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: a plain system call, which fails for a descriptor that is not open.
    nix::errno::Errno::result(unsafe { nix::libc::fcntl(descriptor, nix::libc::F_SETFD, nix::libc::FD_CLOEXEC) })?;
    // SAFETY: the program before this one left it open for us, and nothing else in this process knows it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// The old program's last keepers, such as that of its scripts, end as its pipes close. Nobody else would reap them.
async fn reap_children() {
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)) {
        if status == WaitStatus::StillAlive {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}
