//! What the supervisor's git commands and the checkout step's have in common: their settings, and git's formats.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Workers can write the repository's settings, so none of these is left to them.
pub const SETTINGS: [&str; 7] = [
    "core.fsmonitor=false",
    "core.logAllRefUpdates=true",
    "core.splitIndex=false",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// Makes a diff command print what [`differences`] reads.
pub const RAW_DIFF: [&str; 4] = ["--raw", "--no-abbrev", "--no-renames", "-z"];
/// Prints what [`status_entries`] reads.
pub const STATUS: [&str; 4] = ["status", "--porcelain", "-z", "--no-renames"];

pub const SUBMODULE_MODE: &str = "160000";
const ABSENT_MODE: &str = "000000";

/// A command's output, without its last line break.
pub fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').to_owned()
}

/// The items of a `-z` listing.
pub fn fields(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// The input of a `-z --stdin` command.
pub fn listing(items: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut listing = Vec::new();
    for item in items {
        listing.extend_from_slice(item.as_ref().as_bytes());
        listing.push(0);
    }
    listing
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// A path that differs between two trees, or between a tree and an index.
pub struct Difference {
    pub path: PathBuf,
    pub old: TreeEntry,
    pub new: TreeEntry,
}

pub struct TreeEntry {
    mode: String,
    pub object: String,
}

impl TreeEntry {
    pub fn is_absent(&self) -> bool {
        self.mode == ABSENT_MODE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE_MODE
    }

    /// A symlink counts as one.
    pub fn is_file(&self) -> bool {
        !self.is_absent() && !self.is_submodule()
    }
}

pub fn differences(raw_diff: &[u8]) -> Vec<Difference> {
    let fields: Vec<_> = fields(raw_diff).collect();
    fields.chunks_exact(2).filter_map(|pair| difference(pair[0], pair[1])).collect()
}

/// The header is `:old-mode new-mode old-object new-object status`.
fn difference(header: &[u8], name: &[u8]) -> Option<Difference> {
    let header = String::from_utf8_lossy(header.get(1..)?);
    let columns: Vec<_> = header.split(' ').collect();
    let [old_mode, new_mode, old_object, new_object, ..] = columns[..] else { return None };
    Some(Difference {
        path: path(name).to_owned(),
        old: TreeEntry { mode: old_mode.to_owned(), object: old_object.to_owned() },
        new: TreeEntry { mode: new_mode.to_owned(), object: new_object.to_owned() },
    })
}

/// The input of `update-index -z --index-info`.
pub fn index_info<'a>(entries: impl IntoIterator<Item = (&'a TreeEntry, &'a PathBuf)>) -> Vec<u8> {
    listing(entries.into_iter().map(|(TreeEntry { mode, object }, path)| {
        let mut row = std::ffi::OsString::from(format!("{mode} {object}\t"));
        row.push(path);
        row
    }))
}

/// A row of `git status`, with its two letters.
#[derive(Clone)]
pub struct StatusEntry {
    pub staged: u8,
    pub unstaged: u8,
    pub path: PathBuf,
}

impl StatusEntry {
    pub fn is_untracked(&self) -> bool {
        self.staged == b'?'
    }

    pub fn is_ignored(&self) -> bool {
        self.staged == b'!'
    }
}

pub fn status_entries(listing: &[u8]) -> Vec<StatusEntry> {
    let entry = |row: &[u8]| match row {
        [staged, unstaged, _, name @ ..] => {
            Some(StatusEntry { staged: *staged, unstaged: *unstaged, path: path(name).to_owned() })
        }
        _ => None,
    };
    fields(listing).filter_map(entry).collect()
}

/// With its time: git trusts the recorded state only of files that are older than the index.
pub fn copy_index(original: &Path, copy: &Path) -> io::Result<()> {
    let modified = original.metadata()?.modified()?;
    std::fs::copy(original, copy)?;
    std::fs::File::open(copy)?.set_modified(modified)
}
