//! The supervisor's side: starting a program under a keeper.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use lemon_omp_protocol::omp::StderrTail;
use lemon_omp_protocol::sandbox::Policy;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::record::NewRecord;
use super::signals::best_effort;
use super::{HURRY, NAME, ORDERS_VARIABLE, Orders, STOP, SandboxOrders, record};
use crate::host::{Config, blocking};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const WAKE_INTERVAL: Duration = Duration::from_millis(500);

pub struct Program {
    keeper: Command,
    orders: Orders,
    record: Option<PathBuf>,
    /// The supervisor's variables, or its sandbox's.
    environment: BTreeMap<OsString, OsString>,
    /// The keeper's end of the socket for its sandbox's doors.
    doors: Option<UnixStream>,
}

/// Dropping it is the same as [`stop`](Self::stop).
pub struct Lifeline(PipeWriter);

impl Lifeline {
    pub fn stop(&mut self) {
        best_effort(self.0.write(&[STOP]));
    }

    /// Goes straight to SIGKILL.
    pub fn hurry(&mut self) {
        best_effort(self.0.write(&[HURRY]));
    }
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: StderrTail,
}

impl Output {
    /// The output, or what the program gave as its reason to fail.
    pub fn success(self) -> Result<Vec<u8>, String> {
        let mut stdout = StderrTail::default();
        stdout.push(&self.stdout);
        let said = self.stderr.text().unless_blank().or_else(|| stdout.text().unless_blank());
        match (self.code, said) {
            (Some(0), _) => Ok(self.stdout),
            (_, Some(said)) => Err(said.to_string()),
            (Some(code), None) => Err(format!("exit status {code}")),
            (None, None) => Err("it was killed".to_owned()),
        }
    }
}

impl Program {
    pub fn new(config: &Config, program: impl AsRef<OsStr>, folder: &Path) -> Self {
        let mut keeper = Command::new(executable(config));
        keeper.arg0(NAME).current_dir(folder).env_clear().env("PWD", folder);
        let orders = Orders {
            program: program.as_ref().to_owned(),
            arguments: Vec::new(),
            lifeline: -1,
            record: None,
            cgroup: None,
            grace: None,
            is_for_operator: false,
            sandbox: None,
        };
        let environment = config.worker_environment().map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { keeper, orders, record: None, environment, doors: None }
    }

    /// The keeper's own executable, for a role that [`enter`](super::enter) knows.
    pub fn ourselves(config: &Config) -> Self {
        Self::new(config, executable(config), Path::new("/"))
    }

    /// For a program that should finish though its supervisor has died.
    pub fn with_grace(mut self, grace: Duration) -> Self {
        self.orders.grace = Some(grace);
        self
    }

    /// It may use the daemon. A worker gains nothing by starting such a keeper, because its own stays above it.
    pub fn for_the_operator(mut self) -> Self {
        self.orders.is_for_operator = true;
        self
    }

    pub fn arguments(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.orders.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.keeper.env(name, value);
        self
    }

    /// What [`variable`](Self::variable) sets is added to `environment`, as it is to the supervisor's.
    pub(crate) fn confined(
        mut self,
        policy: Policy,
        environment: BTreeMap<OsString, OsString>,
        doors: UnixStream,
    ) -> Self {
        self.orders.sandbox = Some(SandboxOrders { policy, supervisor: doors.as_raw_fd() });
        self.environment = environment;
        self.doors = Some(doors);
        self
    }

    pub fn in_cgroup(mut self, procs: Option<PathBuf>) -> Self {
        self.orders.cgroup = procs;
        self
    }

    /// Has the keeper leave its proof in this file.
    pub fn recorded(mut self, path: PathBuf) -> Self {
        self.record = Some(path);
        self
    }

    /// The child is the keeper's outer half, with stdin and stderr as pipes. It blocks.
    pub fn spawn(self, stdout: Stdio) -> io::Result<(Child, Lifeline)> {
        let record = self.record.as_deref().map(record::create).transpose()?;
        self.spawn_with(record, stdout)
    }

    /// The same, with stdout as a pipe too, and off the async threads.
    pub async fn start(self) -> io::Result<(Child, Lifeline)> {
        // A step of its own, so that no keeper starts after its caller has left unless its record is already locked.
        let record = match self.record.clone() {
            Some(path) => Some(blocking(move || record::create(&path)).await?),
            None => None,
        };
        blocking(move || self.spawn_with(record, Stdio::piped())).await
    }

    fn spawn_with(mut self, record: Option<NewRecord>, stdout: Stdio) -> io::Result<(Child, Lifeline)> {
        let (far_end, lifeline) = io::pipe()?;
        self.orders.lifeline = far_end.as_raw_fd();
        self.orders.record = record.as_ref().map(NewRecord::descriptor);
        let inherited = [Some(self.orders.lifeline), self.orders.record, self.doors.as_ref().map(AsRawFd::as_raw_fd)];
        for (name, _) in self.keeper.as_std().get_envs() {
            self.environment.remove(name);
        }
        self.keeper.envs(&self.environment);
        self.keeper.env(ORDERS_VARIABLE, serde_json::to_string(&self.orders)?);
        self.keeper.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped());
        // SAFETY: setsid and fcntl are async-signal-safe, and the descriptors stay open until `spawn` has returned.
        unsafe {
            self.keeper.pre_exec(move || {
                nix::unistd::setsid()?;
                for descriptor in inherited.into_iter().flatten() {
                    fcntl(BorrowedFd::borrow_raw(descriptor), FcntlArg::F_SETFD(FdFlag::empty()))?;
                }
                Ok(())
            })
        };
        let keeper = self.keeper.spawn()?;
        if let Some(record) = record {
            record.leave_to_keeper();
        }
        Ok((keeper, Lifeline(lifeline)))
    }

    /// Runs it to its end. Past the time limit it is stopped, and that is waited for.
    pub async fn run(self, input: &[u8], limit: Duration) -> io::Result<Output> {
        self.run_until(input, limit, std::future::pending::<()>()).await
    }

    /// The same, and it is also stopped when `stop` completes.
    pub async fn run_until(self, input: &[u8], limit: Duration, stop: impl Future) -> io::Result<Output> {
        let (mut child, lifeline) = self.start().await?;
        let too_slow = || io::Error::new(io::ErrorKind::TimedOut, format!("it took longer than {limit:?}"));
        let output = tokio::select! {
            output = communicate(&mut child, input) => output,
            () = tokio::time::sleep(limit) => Err(too_slow()),
            _ = stop => Err(io::Error::other("the supervisor was stopped")),
        };
        drop(lifeline);
        if let Err(error) = reap(&mut child, async {}).await {
            tracing::warn!(%error, "cannot wait for a keeper");
        }
        output
    }
}

async fn communicate(child: &mut Child, input: &[u8]) -> io::Result<Output> {
    let stderr = child.stderr.take();
    let ((), stdout, stderr) =
        tokio::try_join!(write_input(child.stdin.take(), input), read_output(child.stdout.take()), async {
            Ok(read_tail(stderr).await)
        })?;
    let status = reap(child, async {}).await?;
    Ok(Output { code: status.code(), stdout, stderr })
}

async fn write_input(stdin: Option<ChildStdin>, input: &[u8]) -> io::Result<()> {
    let mut stdin = stdin.ok_or(io::ErrorKind::BrokenPipe)?;
    // A program need not read its input, and its exit status says how it went.
    best_effort(stdin.write_all(input).await);
    Ok(())
}

async fn read_output(stdout: Option<ChildStdout>) -> io::Result<Vec<u8>> {
    let stdout = stdout.ok_or(io::ErrorKind::BrokenPipe)?;
    let mut bytes = Vec::new();
    stdout.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await?;
    if bytes.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it printed more than {} MiB", MAX_OUTPUT_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Through /proc, it is this very build even after an upgrade has replaced the file.
fn executable(config: &Config) -> &Path {
    config.keeper.as_deref().unwrap_or(Path::new("/proc/self/exe"))
}

/// Waits for a keeper's outer half. Once the program is `done`, no inner half may be left to wake it if it is stopped.
pub async fn reap(keeper: &mut Child, done: impl Future) -> io::Result<ExitStatus> {
    let pid = keeper.id().map(|pid| Pid::from_raw(pid as i32));
    let wake = async {
        done.await;
        loop {
            tokio::time::sleep(WAKE_INTERVAL).await;
            // The id is still ours, as the child has not been reaped.
            if let Some(pid) = pid {
                best_effort(kill(pid, Signal::SIGCONT));
            }
        }
    };
    tokio::select! { biased; status = keeper.wait() => status, never = wake => never }
}

/// Reads to the end, in bounded memory.
pub async fn read_tail(stream: Option<impl AsyncRead + Unpin>) -> StderrTail {
    read_into(StderrTail::default(), stream).await
}

pub async fn read_into(mut tail: StderrTail, stream: Option<impl AsyncRead + Unpin>) -> StderrTail {
    let mut buffer = vec![0; 16 << 10];
    let Some(mut stream) = stream else { return tail };
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        tail.push(&buffer[..count]);
    }
    tail
}
