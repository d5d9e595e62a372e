//! Listing and copying history files, within bounds, since a worker may have made them.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use crate::host::folders;

const CHUNK_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 8;
const MAX_ENTRIES: usize = 20_000;
/// For one run. A sparse file costs its maker nothing.
const MAX_BYTES: u64 = 2 << 30;

/// The regular files in `part` of `root`, as paths from `root`.
pub fn list_below(root: &Path, part: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root.join(part)).follow_root_links(false).max_depth(MAX_DEPTH);
    let files = entries.into_iter().take(MAX_ENTRIES).flatten().filter(|entry| entry.file_type().is_file());
    files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_owned())).collect()
}

/// Each chunk ends with the first `overlap` bytes of the next.
pub fn for_each_chunk(file: &File, overlap: usize, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES + overlap];
    for offset in (0..file.metadata()?.len()).step_by(CHUNK_BYTES) {
        let count = file.read_at(&mut buffer, offset)?;
        visit(&buffer[..count]);
    }
    Ok(())
}

fn is_unchanged(one: &Metadata, other: &Metadata) -> bool {
    one.len() == other.len() && one.modified().ok() == other.modified().ok()
}

/// Makes copies, up to a total size.
pub struct Copier {
    bytes_left: u64,
}

impl Default for Copier {
    fn default() -> Self {
        Self { bytes_left: MAX_BYTES }
    }
}

impl Copier {
    /// A copy beside `target` that nobody else can change, to be judged and then given to [`install`]. `None` if the
    /// target is the same already, or the file is too large.
    pub fn stage(&mut self, file: &File, target: &Path) -> io::Result<Option<NamedTempFile>> {
        let original = file.metadata()?;
        if target.metadata().is_ok_and(|present| is_unchanged(&present, &original)) {
            return Ok(None);
        }
        let Some(bytes_left) = self.bytes_left.checked_sub(original.len()) else {
            tracing::warn!(path = ?target, bytes = original.len(), "a history file is too large to keep");
            return Ok(None);
        };
        self.bytes_left = bytes_left;
        let folder = target.parent().unwrap_or(target);
        folders::make(folder, 0o700)?;
        let mut copy = NamedTempFile::new_in(folder)?;
        io::copy(&mut file.take(original.len()), copy.as_file_mut())?;
        // A time to come would keep the file first in every listing, and from ever expiring.
        copy.as_file().set_modified(original.modified()?.min(SystemTime::now()))?;
        Ok(Some(copy))
    }

    /// For a copy that need not outlive a power cut.
    pub fn lend(&mut self, file: &File, target: &Path) -> io::Result<()> {
        if let Some(copy) = self.stage(file, target)? {
            copy.persist(target)?;
        }
        Ok(())
    }

    /// It passes over a target that an earlier run has left no room for, with a file where a folder is to be or the reverse.
    pub fn keep(&mut self, file: &File, target: &Path) -> io::Result<()> {
        if target.is_dir() || target.ancestors().skip(1).any(Path::is_file) {
            return Ok(());
        }
        match self.stage(file, target)? {
            Some(copy) => folders::install(copy, target),
            None => Ok(()),
        }
    }
}

/// Where a link leads, so that the link stays one.
pub fn resolved_if_there(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}
