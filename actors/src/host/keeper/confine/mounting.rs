//! Single mounts. Each path is opened without following a link, because a worker may have put one in its way.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, SFlag, mkdirat, mknodat};

const NONE: Option<&str> = None;

/// A file or folder that stays the same one, whatever becomes of its path.
pub struct Place(File);

impl Place {
    pub fn open(path: &Path) -> io::Result<Self> {
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        let descriptor: OwnedFd = openat2(AT_FDCWD, path, how)?;
        Ok(Self(descriptor.into()))
    }

    /// Makes it if it is missing, and the folders above it.
    pub fn make(path: &Path, is_folder: bool) -> io::Result<Self> {
        let missing = match Self::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => error,
            found => return found,
        };
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(missing)?;
        let parent = Self::make(parent, true)?;
        if is_folder {
            mkdirat(&parent.0, name, Mode::from_bits_truncate(0o755))?;
        } else {
            mknodat(&parent.0, name, SFlag::S_IFREG, Mode::empty(), 0)?;
        }
        Self::open(path)
    }

    pub fn is_folder(&self) -> io::Result<bool> {
        Ok(self.0.metadata()?.is_dir())
    }

    pub fn into_file(self) -> File {
        self.0
    }

    /// A name for it that needs no quoting.
    pub fn name(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// With all that is mounted below it.
pub fn bind(source: &Path, target: &Path) -> io::Result<()> {
    let source = Place::open(source)?;
    let target = Place::make(target, source.is_folder()?)?;
    Ok(mount(Some(&source.name()), &target.name(), NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}

pub fn bind_read_only(source: &Path, target: &Path) -> io::Result<()> {
    bind(source, target)?;
    forbid_writes(target, libc::AT_RECURSIVE)
}

/// Leaves what is mounted below it as it is.
pub fn seal(target: &Path) -> io::Result<()> {
    forbid_writes(target, 0)
}

pub fn file_system(kind: &str, target: &Path, options: &str) -> io::Result<()> {
    let target = Place::make(target, true)?;
    let flags = if kind == "devpts" { MsFlags::MS_NOSUID } else { MsFlags::MS_NOSUID | MsFlags::MS_NODEV };
    Ok(mount(Some(kind), &target.name(), Some(kind), flags, Some(options))?)
}

pub fn empty_folder(target: &Path) -> io::Result<()> {
    file_system("tmpfs", target, "mode=0755")
}

pub fn set_propagation(target: &Path, flags: MsFlags) -> io::Result<()> {
    Ok(mount(NONE, target, NONE, flags, NONE)?)
}

/// A remount would have to repeat the mount's other flags, and cannot descend. `mount_setattr` came with Linux 5.12.
fn forbid_writes(target: &Path, depth: libc::c_int) -> io::Result<()> {
    let target = Place::open(target)?;
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | depth;
    // SAFETY: the descriptor is open, the path is a C string, and the size is that of `change`.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, target.0.as_raw_fd(), c"".as_ptr(), flags, &change, size_of_val(&change))
    };
    Errno::result(result)?;
    Ok(())
}
