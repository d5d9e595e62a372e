//! The namespaces. They need no privilege, because a user namespace owns the others.

use std::{fs, io};

use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::unistd::{getegid, geteuid, setsid};

/// The user keeps their ids, so files have the same owner inside and outside.
pub fn make_for_children() -> io::Result<()> {
    let user = geteuid();
    let group = getegid();
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// The outer half stays out of these, since it needs the host's /proc.
pub fn enter() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC)?;
    // Its group would have no id in here.
    setsid()?;
    // Keeps the program from its memory and its descriptors, one of which is the proof.
    Ok(prctl::set_dumpable(false)?)
}
