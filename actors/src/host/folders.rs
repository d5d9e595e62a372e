//! The layout of the state folder, and work on whole folders.

use std::fs::{DirBuilder, DirEntry, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::api::SessionId;

/// Holds what lives no longer than the processes: locks, sockets and the keepers' records.
pub fn run_dir(state_dir: &Path) -> PathBuf {
    state_dir.join("run")
}

/// Locked for as long as a supervisor uses the state folder.
pub fn supervisor_lock(state_dir: &Path) -> PathBuf {
    run_dir(state_dir).join("supervisor.lock")
}

pub(crate) fn keeper_record(state_dir: &Path, id: &str) -> PathBuf {
    run_dir(state_dir).join(format!("{id}.keeper"))
}

/// The id of the session that has this keeper's record, or a spare's name.
pub(crate) fn worker_name(keeper_record: &Path) -> String {
    keeper_record.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Emptied as a supervisor starts, so what a killed one left there does not stay.
pub(crate) fn scratch_dir(state_dir: &Path) -> PathBuf {
    run_dir(state_dir).join("scratch")
}

/// The files that a queued task's prompt names, until its worktree is made.
pub(crate) fn attachments(state_dir: &Path, id: &SessionId) -> PathBuf {
    state_dir.join("attachments").join(&**id)
}

/// The images that `--attach` has sent.
pub fn images(state_dir: &Path) -> PathBuf {
    state_dir.join("images")
}

pub(crate) fn ledger(state_dir: &Path) -> PathBuf {
    state_dir.join("ledger.db")
}

/// There once the folder has had a ledger, which tells a deleted one from a first start.
pub(crate) fn ledger_mark(state_dir: &Path) -> PathBuf {
    state_dir.join("has-ledger")
}

/// Puts a file's content, or a folder's list of names, on the disk.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Gives a file this content in one step. It is on the disk when this returns, and closed to other users.
pub(crate) fn replace(file: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    draft.write_all(content.as_ref())?;
    install(draft, file)
}

/// The same for a draft that is written already.
pub(crate) fn install(draft: NamedTempFile, file: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    sync(file.parent().unwrap_or(file))
}

/// For a folder that may be new. An ancestor that cannot be synced is not ours, and so is not new.
pub(crate) fn sync_with_ancestors(folder: &Path) -> io::Result<()> {
    sync(folder)?;
    for ancestor in folder.ancestors().skip(1) {
        if sync(ancestor).is_err() {
            break;
        }
    }
    Ok(())
}

/// For a new folder, with all that is in it.
pub(crate) fn sync_tree(folder: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(folder).min_depth(1) {
        sync(entry?.path())?;
    }
    sync_with_ancestors(folder)
}

/// Creates a folder and its parents, and closes it to other users. One that is meant to be shared, like `/tmp`, is
/// left as it is.
pub fn make_private(folder: &Path) -> io::Result<()> {
    const STICKY: u32 = 0o1000;
    make(folder, 0o700)?;
    let mode = folder.metadata()?.permissions().mode();
    if mode & 0o077 != 0 && mode & STICKY == 0 {
        std::fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// One that exists keeps its mode.
pub(crate) fn make(folder: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(folder)
}

/// One that is not there counts as removed.
pub fn remove(folder: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// The same, though folders in it are closed even to their owner, as an overlay's and Go's are.
pub(crate) fn remove_scratch(folder: &Path) -> io::Result<()> {
    if remove(folder).is_ok() {
        return Ok(());
    }
    let mut unopened = vec![folder.to_owned()];
    while let Some(next) = unopened.pop() {
        std::fs::set_permissions(&next, Permissions::from_mode(0o700))?;
        let below = readable_entries(&next).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        unopened.extend(below.map(|entry| entry.path()));
    }
    remove(folder)
}

/// The files at or below `part`, from `root`; a link counts as the file that it leads to. `None` past either limit.
pub(crate) fn files_within(root: &Path, part: &Path, most_files: usize, most_bytes: u64) -> Option<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut bytes = 0;
    let entries = walkdir::WalkDir::new(root.join(part)).into_iter().filter_entry(|entry| entry.file_name() != ".git");
    for entry in entries.flatten() {
        let Some(file) = entry.path().metadata().ok().filter(|found| found.is_file()) else { continue };
        bytes += file.len();
        files.push(entry.path().strip_prefix(root).ok()?.to_owned());
        if files.len() > most_files || bytes > most_bytes {
            return None;
        }
    }
    Some(files)
}

/// Copies those of `files` that `open` finds and `to` lacks, and returns them. It writes through no link.
pub(crate) fn copy_new(
    files: &[impl AsRef<Path>],
    open: impl Fn(&Path) -> io::Result<Option<File>>,
    to: &Path,
) -> io::Result<Vec<PathBuf>> {
    let mut copied = Vec::new();
    for file in files.iter().map(AsRef::as_ref) {
        let with_name = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", file.display()));
        let Some(original) = open(file).map_err(with_name)? else { continue };
        if copy_if_new(original, to, file).map_err(with_name)? {
            copied.push(file.to_owned());
        }
    }
    Ok(copied)
}

/// Returns false if `root` has that name already, or a link on the way to it.
pub(crate) fn copy_if_new(mut original: File, root: &Path, name: &Path) -> io::Result<bool> {
    let mode = original.metadata()?.permissions().mode();
    let Some(mut copy) = super::beneath::create(root, name, mode)? else { return Ok(false) };
    io::copy(&mut original, &mut copy)?;
    Ok(true)
}

/// Whether a file or a link is there. A link is not followed.
pub(crate) fn is_other_than_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_dir())
}

/// For a search, in which a folder or an entry that cannot be read is simply not found.
pub(crate) fn readable_entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

/// Opens a file for appending; a new one is closed to other users.
pub fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// For a file that only takes up room. One that is not there counts as removed, and any other failure is logged.
pub(crate) fn discard_file(path: &Path) {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!(path = %path.display(), %error, "cannot remove a file");
        }
        _ => {}
    }
}

pub(crate) async fn exists(path: impl Into<PathBuf>) -> bool {
    let path = path.into();
    super::blocking(move || path.exists()).await
}

pub(crate) async fn is_dir(path: impl Into<PathBuf>) -> bool {
    let path = path.into();
    super::blocking(move || path.is_dir()).await
}

/// [`remove`], off the async threads.
pub(crate) async fn remove_async(folder: impl Into<PathBuf>) -> io::Result<()> {
    let folder = folder.into();
    super::blocking(move || remove(&folder)).await
}
