//! Opening files in a folder that a worker can write, where any name may become a link or a pipe at any moment.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{Mode, OFlags, mkdirat, openat};
use rustix::io::Errno;

const CAUTIOUS: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);
/// A folder need not be readable to be passed through.
const ON_THE_WAY: OFlags = CAUTIOUS.union(OFlags::DIRECTORY).union(OFlags::PATH);

/// What a [`walk`] is to end at.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Anything,
    Folder,
    /// It is made if it is missing, and so are those on its way.
    MadeFolder,
}

/// Opens one name after the other, and neither follows a link nor climbs.
pub fn walk(mut place: OwnedFd, path: &Path, goal: Goal) -> Result<OwnedFd, Errno> {
    let last = if goal == Goal::Anything { CAUTIOUS } else { CAUTIOUS | OFlags::DIRECTORY };
    let mut parts = path.components().peekable();
    while let Some(part) = parts.next() {
        let Component::Normal(name) = part else { return Err(Errno::ACCESS) };
        if goal == Goal::MadeFolder
            && let Err(error) = mkdirat(&place, name, Mode::from_raw_mode(0o777))
            && error != Errno::EXIST
        {
            return Err(error);
        }
        let flags = if parts.peek().is_some() { ON_THE_WAY } else { last };
        place = openat(&place, name, flags, Mode::empty())?;
    }
    Ok(place)
}

/// `None` unless it is a regular file that is reached through no link below `root`.
pub fn open(root: &Path, relative: &Path) -> io::Result<Option<File>> {
    let root = rustix::fs::open(root, OFlags::CLOEXEC, Mode::empty());
    let Some(file) = unless_barred(root.and_then(|root| walk(root, relative, Goal::Anything)))? else {
        return Ok(None);
    };
    Ok(file.metadata()?.is_file().then_some(file))
}

/// The same for a path that had no link in it when it was checked, in case it has one by now.
pub fn open_real(path: &Path) -> io::Result<Option<File>> {
    open(Path::new("/"), path.strip_prefix("/").unwrap_or(path))
}

/// Follows a link only if it leads to another of the checkout's own files. A worker may have made it, to be brought
/// what its sandbox hides.
pub fn open_in_checkout(checkout: &Path, relative: &Path) -> io::Result<Option<File>> {
    let checkout = checkout.canonicalize()?;
    match checkout.join(relative).canonicalize()?.strip_prefix(&checkout) {
        Ok(real) if !real.iter().any(|part| part == ".git") => open(&checkout, real),
        _ => Ok(None),
    }
}

/// Makes the folders on its way too. `None` if its name is taken, or if anything but a folder is on its way.
pub fn create(root: &Path, relative: &Path, mode: u32) -> io::Result<Option<File>> {
    let (Some(parent), Some(name)) = (relative.parent(), relative.file_name()) else { return Ok(None) };
    let Some(folder) = unless_barred(walk(File::open(root)?.into(), parent, Goal::MadeFolder))? else {
        return Ok(None);
    };
    let new = CAUTIOUS | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    match openat(&folder, name, new, Mode::from_raw_mode(mode & 0o777)) {
        Err(Errno::EXIST) => Ok(None),
        created => Ok(Some(created?.into())),
    }
}

/// What a worker can bring about is no error.
fn unless_barred(opened: Result<OwnedFd, Errno>) -> io::Result<Option<File>> {
    match opened {
        Err(Errno::NOENT | Errno::LOOP | Errno::NOTDIR | Errno::ACCESS | Errno::NXIO) => Ok(None),
        opened => Ok(Some(opened?.into())),
    }
}

#[cfg(test)]
mod tests;
