//! Whether the other end of a connection is a worker, which must not answer its own approvals.

use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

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

/// Whether a worker holds the local TCP socket that goes from `from` to `to`. It blocks while it reads /proc.
pub fn is_worker_at(from: SocketAddr, to: SocketAddr) -> bool {
    let census = Census::take();
    let ours = keepers_above_us();
    let keepers = census.all().filter(|process| process.is_keeper && !ours.contains(&process.pid));
    let workers = keepers.flat_map(|keeper| census.descendants(keeper.pid));
    let held: Vec<_> = workers.flat_map(|worker| socket_inodes(worker.pid)).collect();
    // A socket that nobody has open any more has the inode 0.
    !held.is_empty() && inode(from, to).is_some_and(|inode| inode == "0" || held.contains(&inode))
}

fn socket_inodes(pid: Pid) -> impl Iterator<Item = String> {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| {
        let target = std::fs::read_link(descriptor.path()).ok()?;
        let inode = target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?;
        Some(inode.to_owned())
    })
}

/// The kernel walks all of a table's buckets as it is read, which takes milliseconds. So no more is read than needed.
fn inode(from: SocketAddr, to: SocketAddr) -> Option<String> {
    const ROW_BYTES: usize = 150;
    ["tcp", "tcp6"].into_iter().find_map(|table| {
        let spell = |address: SocketAddr| {
            let bytes = match (address.ip().to_canonical(), table) {
                (IpAddr::V4(ip), "tcp") => ip.octets().to_vec(),
                (IpAddr::V4(ip), _) => ip.to_ipv6_mapped().octets().to_vec(),
                (IpAddr::V6(_), "tcp") => return None,
                (IpAddr::V6(ip), _) => ip.octets().to_vec(),
            };
            let words: String =
                bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word))).collect();
            Some(format!("{words}:{:04X}", address.port()))
        };
        let ends = format!(" {} {} ", spell(from)?, spell(to)?);
        let rows = BufReader::with_capacity(ROW_BYTES, std::fs::File::open(format!("/proc/net/{table}")).ok()?).lines();
        rows.map_while(Result::ok).find(|row| row.contains(&ends))?.split_whitespace().nth(9).map(str::to_owned)
    })
}
