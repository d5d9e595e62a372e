//! /dev and /proc.
//!
//! Root's worker has no capability, but still owns root's files. So all here that reaches the host is read-only.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use nix::sys::utsname::uname;

use super::mounting;

pub const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] =
    [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")];
const HOST_CONTROLS: [&str; 11] =
    ["acpi", "asound", "bus", "driver", "dynamic_debug", "fs", "irq", "pressure", "scsi", "sys", "sysrq-trigger"];
/// Before this release `pid_max` is the whole host's.
const OWN_PID_MAX_SINCE: [u32; 2] = [6, 14];
/// The kernel hands out the ids below this only once.
const RESERVED_PIDS: u64 = 300;
const HIGHEST_PID_MAX: u64 = 1 << 22;

pub fn mount_devices(root: &Path) -> io::Result<()> {
    let folder = root.join("dev");
    mounting::empty_folder(&folder)?;
    for device in DEVICES.iter().filter(|device| Path::new(device).exists()) {
        mounting::bind_read_only(Path::new(device), &root.join(&device[1..]))?;
    }
    for (name, content) in DEVICE_LINKS {
        symlink(content, folder.join(name))?;
    }
    mounting::file_system("devpts", &folder.join("pts"), "newinstance,ptmxmode=0666,mode=0620")?;
    mounting::file_system("tmpfs", &folder.join("shm"), "mode=1777")
}

pub fn mount_processes(root: &Path, max_processes: u64) -> io::Result<()> {
    let folder = root.join("proc");
    mounting::file_system("proc", &folder, "")?;
    // `RLIMIT_NPROC` does not bind root.
    if nix::unistd::getuid().is_root() && has_own_pid_max()? {
        let most = max_processes.saturating_add(RESERVED_PIDS).min(HIGHEST_PID_MAX);
        fs::write(folder.join("sys/kernel/pid_max"), most.to_string())?;
    }
    for control in HOST_CONTROLS.map(|name| folder.join(name)).iter().filter(|control| control.exists()) {
        mounting::bind_read_only(control, control)?;
    }
    Ok(())
}

fn has_own_pid_max() -> io::Result<bool> {
    let kernel = uname()?;
    let release = kernel.release().to_string_lossy();
    let numbers: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    Ok(numbers[..] >= OWN_PID_MAX_SINCE[..])
}
