//! Finds and reads omp's session files. It never writes one, and reads a bounded part of each.
//!
//! Every history folder is searched and each file is judged by its header, because the names of omp's per-workspace
//! folders collide and have changed between versions.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::omp::history::{self, Header, Summary};

use crate::api::{LastStatus, Millis, Source};
use crate::host::folders::readable_entries;
use crate::host::{Config, SessionDir, clock};

/// The title's slot and a header with the longest path.
const HEADER_BYTES: usize = 5 << 10;
const SUMMARY_BYTES: u64 = 32 << 10;
/// For a last message that does not fit the usual tail.
const LONG_TAIL_BYTES: u64 = 1 << 20;
const PROMPTS_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub struct SessionFile {
    pub path: PathBuf,
    pub source: Source,
    pub header: Header,
    /// The header's folder, with symlinks resolved if it still exists.
    pub cwd: PathBuf,
    pub modified: Millis,
}

#[derive(Default)]
pub struct Scan {
    /// Last written first.
    pub files: Vec<SessionFile>,
    /// Files with no readable header.
    pub damaged: Vec<PathBuf>,
}

pub fn scan(config: &Config, is_wanted: impl Fn(&Header, &Path) -> bool) -> Scan {
    let mut scan = Scan::default();
    let mut real_folders = HashMap::new();
    let mut buffer = vec![0; HEADER_BYTES];
    for (folder, source) in history_folders(config) {
        for path in readable_entries(&folder).filter_map(session_path) {
            let Some((file, header)) = open_with_header(&path, &mut buffer) else {
                scan.damaged.push(path);
                continue;
            };
            let cwd = real_folders.entry(header.cwd.clone()).or_insert_with(|| resolved_if_there(&header.cwd));
            if is_wanted(&header, cwd) {
                let modified = file.metadata().and_then(|file| file.modified()).map_or(0, clock::millis);
                scan.files.push(SessionFile { path, source, header, cwd: cwd.clone(), modified });
            }
        }
    }
    scan.files = latest_of_each_session(scan.files);
    scan
}

fn session_path(entry: DirEntry) -> Option<PathBuf> {
    let path = entry.path();
    // Opening a pipe would block, so only files and links to files are opened.
    let is_file = entry.file_type().is_ok_and(|kind| kind.is_file() || path.is_file());
    let is_jsonl = path.extension().is_some_and(|extension| extension == "jsonl");
    (is_file && is_jsonl).then_some(path)
}

fn open_with_header(path: &Path, buffer: &mut [u8]) -> Option<(File, Header)> {
    let file = File::open(path).ok()?;
    let count = file.read_at(buffer, 0).ok()?;
    let header = Header::find(&buffer[..count])?;
    Some((file, header))
}

fn resolved_if_there(folder: &str) -> PathBuf {
    fs::canonicalize(folder).unwrap_or_else(|_| folder.into())
}

/// Last written first.
fn latest_of_each_session(mut files: Vec<SessionFile>) -> Vec<SessionFile> {
    files.sort_by(|one, other| other.modified.cmp(&one.modified).then_with(|| other.header.id.cmp(&one.header.id)));
    let mut seen = BTreeSet::new();
    let mut latest = Vec::new();
    for file in files {
        let is_first = seen.insert(file.header.id.clone());
        if is_first {
            latest.push(file);
        }
    }
    latest
}

fn path_variable(config: &Config, name: &str) -> Option<PathBuf> {
    config.variable(name).map(PathBuf::from)
}

fn profile(config: &Config) -> Option<&std::ffi::OsStr> {
    config.variable("OMP_PROFILE").or(config.variable("PI_PROFILE")).filter(|name| *name != "default")
}

fn in_profile(config: &Config, root: PathBuf) -> PathBuf {
    match profile(config) {
        Some(name) => root.join("profiles").join(name),
        None => root,
    }
}

/// The folder of omp's settings.
pub fn agent_dir(config: &Config) -> Option<PathBuf> {
    if profile(config).is_none()
        && let Some(chosen) = path_variable(config, "PI_CODING_AGENT_DIR")
    {
        return Some(chosen);
    }
    let name = path_variable(config, "PI_CONFIG_DIR").unwrap_or(".omp".into());
    let root = path_variable(config, "HOME")?.join(name);
    Some(in_profile(config, root).join("agent"))
}

fn history_folders(config: &Config) -> Vec<(PathBuf, Source)> {
    let mut all = vec![(our_folder(config), Source::Lemon)];
    all.extend(omps_folders(config).into_iter().map(|folder| (folder, Source::Omp)));
    all
}

fn our_folder(config: &Config) -> PathBuf {
    match &config.session_dir {
        SessionDir::Private(folder) => folder.clone(),
        SessionDir::OmpDefault => config.state_dir.join("sessions"),
    }
}

/// Where a plain omp keeps its history: a folder for each workspace, or the one that a variable names.
fn omps_folders(config: &Config) -> Vec<PathBuf> {
    let data_dir = path_variable(config, "XDG_DATA_HOME").map(|data| in_profile(config, data.join("omp")));
    let mut all = Vec::new();
    for root in [agent_dir(config), data_dir].into_iter().flatten() {
        all.extend(readable_entries(&root.join("sessions")).map(|workspace| workspace.path()));
    }
    all.extend(path_variable(config, "PI_CODING_AGENT_SESSION_DIR"));
    all
}

/// Whether the folder that we write to is also where a plain omp keeps its history.
pub fn shares_folder_with_omp(config: &Config) -> bool {
    let Ok(ours) = fs::canonicalize(our_folder(config)) else { return false };
    omps_folders(config).iter().any(|folder| fs::canonicalize(folder).is_ok_and(|real| real == ours))
}

/// The last `most` bytes, and where they begin.
fn tail(file: &File, most: u64) -> io::Result<(u64, Vec<u8>)> {
    let size = file.metadata()?.len();
    let from = size.saturating_sub(most);
    let mut bytes = vec![0; (size - from) as usize];
    file.read_exact_at(&mut bytes, from)?;
    Ok((from, bytes))
}

impl SessionFile {
    pub fn summary(&self) -> io::Result<Summary> {
        let file = File::open(&self.path)?;
        let mut head = vec![0; SUMMARY_BYTES as usize];
        let count = file.read_at(&mut head, 0)?;
        let read = |tail_bytes| -> io::Result<Summary> {
            let (from, tail) = tail(&file, tail_bytes)?;
            Ok(Summary::read(&head[..count], &tail, from == 0))
        };
        match read(SUMMARY_BYTES)? {
            Summary { last_status: LastStatus::Unknown | LastStatus::Exited, .. } => read(LONG_TAIL_BYTES),
            summary => Ok(summary),
        }
    }
}

/// What the user said near the start of a conversation.
pub fn first_prompts(path: &Path) -> io::Result<String> {
    let mut head = Vec::new();
    File::open(path)?.take(PROMPTS_BYTES).read_to_end(&mut head)?;
    Ok(history::prompts(&head))
}
