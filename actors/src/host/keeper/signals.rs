//! Signals this process's descendants, and never anything else, though process ids are reused.

use rustix::process::{
    PidfdFlags, Signal, getpgrp, getpid, kill_process, kill_process_group, pidfd_open, pidfd_send_signal,
};

use super::proc::{Census, Process, processes};

/// For a call whose failure changes nothing: its target is gone, or the next round does it again. A keeper has no
/// log, and must go on whatever fails.
pub fn best_effort<T, E>(_outcome: Result<T, E>) {}

/// SIGCONT follows, so that a stopped process can act on the SIGTERM.
pub fn terminate_descendants() {
    for process in Census::take().descendants(getpid()) {
        if let Ok(handle) = pidfd_open(process.pid, PidfdFlags::empty())
            && Process::read(process.pid).is_some_and(|now| now.start_time == process.start_time)
        {
            best_effort(pidfd_send_signal(&handle, Signal::TERM));
            best_effort(pidfd_send_signal(&handle, Signal::CONT));
        }
    }
}

/// One round. Only direct children are killed, whose ids nobody can take until we reap them; theirs come to us for
/// the next round. Killing a child's whole group at once also catches a process that forks faster than we can look.
pub fn kill_children() {
    let me = getpid();
    let my_group = getpgrp();
    for child in processes().filter(|process| process.parent == Some(me)) {
        // The keeper leads a session, so every group that a descendant can join holds only descendants.
        if let Some(group) = child.group.filter(|group| *group != my_group && !group.is_init()) {
            best_effort(kill_process_group(group, Signal::KILL));
        }
        best_effort(kill_process(child.pid, Signal::KILL));
    }
}
