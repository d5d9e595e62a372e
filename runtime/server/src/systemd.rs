//! What a service manager expects: readiness, a watchdog, and a divided cgroup. Outside one, none of it does anything.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use lemon_omp_actors::Supervisor;
use sd_notify::NotifyState;

/// Sending blocks while the manager's queue is full, so it stays off the runtime's thread.
pub async fn tell(state: NotifyState<'static>) {
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || sd_notify::notify(&[state])).await {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// A tree that is stuck does not answer, so the watchdog starves and systemd restarts the service.
pub async fn report_life(supervisor: Arc<Supervisor>) {
    tell(NotifyState::Ready).await;
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        if supervisor.answers().await {
            tell(NotifyState::Watchdog).await;
        }
        tokio::time::sleep(limit / 3).await;
    }
}

/// Returns the cgroup that workers' own go into. One that holds a process can hand no controller down, so the daemon
/// first moves into a child.
pub fn divide_cgroup() -> io::Result<PathBuf> {
    let missing = |what| io::Error::other(format!("no {what}"));
    let own = fs::read_to_string("/proc/self/cgroup")?;
    let own = own
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))
        .filter(|own| !own.is_empty())
        .ok_or_else(|| missing("cgroup v2 of its own"))?;
    let root = Path::new("/sys/fs/cgroup").join(own);
    if !fs::read_to_string(root.join("cgroup.controllers"))?.split_whitespace().any(|controller| controller == "memory")
    {
        return Err(missing("memory controller"));
    }
    fs::create_dir_all(root.join("daemon"))?;
    fs::write(root.join("daemon/cgroup.procs"), "0")?;
    fs::write(root.join("cgroup.subtree_control"), "+memory").map(|()| root)
}
