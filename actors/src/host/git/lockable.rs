//! Opening a file in the user's repository to lock it.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::OFlag;

/// For writing too where it can be, since NFS gives no exclusive lock without that. It follows no link.
pub fn open(path: &Path) -> io::Result<File> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let open = |writes| File::options().read(true).write(writes).custom_flags(flags.bits()).open(path);
    open(true).or_else(|_| open(false))
}

#[cfg(test)]
mod tests;
