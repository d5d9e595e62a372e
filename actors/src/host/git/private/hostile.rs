//! A folder that a worker can write, even while we use it. No link in it is followed, and only plain files are read.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, linkat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

use crate::host::beneath::{self, Goal};

const MAX_FILES: usize = 500_000;
const MAX_DEPTH: usize = 32;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Hostile {
    root: OwnedFd,
    /// Ours, on the same disk. A new file is written there first.
    workbench: PathBuf,
}

impl Hostile {
    /// No worker may be able to change the path `root` itself.
    pub fn open(root: &Path, workbench: &Path) -> io::Result<Self> {
        Ok(Self { root: openat(CWD, root, FOLDER, Mode::empty())?, workbench: workbench.to_owned() })
    }

    fn walk(&self, path: &Path, goal: Goal) -> io::Result<OwnedFd> {
        beneath::walk(self.root.try_clone()?, path, goal).map_err(named(path))
    }

    fn parent_of<'a>(&self, path: &'a Path, goal: Goal) -> io::Result<(OwnedFd, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidFilename)?;
        Ok((self.walk(parent, goal)?, name))
    }

    pub fn file(&self, path: &Path) -> io::Result<File> {
        let file = File::from(self.walk(path, Goal::Anything)?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::other(format!("{} is no plain file", path.display())));
        }
        Ok(file)
    }

    /// One that is not there is `None`.
    pub fn read(&self, path: impl AsRef<Path>, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let path = path.as_ref();
        let Some(file) = unless_absent(self.file(path))? else { return Ok(None) };
        let mut content = Vec::new();
        file.take(max_bytes + 1).read_to_end(&mut content)?;
        if content.len() as u64 > max_bytes {
            return Err(io::Error::other(format!("{} is larger than {max_bytes} bytes", path.display())));
        }
        Ok(Some(content))
    }

    /// The plain files at most `depth` folders below this one, by their paths from the root.
    pub fn files(&self, folder: impl AsRef<Path>, depth: usize) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let mut unread = vec![(folder.as_ref().to_owned(), depth.min(MAX_DEPTH))];
        let mut seen = 0;
        while let Some((path, depth)) = unread.pop() {
            let Some(folder) = unless_absent(self.walk(&path, Goal::Folder))? else { continue };
            for entry in Dir::read_from(&folder)? {
                let entry = entry?;
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                seen += 1;
                if seen > MAX_FILES {
                    return Err(io::Error::other(format!("it has more than {MAX_FILES} files")));
                }
                let kind = match entry.file_type() {
                    FileType::Unknown => {
                        FileType::from_raw_mode(statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
                    }
                    known => known,
                };
                match kind {
                    FileType::RegularFile => files.push(path.join(name)),
                    FileType::Directory if depth > 0 && name != "." && name != ".." => {
                        unread.push((path.join(name), depth - 1));
                    }
                    _ => {}
                }
            }
        }
        Ok(files)
    }

    /// The worker may still change the content of `copy`, but it stays a plain file.
    pub fn link_out(&self, path: &Path, copy: &Path) -> io::Result<()> {
        let (parent, name) = self.parent_of(path, Goal::Folder)?;
        if linkat(parent, name, CWD, copy, AtFlags::empty()).is_ok() {
            if copy.symlink_metadata()?.is_file() {
                return Ok(());
            }
            std::fs::remove_file(copy)?;
        }
        io::copy(&mut self.file(path)?, &mut File::create_new(copy)?)?;
        Ok(())
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<()> {
        self.replace(path.as_ref(), |draft| std::fs::write(draft, content))
    }

    /// Puts the file that `make` writes in this place, in one step.
    pub fn replace(&self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let draft = self.workbench.join("draft");
        make(&draft)?;
        let (parent, name) = self.parent_of(path, Goal::MadeFolder)?;
        renameat(CWD, &draft, parent, name).map_err(named(path))
    }

    /// For a file or an empty folder. One that is not there counts as removed.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let Some((parent, name)) = unless_absent(self.parent_of(path, Goal::Folder))? else { return Ok(()) };
        match unlinkat(&parent, name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            Err(Errno::ISDIR) => unlinkat(&parent, name, AtFlags::REMOVEDIR).map_err(named(path)),
            removed => removed.map_err(named(path)),
        }
    }
}

pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn named(path: &Path) -> impl FnOnce(Errno) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
