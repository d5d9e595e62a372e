//! Processes, as /proc shows them.

use std::collections::HashMap;

use rustix::process::Pid;

#[derive(Clone, Copy)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    /// With the id, this names one process for good.
    pub start_time: u64,
    pub is_keeper: bool,
    /// Its own, and that of the children that it has reaped.
    pub cpu_ticks: u64,
    pub resident_pages: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
        // The name before the fields may hold anything, parentheses too.
        let (name, fields) = stat.split_at(memchr::memrchr(b')', &stat)?);
        let fields: Vec<_> = str::from_utf8(&fields[1..]).ok()?.split_whitespace().collect();
        let id = |field: usize| Pid::from_raw(fields.get(field)?.parse::<i32>().ok()?.max(0));
        let number = |field: usize| fields.get(field)?.parse::<u64>().ok();
        let is_keeper = name.strip_suffix(super::NAME.as_bytes()).is_some_and(|rest| rest.ends_with(b" ("));
        Some(Self {
            pid,
            parent: id(1),
            group: id(2),
            start_time: number(19)?,
            is_keeper,
            cpu_ticks: (11..15).filter_map(number).sum(),
            resident_pages: number(21)?,
        })
    }
}

/// Highest id first, and read as late as possible: that is where a process that keeps forking is.
pub fn processes() -> impl Iterator<Item = Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids: Vec<_> = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect();
    ids.into_iter().rev().filter_map(Process::read)
}

/// Every process by its parent, from one reading of /proc.
pub struct Census(HashMap<Option<Pid>, Vec<Process>>);

impl Census {
    pub fn take() -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for process in processes() {
            children.entry(process.parent).or_default().push(process);
        }
        Self(children)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Process> {
        self.0.values().flatten()
    }

    /// Parents before their children.
    pub(super) fn descendants(&self, root: Pid) -> Vec<Process> {
        let children = |parent| self.0.get(&Some(parent)).into_iter().flatten().copied();
        let mut found: Vec<_> = children(root).collect();
        let mut next = 0;
        while let Some(parent) = found.get(next).copied() {
            // An older child belongs to an earlier process with the same id.
            found.extend(
                children(parent.pid).filter(|child| child.start_time >= parent.start_time && child.pid != root),
            );
            next += 1;
        }
        found
    }
}
