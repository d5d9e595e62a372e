//! Signals this process's descendants, and never anything else, though process ids are reused.

use std::collections::HashMap;

use rustix::process::{
    Pid, PidfdFlags, Signal, getpgrp, getpid, kill_process, kill_process_group, pidfd_open, pidfd_send_signal,
};

#[derive(Clone, Copy)]
struct Process {
    pid: Pid,
    parent: Option<Pid>,
    group: Option<Pid>,
    /// With the id, this names one process for good.
    start_time: u64,
}

impl Process {
    fn read(pid: Pid) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
        // The name before the fields may hold anything, parentheses too.
        let fields: Vec<_> =
            str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?.split_whitespace().collect();
        let id = |field: usize| Pid::from_raw(fields.get(field)?.parse::<i32>().ok()?.max(0));
        Some(Self { pid, parent: id(1), group: id(2), start_time: fields.get(19)?.parse().ok()? })
    }
}

/// Highest id first, and read as late as possible: that is where a process that keeps forking is.
fn processes() -> impl Iterator<Item = Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids: Vec<_> = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect();
    ids.into_iter().rev().filter_map(Process::read)
}

/// SIGCONT follows, so that a stopped process can act on the SIGTERM.
pub fn terminate_descendants() {
    let mut children = HashMap::<_, Vec<_>>::new();
    for process in processes() {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = children.remove(&Some(getpid())).unwrap_or_default();
    while let Some(process) = found.pop() {
        let below = children.remove(&Some(process.pid)).into_iter().flatten();
        found.extend(below.filter(|child| child.start_time >= process.start_time));
        if let Ok(handle) = pidfd_open(process.pid, PidfdFlags::empty())
            && Process::read(process.pid).is_some_and(|now| now.start_time == process.start_time)
        {
            let _ = (pidfd_send_signal(&handle, Signal::TERM), pidfd_send_signal(&handle, Signal::CONT));
        }
    }
}

/// One round. Only direct children are killed, whose ids nobody can take until we reap them; theirs come to us for
/// the next round. Killing a child's whole group at once also catches a process that forks faster than we can look.
pub fn kill_children() {
    let (me, my_group) = (getpid(), getpgrp());
    for child in processes().filter(|process| process.parent == Some(me)) {
        // The keeper leads a session, so every group that a descendant can join holds only descendants.
        if let Some(group) = child.group.filter(|group| *group != my_group && !group.is_init()) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let _ = kill_process(child.pid, Signal::KILL);
    }
}
