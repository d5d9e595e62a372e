//! What a program sees of the system, and what is hidden in it.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use lemon_omp_protocol::sandbox::Access;

use super::mounts::Mounts;
use super::real_home;
use crate::host::{Config, SessionDir};

const READABLE: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /etc/localtime /opt /sys /snap \
    /nix/store /nix/var/nix/profiles /gnu/store /run/current-system /home/linuxbrew/.linuxbrew /var/lib/dpkg \
    /var/lib/gems /var/lib/texmf /var/lib/ca-certificates /var/cache/fontconfig";
/// Hundreds of links and certificates, which are all public.
const WITHOUT_SECRETS: [&str; 3] = ["/etc/alternatives", "/etc/fonts", "/etc/ssl/certs"];
const READABLE_BY_ALL: u32 = 0o004;

pub fn offer(mounts: &mut Mounts) {
    for path in READABLE.split(' ') {
        mounts.offer(path.into(), Access::Read);
    }
}

/// Most of these are not mounted anyway. But they may lie in a folder that is, or in /tmp, where a write would vanish.
pub fn hide_secrets(mounts: &mut Mounts, config: &Config) {
    let mut hidden = closed_settings();
    hidden.extend(["/etc/lemon-omp".into(), config.state_dir.clone(), config.worktree_dir()]);
    hidden.extend(real_home(config).map(PathBuf::from));
    if let SessionDir::Private(folder) = &config.session_dir {
        hidden.push(folder.clone());
    }
    for path in hidden {
        mounts.grant(path, Access::Hidden);
    }
}

/// What in /etc is closed to other users. Its owner or group may be the worker's.
fn closed_settings() -> Vec<PathBuf> {
    let mut closed = Vec::new();
    let mut entries = walkdir::WalkDir::new("/etc").min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Some(entry) = entry.ok().filter(|entry| !entry.path_is_symlink()) else { continue };
        let is_closed = entry.metadata().is_ok_and(|found| found.permissions().mode() & READABLE_BY_ALL == 0);
        let is_settled = is_closed || WITHOUT_SECRETS.iter().any(|public| entry.path() == *public);
        if is_settled && entry.file_type().is_dir() {
            entries.skip_current_dir();
        }
        if is_closed {
            closed.push(entry.into_path());
        }
    }
    closed
}
