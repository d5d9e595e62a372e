//! Finds and reads omp's session files. It never writes one, and reads a bounded part of each.
//!
//! Every history folder is searched and each file is judged by its header, because the names of omp's per-workspace
//! folders collide and have changed between versions.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::omp::history::{self, Header, Summary};

use crate::api::{LastStatus, Millis, Source};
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

pub fn scan(config: &Config, wanted: impl Fn(&Header, &Path) -> bool) -> Scan {
    let mut scan = Scan::default();
    let mut resolved = HashMap::new();
    let mut head = vec![0; HEADER_BYTES];
    for (folder, source) in folders(config) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            // Opening a pipe would block, so only files and links to files are opened.
            let is_file = entry.file_type().is_ok_and(|kind| kind.is_file() || path.is_file());
            if !is_file || path.extension().is_none_or(|extension| extension != "jsonl") {
                continue;
            }
            let opened = File::open(&path).and_then(|file| Ok((file.read_at(&mut head, 0)?, file)));
            let Some((header, file)) =
                opened.ok().and_then(|(count, file)| Some((Header::find(&head[..count])?, file)))
            else {
                scan.damaged.push(path);
                continue;
            };
            let real = |cwd: &String| fs::canonicalize(cwd).unwrap_or_else(|_| cwd.into());
            let cwd: &PathBuf = resolved.entry(header.cwd.clone()).or_insert_with_key(real);
            if wanted(&header, cwd) {
                let modified = file.metadata().and_then(|file| file.modified()).map_or(0, clock::millis);
                scan.files.push(SessionFile { path, source, header, cwd: cwd.clone(), modified });
            }
        }
    }
    scan.files.sort_by(|one, other| (other.modified, &other.header.id).cmp(&(one.modified, &one.header.id)));
    let mut seen = BTreeSet::new();
    scan.files.retain(|file| seen.insert(file.header.id.clone()));
    scan
}

fn in_profile(config: &Config, root: PathBuf) -> PathBuf {
    let profile = config.variable("OMP_PROFILE").or(config.variable("PI_PROFILE")).filter(|name| *name != "default");
    profile.map_or(root.clone(), |name| root.join("profiles").join(name))
}

/// The folder of omp's settings.
pub fn agent_dir(config: &Config) -> Option<PathBuf> {
    let path = |name| config.variable(name).map(PathBuf::from);
    let has_profile = in_profile(config, PathBuf::new()) != PathBuf::new();
    let root = path("HOME").map(|home| home.join(path("PI_CONFIG_DIR").unwrap_or(".omp".into())));
    path("PI_CODING_AGENT_DIR").filter(|_| !has_profile).or(root.map(|root| in_profile(config, root).join("agent")))
}

fn folders(config: &Config) -> Vec<(PathBuf, Source)> {
    let path = |name| config.variable(name).map(PathBuf::from);
    let roots = [agent_dir(config), path("XDG_DATA_HOME").map(|data| in_profile(config, data.join("omp")))];
    let workspaces = roots
        .into_iter()
        .flatten()
        .flat_map(|root| fs::read_dir(root.join("sessions")).into_iter().flatten().flatten());
    let omps = workspaces.map(|entry| entry.path()).chain(path("PI_CODING_AGENT_SESSION_DIR"));
    let ours = match &config.session_dir {
        SessionDir::Private(folder) => folder.clone(),
        SessionDir::OmpDefault => config.state_dir.join("sessions"),
    };
    [(ours, Source::Lemon)].into_iter().chain(omps.map(|folder| (folder, Source::Omp))).collect()
}

/// Whether the folder that we write to is also where a plain omp keeps its history.
pub fn shares_folder_with_omp(config: &Config) -> bool {
    let real =
        folders(config).into_iter().filter_map(|(folder, source)| Some((fs::canonicalize(folder).ok()?, source)));
    let (ours, omps): (Vec<_>, Vec<_>) = real.partition(|(_, source)| *source == Source::Lemon);
    ours.iter().any(|(ours, _)| omps.iter().any(|(omps, _)| ours == omps))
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
        let read = |most| tail(&file, most).map(|(from, tail)| Summary::read(&head[..count], &tail, from == 0));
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
