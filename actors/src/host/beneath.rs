//! Opening files in a folder that a worker can write, where any name may become a link or a pipe at any moment.

use std::fs::File;
use std::io;
use std::path::{Component, Path};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, mkdirat};

const CAUTIOUS: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_NONBLOCK).union(OFlag::O_CLOEXEC);

/// `None` unless it is a regular file that is reached through no link below `root`.
pub fn open(root: &Path, relative: &Path) -> io::Result<Option<File>> {
    let Some(mut file) = unless_barred(nix::fcntl::open(root, OFlag::O_CLOEXEC, Mode::empty()))? else {
        return Ok(None);
    };
    for part in relative.components() {
        let Component::Normal(name) = part else { return Ok(None) };
        let Some(next) = unless_barred(openat(&file, name, CAUTIOUS, Mode::empty()))? else { return Ok(None) };
        file = next;
    }
    Ok(file.metadata()?.is_file().then_some(file))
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
    let mut folder = File::open(root)?;
    for part in parent.components() {
        let Component::Normal(part) = part else { return Ok(None) };
        match mkdirat(&folder, part, Mode::from_bits_truncate(0o777)) {
            Ok(()) | Err(Errno::EEXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let opened = openat(&folder, part, CAUTIOUS | OFlag::O_DIRECTORY, Mode::empty());
        let Some(next) = unless_barred(opened)? else { return Ok(None) };
        folder = next;
    }
    let new = CAUTIOUS | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    match openat(&folder, name, new, Mode::from_bits_truncate(mode & 0o777)) {
        Err(Errno::EEXIST) => Ok(None),
        created => Ok(Some(created?.into())),
    }
}

/// What a worker can bring about is no error.
fn unless_barred(opened: nix::Result<std::os::fd::OwnedFd>) -> io::Result<Option<File>> {
    match opened {
        Err(Errno::ENOENT | Errno::ELOOP | Errno::ENOTDIR | Errno::EACCES | Errno::ENXIO) => Ok(None),
        opened => Ok(Some(opened?.into())),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_is_followed_and_no_pipe_is_waited_for() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (root, secret) = (inside.path(), outside.path().join("secret"));
        std::fs::write(&secret, "secret").unwrap();
        symlink(&secret, root.join("file")).unwrap();
        symlink(outside.path(), root.join("folder")).unwrap();
        symlink(outside.path().join("absent"), root.join("dangling")).unwrap();
        nix::unistd::mkfifo(&root.join("pipe"), Mode::S_IRWXU).unwrap();
        let climbing = format!("../{}/secret", outside.path().file_name().unwrap().display());
        for name in ["file", "folder/secret", "folder/new", "dangling", "pipe", "pipe/x", &climbing, "/etc/passwd"] {
            assert!(open(root, name.as_ref()).unwrap().is_none(), "{name}");
            assert!(create(root, name.as_ref(), 0o644).unwrap().is_none(), "{name}");
        }
        assert_eq!(outside.path().read_dir().unwrap().count(), 1);
        assert!(create(root, "a/b".as_ref(), 0o644).unwrap().is_some());
        assert!(open(root, "a/b".as_ref()).unwrap().is_some());
    }
}
