//! What a service manager expects: readiness, a watchdog, and a divided cgroup. Outside one, none of it does anything.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use lemon_omp_actors::Supervisor;
use sd_notify::NotifyState;

use crate::blocking;

/// Sending blocks while the manager's queue is full, so it stays off the runtime's thread.
pub async fn notify(state: NotifyState<'static>) {
    if let Err(error) = blocking(move || sd_notify::notify(&[state])).await {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// A tree that is stuck does not answer, so the watchdog starves and systemd restarts the service.
pub async fn report_life(supervisor: Arc<Supervisor>) {
    notify(NotifyState::Ready).await;
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        if supervisor.answers().await {
            notify(NotifyState::Watchdog).await;
        }
        tokio::time::sleep(limit / 3).await;
    }
}

/// Returns the cgroup that workers' own go into. One that holds a process can hand no controller down, so the daemon
/// first moves into a child.
pub fn divide_cgroup() -> io::Result<PathBuf> {
    let root = own_cgroup()?;
    let controllers = fs::read_to_string(root.join("cgroup.controllers"))?;
    if !controllers.split_whitespace().any(|controller| controller == "memory") {
        return Err(io::Error::other("no memory controller"));
    }
    fs::create_dir_all(root.join("daemon"))?;
    fs::write(root.join("daemon/cgroup.procs"), "0")?;
    fs::write(root.join("cgroup.subtree_control"), "+memory")?;
    Ok(root)
}

fn own_cgroup() -> io::Result<PathBuf> {
    let cgroups = fs::read_to_string("/proc/self/cgroup")?;
    match cgroups.lines().find_map(|line| line.strip_prefix("0::/")) {
        None | Some("") => Err(io::Error::other("no cgroup v2 of its own")),
        Some(own) => Ok(Path::new("/sys/fs/cgroup").join(own)),
    }
}
