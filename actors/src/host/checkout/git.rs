//! Git in the user's checkout, for a process that has a keeper above it and nothing else to do.

use std::ffi::OsStr;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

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

#[derive(Clone)]
pub struct Checkout {
    git: PathBuf,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    index: Option<PathBuf>,
}

/// A path that differs between two trees. Submodules are left out, since a step leaves their folders alone.
pub struct Change {
    pub path: PathBuf,
    pub is_in_old: bool,
    /// The new mode and object.
    pub new_entry: Option<(String, String)>,
}

impl Checkout {
    pub fn open(git: PathBuf, root: PathBuf) -> io::Result<Self> {
        let mut checkout = Self { git, root, git_dir: PathBuf::new(), common_dir: PathBuf::new(), index: None };
        checkout.git_dir = checkout.text(&["rev-parse", "--absolute-git-dir"])?.into();
        checkout.common_dir = checkout.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?.into();
        Ok(checkout)
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.to_owned()), ..self.clone() }
    }

    fn output(&self, arguments: &[&str], input: &[u8]) -> io::Result<Output> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        let settings = SETTINGS.into_iter().chain(["core.hooksPath=/dev/null"]);
        let mut git = Command::new(&self.git);
        git.args(settings.flat_map(|setting| ["-c", setting])).arg("--no-optional-locks").args(arguments);
        git.env_remove(super::ROLE_VARIABLE).envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        git.current_dir(&self.root).stdin(stdin).output()
    }

    pub fn feed(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        let output = self.output(arguments, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(io::Error::other(format!("git {} failed ({}): {}", arguments[0], output.status, said.trim_end())))
    }

    pub fn text(&self, arguments: &[&str]) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.feed(arguments, &[])?).trim_end_matches('\n').to_owned())
    }

    /// For a command that prints with `-z`.
    pub fn fields(&self, arguments: &[&str]) -> io::Result<Vec<Vec<u8>>> {
        let listing = self.feed(arguments, &[])?;
        Ok(listing.split(|&byte| byte == 0).filter(|field| !field.is_empty()).map(<[u8]>::to_vec).collect())
    }

    /// `None` where git says no with exit status 1.
    fn maybe(&self, arguments: &[&str]) -> io::Result<Option<String>> {
        let output = self.output(arguments, &[])?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())),
            Some(1) => Ok(None),
            _ => Err(io::Error::other(String::from_utf8_lossy(&output.stderr))),
        }
    }

    pub fn resolve(&self, revision: &str) -> io::Result<Option<String>> {
        self.maybe(&["rev-parse", "--verify", "--quiet", revision])
    }

    pub fn branch(&self) -> io::Result<Option<String>> {
        self.maybe(&["symbolic-ref", "--quiet", "HEAD"])
    }

    pub fn changes(&self, old: &str, new: &str) -> io::Result<Vec<Change>> {
        const NO_FILE: [&str; 2] = ["000000", "160000"];
        let rows = self.fields(&["diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--no-renames", old, new])?;
        let change = |row: &[Vec<u8>]| {
            let about = String::from_utf8_lossy(row[0].get(1..)?);
            let [old_mode, new_mode, _, object, ..] = about.split(' ').collect::<Vec<_>>()[..] else { return None };
            let is_in_old = !NO_FILE.contains(&old_mode);
            let new_entry = (!NO_FILE.contains(&new_mode)).then(|| (new_mode.to_owned(), object.to_owned()));
            (is_in_old || new_entry.is_some()).then(|| Change { path: path(&row[1]), is_in_old, new_entry })
        };
        Ok(rows.chunks_exact(2).filter_map(change).collect())
    }
}

/// With its time: git trusts the recorded state only of files that are older than the index.
pub fn copy_index(original: &Path, copy: &Path) -> io::Result<()> {
    let modified = original.metadata()?.modified()?;
    std::fs::copy(original, copy)?;
    std::fs::File::open(copy)?.set_modified(modified)
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
