//! Every program that the supervisor starts runs under a keeper, which ends all that the program leaves behind.
//!
//! The keeper is this same executable, started under another name. It holds one end of a pipe, the *lifeline*; when
//! the other end closes, for any reason, it escalates from waiting to SIGTERM to SIGKILL until it has no descendant.

mod census;
mod confine;
mod inherited;
mod peers;
mod proc;
mod process;
mod program;
mod record;
mod signals;
mod table;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use census::kibibytes;
pub(crate) use confine::{receive_sockets, request_sockets};
pub use inherited::reset_signals;
use lemon_omp_protocol::sandbox::Policy;
pub use peers::{is_worker, is_worker_at};
pub(crate) use proc::Census;
pub(crate) use program::{Lifeline, Output, Program, read_into, read_tail, reap};
pub(crate) use record::{Report, await_report, await_report_in};
use serde::{Deserialize, Serialize};

use crate::host::{Config, checkout};

/// Neither `pkill lemon` nor `pkill omp` matches it, so a kill by name leaves the keepers to clean up.
const NAME: &str = "worker-keeper";
/// What /proc calls the keeper of the operator's own command, so that its descendants do not count as workers.
const OPERATORS_NAME: &str = "command-keeper";
/// The orders travel in the environment for the same reason: `pkill -f` reads the command line.
const ORDERS_VARIABLE: &str = "LEMON_OMP_KEEPER_ORDERS";

/// The two bytes that a lifeline carries.
const STOP: u8 = b's';
const HURRY: u8 = b'k';

static ENTERED: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
struct Orders {
    program: OsString,
    arguments: Vec<OsString>,
    lifeline: RawFd,
    record: Option<RawFd>,
    /// A `cgroup.procs` for the program to join.
    cgroup: Option<PathBuf>,
    /// How long the program may go on once the lifeline has closed, where that is not the usual time.
    grace: Option<std::time::Duration>,
    is_for_operator: bool,
    sandbox: Option<SandboxOrders>,
}

#[derive(Serialize, Deserialize)]
struct SandboxOrders {
    policy: Policy,
    /// A socket to the supervisor, for the sandbox's doors.
    supervisor: RawFd,
}

/// Call this first in `main`, before any thread starts. In a process that was started as a keeper, or for the
/// last step of a merge, it never returns.
pub fn enter() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(process::run());
    }
    if std::env::var_os(checkout::ROLE_VARIABLE).is_some() {
        std::process::exit(checkout::run());
    }
    ENTERED.store(true, Ordering::Relaxed);
}

pub(crate) fn is_available(config: &Config) -> bool {
    config.keeper.as_ref().map_or(ENTERED.load(Ordering::Relaxed), |path| path.is_file())
}
