//! What the processes below a keeper use.

use nix::unistd::{SysconfVar, sysconf};
use rustix::process::Pid;

use super::proc::{Census, Process};

pub struct ProcessTree(Vec<Process>);

impl Census {
    pub fn below(&self, keeper: u32) -> ProcessTree {
        ProcessTree(Pid::from_raw(keeper as i32).map(|keeper| self.descendants(keeper)).unwrap_or_default())
    }
}

fn constant(name: SysconfVar) -> u64 {
    sysconf(name).ok().flatten().unwrap_or(1) as u64
}

impl ProcessTree {
    fn own(&self) -> impl Iterator<Item = &Process> {
        self.0.iter().filter(|process| !process.is_keeper)
    }

    pub fn count(&self) -> u64 {
        self.own().count() as u64
    }

    pub fn resident_bytes(&self) -> u64 {
        self.own().map(|process| process.resident_pages).sum::<u64>() * constant(SysconfVar::PAGE_SIZE)
    }

    /// With each shared page split between those that share it.
    pub fn proportional_bytes(&self) -> u64 {
        self.own()
            .filter_map(|process| kibibytes(&format!("/proc/{}/smaps_rollup", process.pid.as_raw_pid()), "Pss"))
            .sum::<u64>()
            << 10
    }

    /// The keeper's inner half is included, because it inherits the time of the orphans that it reaps.
    pub fn cpu_ms(&self) -> u64 {
        self.0.iter().map(|process| process.cpu_ticks).sum::<u64>() * 1000 / constant(SysconfVar::CLK_TCK)
    }
}

/// The value of a `Key: 123 kB` line.
pub fn kibibytes(file: &str, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.trim().strip_suffix(" kB")?.parse().ok())
}
