//! Looking at processes from outside, by other means than the keeper's.

use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    /// Its arguments, joined by blanks.
    pub command: String,
}

fn read(pid: i32, file: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

/// A value of `/proc/PID/status`.
pub fn status(pid: i32, key: &str) -> Option<String> {
    value_in(&read(pid, "status"), key)
}

fn value_in(status: &str, key: &str) -> Option<String> {
    status.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

impl Process {
    /// A zombie counts as gone.
    pub fn find(pid: i32) -> Option<Self> {
        let status = read(pid, "status");
        value_in(&status, "State").filter(|state| !state.starts_with(['Z', 'X']))?;
        let command = read(pid, "cmdline").replace('\0', " ").trim_end().to_owned();
        Some(Self { pid, parent: value_in(&status, "PPid")?.parse().ok()?, name: value_in(&status, "Name")?, command })
    }

    pub fn environment(&self) -> Vec<String> {
        read(self.pid, "environ").split_terminator('\0').map(str::to_owned).collect()
    }

    /// Whether that path is a mount point, as this process sees it.
    pub fn has_mount(&self, path: &Path) -> bool {
        let namespace = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
        if namespace(&self.pid.to_string()) == namespace("self") {
            return false;
        }
        read(self.pid, "mountinfo").lines().any(|mount| mount.split(' ').nth(4) == path.to_str())
    }

    /// The gateway is an omp too, but has no bridge.
    pub fn is_worker(&self) -> bool {
        self.command.contains("--lemon-bridge")
    }

    pub fn is_gateway(&self) -> bool {
        self.command.ends_with("gateway/main.ts")
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.name == self.name)
    }

    pub fn children(&self) -> Vec<Self> {
        all().filter(|process| process.parent == self.pid).collect()
    }

    pub fn descendants(&self) -> Vec<Self> {
        let everyone: Vec<_> = all().collect();
        let (mut found, mut parents) = (Vec::new(), vec![self.pid]);
        while let Some(parent) = parents.pop() {
            for child in everyone.iter().filter(|process| process.parent == parent) {
                parents.push(child.pid);
                found.push(child.clone());
            }
        }
        found
    }

    /// Only ever for a process that the test started, or a descendant of one.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid), signal).expect("the process is there");
    }
}

pub fn all() -> impl Iterator<Item = Process> {
    let entries = std::fs::read_dir("/proc").expect("/proc is mounted").flatten();
    entries.filter_map(|entry| Process::find(entry.file_name().to_str()?.parse().ok()?))
}
