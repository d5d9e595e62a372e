//! The keeper itself: one thread, one poll loop, one deadline.
//!
//! It forks once. The inner half runs the program; the outer half keeps the inner in just the same way. Both are
//! subreapers, so whichever half is killed, the other has every descendant and sweeps. In a full sandbox the inner half
//! is also process 1, so the kernel ends them all with it.
//!
//! Any stage of the [table](super::table) ends once `waitpid` finds no child. Nothing else is proof: processes fork while /proc is read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{self, ForkResult, Pid};
use rustix::process::{WaitOptions, wait};

use super::confine::{self, Restraints};
use super::signals::best_effort;
use super::table::{Action, CLOSE_GRACE, Event, Stage, step};
use super::{HURRY, NAME, ORDERS_VARIABLE, Orders, STOP, reset_signals, signals};

const LONGEST_KILL_PAUSE: Duration = Duration::from_secs(1);
const CANNOT_RUN: i32 = 127;

/// Returns the program's exit status.
pub fn run() -> i32 {
    start().unwrap_or_else(|error| {
        best_effort(writeln!(io::stderr(), "error: {error}"));
        CANNOT_RUN
    })
}

fn start() -> io::Result<i32> {
    let orders: Orders = serde_json::from_str(&std::env::var(ORDERS_VARIABLE).map_err(io::Error::other)?)?;
    let lifeline = File::from(adopt(orders.lifeline)?);
    let record = orders.record.map(adopt).transpose()?.map(File::from);
    let supervisor =
        orders.sandbox.as_ref().map(|sandbox| adopt(sandbox.supervisor)).transpose()?.map(UnixStream::from);
    let cgroup = orders.cgroup.as_ref().and_then(|procs| File::create(procs).ok());
    let name = if orders.is_for_operator { super::OPERATORS_NAME } else { NAME };
    prctl::set_name(&std::ffi::CString::new(name)?)?;
    // SAFETY: the default action is no handler. An inherited SIG_IGN would hide every child's status.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let watched = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    watched.thread_block()?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    prctl::set_child_subreaper(true)?;
    if let Some(sandbox) = &orders.sandbox {
        confine::before_fork(&sandbox.policy)?;
    }

    let outer = Pid::this();
    // SAFETY: `enter` runs before any thread is started.
    let fork = unsafe { unistd::fork() }?;
    let is_outer = fork.is_parent();
    let lifeline = Some(lifeline).filter(|_| !is_outer);
    let supervisor = supervisor.filter(|_| !is_outer);
    let child = match fork {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            let restraints = become_inner(&orders, outer, supervisor.as_ref())?;
            spawn(&orders, cgroup, restraints)?
        }
    };
    // Copies of the program's pipes would keep their readers from ever seeing an end.
    best_effort(unistd::dup2_stdin(&null));
    best_effort(unistd::dup2_stdout(&null));
    best_effort(unistd::dup2_stderr(&null));
    best_effort(unistd::chdir("/"));
    let grace = orders.grace.unwrap_or(CLOSE_GRACE);
    let keeper = Keeper { child, is_outer, code: None, stage: Stage::Running, signals, lifeline, supervisor, grace };
    let (code, signal) = keeper.keep();
    if let Some(mut record) = record {
        best_effort(record.write_all(format!("{code} {signal}\n").as_bytes()));
    }
    if !is_outer && Pid::parent() == outer {
        // A stopped outer half would hold the record's lock for ever.
        best_effort(kill(outer, Signal::SIGCONT));
    }
    Ok(code)
}

fn adopt(descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the supervisor left this descriptor open for us, and nothing else in this process knows it.
    let file = unsafe { OwnedFd::from_raw_fd(descriptor) };
    fcntl(&file, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    Ok(file)
}

fn become_inner(orders: &Orders, outer: Pid, supervisor: Option<&UnixStream>) -> io::Result<Option<Restraints>> {
    prctl::set_child_subreaper(true)?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    // Process 1 cannot see its parent. If that has just been killed, the lifeline ends it.
    if Pid::this().as_raw() != 1 && Pid::parent() != outer {
        return Err(io::Error::other("the keeper was killed"));
    }
    let sandbox = orders.sandbox.as_ref().zip(supervisor);
    sandbox.map(|(sandbox, supervisor)| confine::after_fork(&sandbox.policy, supervisor)).transpose()
}

fn spawn(orders: &Orders, cgroup: Option<File>, mut restraints: Option<Restraints>) -> io::Result<Pid> {
    let mut command = Command::new(&orders.program);
    // A group of its own, so that a `kill 0` in there misses the keeper.
    command.args(&orders.arguments).env_remove(ORDERS_VARIABLE).process_group(0);
    // SAFETY: the keeper has one thread, so its child may call anything.
    unsafe {
        command.pre_exec(move || {
            // Zero names the writer. If that fails, the sampled figure holds the limit.
            if let Some(mut procs) = cgroup.as_ref() {
                best_effort(procs.write(b"0"));
            }
            if let Some(restraints) = &mut restraints {
                restraints.apply()?;
            }
            reset_signals()
        })
    };
    let child = command
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot run {}: {error}", orders.program.display())))?;
    Ok(Pid::from_raw(child.id() as i32))
}

/// Which of them can be read.
fn until_readable<const N: usize>(sources: [Option<BorrowedFd>; N], timeout: Option<PollTimeout>) -> [bool; N] {
    let mut watched: Vec<_> = sources.iter().flatten().map(|source| PollFd::new(*source, PollFlags::POLLIN)).collect();
    best_effort(poll(&mut watched, timeout));
    let mut results = watched.iter().map(|source| source.any() == Some(true));
    sources.map(|source| source.and_then(|_| results.next()) == Some(true))
}

struct Keeper {
    child: Pid,
    is_outer: bool,
    code: Option<i32>,
    stage: Stage,
    signals: SignalFd,
    lifeline: Option<File>,
    /// Asks for sockets inside the sandbox.
    supervisor: Option<UnixStream>,
    grace: Duration,
}

impl Keeper {
    /// Returns the child's exit status, and the strongest signal that was sent.
    fn keep(mut self) -> (i32, &'static str) {
        while self.reap() {
            let Some(event) = self.next_event() else { continue };
            let (stage, action) = step(self.stage, event, Instant::now(), self.grace);
            self.stage = stage;
            match action {
                Action::Wait => {}
                Action::TerminateDescendants => signals::terminate_descendants(),
                Action::KillChildren => signals::kill_children(),
            }
        }
        let signal = match self.stage {
            Stage::Running | Stage::Closing { .. } => "",
            Stage::Terminating { .. } => "SIGTERM",
            Stage::Killing { .. } => "SIGKILL",
        };
        (self.code.unwrap_or(CANNOT_RUN), signal)
    }

    /// Returns whether any child is left. It takes only so many at once, or a fast forker would never let it return.
    fn reap(&mut self) -> bool {
        for _ in 0..4096 {
            match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Err(error) => return error != rustix::io::Errno::CHILD,
                Ok(None) => break,
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.child.as_raw() && self.code.is_none() => {
                    self.code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                    // The outer half wakes a stopped inner one. A stopped program is left as someone wanted it.
                    if status.stopped() && self.is_outer {
                        best_effort(kill(self.child, Signal::SIGCONT));
                    }
                }
                Ok(Some(_)) => {}
            }
        }
        true
    }

    /// `None` where only the children need another look.
    fn next_event(&mut self) -> Option<Event> {
        let patience = match self.stage {
            Stage::Running | Stage::Closing { .. } if self.code.is_some() => return Some(Event::ChildExited),
            Stage::Running => None,
            Stage::Closing { until } | Stage::Terminating { until } if until <= Instant::now() => {
                return Some(Event::Timeout);
            }
            Stage::Closing { until } | Stage::Terminating { until } => {
                Some(until.saturating_duration_since(Instant::now()))
            }
            Stage::Killing { since } => Some((since.elapsed() / 10).min(LONGEST_KILL_PAUSE)),
        };
        let timeout = patience.and_then(|patience| PollTimeout::try_from(patience + Duration::from_millis(1)).ok());
        let lifeline = self.lifeline.as_ref().map(AsFd::as_fd);
        let supervisor = self.supervisor.as_ref().map(AsFd::as_fd);
        let [_, has_order, has_request] = until_readable([Some(self.signals.as_fd()), lifeline, supervisor], timeout);
        if has_order {
            return Some(self.read_lifeline());
        }
        if has_request {
            self.supervisor.take_if(|supervisor| confine::answer_request(supervisor).is_err());
        }
        match self.signals.read_signal() {
            Ok(Some(signal)) if signal.ssi_signo != Signal::SIGCHLD as u32 => Some(Event::Signalled),
            _ => matches!(self.stage, Stage::Killing { .. }).then_some(Event::Timeout),
        }
    }

    fn read_lifeline(&mut self) -> Event {
        let mut order = [STOP];
        if let Some(lifeline) = &mut self.lifeline
            && lifeline.read_exact(&mut order).is_err()
        {
            self.lifeline = None;
        }
        if order == [HURRY] { Event::Hurry } else { Event::Stop }
    }
}
