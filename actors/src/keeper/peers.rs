//! Whether the other end of a connection is a worker, which must not answer its own approvals.

use rustix::process::{Pid, getpid};

use super::proc::{Census, Process};

/// A process and those above it. `None` if one of them went while they were read.
fn lineage(pid: Pid) -> Option<Vec<Process>> {
    let mut line = vec![Process::read(pid)?];
    while let Some(parent) = line.last()?.parent {
        match Process::read(parent) {
            Some(parent) => line.push(parent),
            // /proc may hide other users' processes, and a keeper is never another user's.
            None if Process::read(line.last()?.pid)?.parent == Some(parent) => break,
            None => return None,
        }
    }
    Some(line)
}

/// A keeper that this process itself runs under does not count.
fn keepers_above_us() -> Vec<Pid> {
    lineage(getpid()).into_iter().flatten().filter(|process| process.is_keeper).map(|keeper| keeper.pid).collect()
}

/// For a process of this user. One that is already gone counts as a worker, because its child may have its socket.
pub fn is_worker(pid: i32) -> bool {
    // Zero is a process outside our namespace, where no descendant can be.
    let Some(pid) = Pid::from_raw(pid.max(0)) else { return false };
    let Some(line) = (0..3).find_map(|_| lineage(pid)) else { return true };
    line.iter().any(|process| process.is_keeper && !keepers_above_us().contains(&process.pid))
}

/// Whether a worker holds the local TCP socket that goes from port `from` to port `to`. It blocks while it reads /proc.
pub fn is_worker_on_port(from: u16, to: u16) -> bool {
    let (from, to) = (format!(":{from:04X}"), format!(":{to:04X}"));
    let (all, ours) = (Census::take(), keepers_above_us());
    let keepers = all.all().filter(|process| process.is_keeper && !ours.contains(&process.pid));
    let held = keepers
        .flat_map(|keeper| all.descendants(keeper.pid))
        .flat_map(|worker| {
            std::fs::read_dir(format!("/proc/{}/fd", worker.pid.as_raw_pid())).into_iter().flatten().flatten()
        })
        .filter_map(|descriptor| {
            Some(
                std::fs::read_link(descriptor.path())
                    .ok()?
                    .to_str()?
                    .strip_prefix("socket:[")?
                    .strip_suffix(']')?
                    .to_owned(),
            )
        });
    let held: Vec<_> = held.collect();
    let is_held = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that nobody has open any more has the inode 0.
        [_, local, remote, _, _, _, _, _, _, inode, ..] => {
            local.ends_with(&from) && remote.ends_with(&to) && (inode == "0" || held.iter().any(|known| known == inode))
        }
        _ => false,
    };
    !held.is_empty()
        && ["tcp", "tcp6"].iter().any(|table| {
            std::fs::read_to_string(format!("/proc/net/{table}")).is_ok_and(|rows| rows.lines().any(is_held))
        })
}
