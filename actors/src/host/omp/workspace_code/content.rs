//! What a piece of a workspace's code consists of.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::places::{Code, Route};
use crate::api::results::ProjectFile;
use crate::api::{self, Result};
use crate::host::ids;

pub(super) const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;
const MAX_SHOWN_BYTES: u64 = 256 << 10;
const SECRET_NAMES: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL"];

pub struct Content {
    /// Of every file's name and bytes.
    pub digest: String,
    /// For a person to read.
    pub files: Vec<ProjectFile>,
}

impl Content {
    pub fn of(code: &Code) -> Result<Self> {
        let unreadable = || {
            api::Code::SettingsRefused
                .error(format!("{} cannot be read whole, so it cannot be trusted", code.path.display()))
                .hint(format!("it may hold {MAX_FILES} readable files, with {} MiB in all", MAX_BYTES >> 20))
        };
        let mut hasher = Sha256::new();
        let mut room = MAX_BYTES;
        let mut files = Vec::new();
        let mut packaged = 0;
        for (count, file) in files_in(&code.path).enumerate() {
            let file = file.filter(|_| count < MAX_FILES).ok_or_else(unreadable)?;
            let bytes = read_up_to(&file, room).ok_or_else(unreadable)?;
            room -= bytes.len() as u64;
            let name = file.strip_prefix(&code.path).unwrap_or(&file);
            hasher.update(format!("{name:?} {}\n", bytes.len()));
            hasher.update(&bytes);
            if name.iter().any(|part| part == "node_modules") {
                packaged += 1;
            } else {
                files.push(ProjectFile { path: file.display().to_string(), text: shown(code, bytes) });
            }
        }
        if packaged > 0 {
            let text = format!("(and {packaged} files in node_modules, which are not shown)");
            files.push(ProjectFile { path: code.path.display().to_string(), text });
        }
        Ok(Self { digest: ids::hex(&hasher.finalize()), files })
    }
}

fn shown(code: &Code, bytes: Vec<u8>) -> String {
    let length = bytes.len();
    match String::from_utf8(bytes) {
        Ok(text) if length as u64 <= MAX_SHOWN_BYTES && code.route == Route::Startup => {
            text.lines().map(without_secret).collect()
        }
        Ok(text) if length as u64 <= MAX_SHOWN_BYTES => text,
        _ => format!("({length} bytes that are not shown: read the file yourself)"),
    }
}

fn without_secret(line: &str) -> String {
    let is_secret = |name: &str| SECRET_NAMES.iter().any(|word| name.contains(word));
    match line.split_once('=') {
        // A value with a blank or a sign of the shell's in it may be a command.
        Some((name, value)) if is_secret(name) && !value.contains([' ', '!', '$', '\r']) => format!("{name}=…\n"),
        _ => format!("{line}\n"),
    }
}

/// The file itself, or those in the folder, through symlinks as omp goes. `None` stands for what cannot be listed.
pub(super) fn files_in(path: &Path) -> impl Iterator<Item = Option<PathBuf>> {
    let entries = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    entries.enumerate().filter_map(|(count, entry)| match entry {
        _ if count > 2 * MAX_FILES => Some(None),
        Ok(entry) => entry.file_type().is_file().then(|| Some(entry.into_path())),
        Err(error) => error.io_error().is_none_or(|error| !is_absence(error)).then_some(None),
    })
}

fn is_absence(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory)
}

pub(super) fn read_small(file: &Path) -> Option<String> {
    String::from_utf8(read_up_to(file, MAX_SHOWN_BYTES)?).ok()
}

/// It does not wait, for a worker could have put a pipe in the file's place.
fn read_up_to(file: &Path, limit: u64) -> Option<Vec<u8>> {
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(file).ok()?;
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= limit).then_some(bytes)
}
