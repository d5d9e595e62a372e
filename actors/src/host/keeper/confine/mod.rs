//! How a keeper enforces a [`Policy`], in three steps.
//!
//! 1. Before it forks, it makes the namespaces in which its inner half will be process 1.
//! 2. The inner half builds the new root and the loopback, and hands the doors to the supervisor.
//! 3. Between fork and exec, the program gives up all that could undo this.
//!
//! At the level `files` there is only the last step, which then includes Landlock.

mod doors;
mod kernel_files;
mod mounting;
mod namespaces;
mod path_rules;
mod privileges;
mod root;

use std::fmt::Display;
use std::io;
use std::os::unix::net::UnixStream;

pub use doors::{answer_request, receive_sockets, request_sockets};
use lemon_omp_protocol::sandbox::Policy;
pub use privileges::Restraints;

use crate::api::SandboxLevel;

pub fn before_fork(policy: &Policy) -> io::Result<()> {
    if policy.level == SandboxLevel::Full {
        namespaces::make_for_children().map_err(failed("make namespaces"))?;
    }
    Ok(())
}

/// For the inner half. Returns what the program is to put on itself.
pub fn after_fork(policy: &Policy, supervisor: &UnixStream) -> io::Result<Restraints> {
    if policy.level != SandboxLevel::Full {
        let rules = path_rules::of(&policy.mounts).map_err(failed("use Landlock"))?;
        let restraints = Restraints::new(Some(rules), None)?;
        doors::send_none(supervisor)?;
        return Ok(restraints);
    }
    namespaces::enter().map_err(failed("make namespaces"))?;
    root::build(policy)?;
    let restraints = Restraints::new(None, Some(policy.max_processes))?;
    doors::open(supervisor, &policy.local_doors).map_err(failed("set up the loopback"))?;
    Ok(restraints)
}

fn failed<E: Display>(step: impl Display) -> impl FnOnce(E) -> io::Error {
    move |cause| io::Error::other(format!("the sandbox cannot {step}: {cause}"))
}
