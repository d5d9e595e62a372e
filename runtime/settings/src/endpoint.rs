//! Where the daemon of a state folder is found.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use lemon_omp_actors::folders;

/// `sun_path`, less its NUL.
const MAX_SOCKET_PATH: usize = 107;

/// The system service's socket, if that service is running or enabled.
pub fn system_socket() -> Option<PathBuf> {
    const SOCKET: &str = "/run/lemon-omp/daemon.sock";
    const SIGNS: [&str; 2] = ["/run/lemon-omp", "/etc/systemd/system/multi-user.target.wants/lemon-omp.service"];
    SIGNS.iter().any(|sign| Path::new(sign).exists()).then(|| SOCKET.into())
}

pub fn socket(state_dir: &Path) -> PathBuf {
    folders::run_dir(state_dir).join("daemon.sock")
}

/// Where a daemon that was started on demand writes its log.
pub fn log(state_dir: &Path) -> PathBuf {
    state_dir.join("daemon.log")
}

/// The lock that a daemon holds until its process is gone. `None` while one has it.
pub fn try_lock(state_dir: &Path) -> io::Result<Option<File>> {
    let run_dir = folders::run_dir(state_dir);
    folders::make_private(&run_dir)?;
    let file = folders::open_private(&run_dir.join("daemon.lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Calls `open` with a name for `socket` that the kernel takes, however deep its folder is.
pub fn by_short_name<T>(socket: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (socket.parent(), socket.file_name()) {
        (Some(folder), Some(name)) if socket.as_os_str().len() > MAX_SOCKET_PATH => {
            let folder = File::open(folder)?;
            let by_descriptor = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string());
            open(&by_descriptor.join(name))
        }
        _ => open(socket),
    }
}
