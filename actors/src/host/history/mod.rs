//! Finds and reads omp's session files. It reads a bounded part of each.
//!
//! Every history folder is searched and each file is judged by its header, because the names of omp's per-workspace
//! folders collide and have changed between versions.

mod blobs;
mod files;
pub mod images;
mod run;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::omp::history::{self, Header, Summary};

pub use self::run::{Run, put_away, put_away_abandoned, put_away_earlier};
use crate::api::{LastStatus, Millis, Source, TranscriptMessage};
use crate::host::folders::readable_entries;
use crate::host::places;
use crate::host::{Config, SessionDir, beneath, clock};

/// The title's slot and a header with the longest path.
const HEADER_BYTES: usize = 5 << 10;
const SUMMARY_BYTES: u64 = 32 << 10;
/// For a last message that does not fit the usual tail.
const LONG_TAIL_BYTES: u64 = 1 << 20;
const PROMPTS_BYTES: u64 = 4 << 20;
const EARLIER_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct SessionFile {
    /// Where it is kept. While a confined omp has it open, the file there is older or absent.
    pub path: PathBuf,
    /// That omp's folder, which has the present file under the same name.
    pub open_in: Option<PathBuf>,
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
    // These come first, so that a file which is put away meanwhile is found in one place or the other.
    let open = Run::all(&config.state_dir).flat_map(|run| run.files());
    scan.files.extend(open.filter(|file| is_wanted(&file.header, &file.cwd)));
    for (folder, source) in history_folders(config) {
        for path in readable_entries(&folder).filter_map(session_path) {
            let Some((file, header)) = open_with_header(&path) else {
                scan.damaged.push(path);
                continue;
            };
            let cwd =
                real_folders.entry(header.cwd.clone()).or_insert_with(|| files::resolved_if_there(header.cwd.as_ref()));
            if is_wanted(&header, cwd) {
                let modified = modified(&file);
                scan.files.push(SessionFile { path, open_in: None, source, header, cwd: cwd.clone(), modified });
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
    (is_file && is_jsonl(&path)).then_some(path)
}

fn is_jsonl(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}

fn open_with_header(path: &Path) -> Option<(File, Header)> {
    let file = File::open(path).ok()?;
    let header = read_header(&file)?;
    Some((file, header))
}

fn read_header(file: &File) -> Option<Header> {
    let mut buffer = [0; HEADER_BYTES];
    let count = file.read_at(&mut buffer, 0).ok()?;
    Header::find(&buffer[..count])
}

fn modified(file: &File) -> Millis {
    file.metadata().and_then(|file| file.modified()).map_or(0, clock::millis)
}

/// Has the run of this confined session take the conversation that its omp names. One belongs to whoever ran it last,
/// so a worker that named another's would get it. `is_in_ledger` says whether a session has had this id.
pub fn claim(config: &Config, session: &str, id: &str, is_in_ledger: bool) -> io::Result<()> {
    let Some(mut run) = Run::named(&config.state_dir, session)? else { return Ok(()) };
    if run.owns(id) {
        return Ok(());
    }
    if is_in_ledger || is_taken(config, id) {
        return Err(io::Error::other("it is not this session's"));
    }
    run.claim(id)
}

/// Each start asks, so only the files that omp did not name are opened.
fn is_taken(config: &Config, id: &str) -> bool {
    let has_id = |path: PathBuf| match history::session_id_in(&path) {
        Some(named) => named == id,
        None => open_with_header(&path).is_some_and(|(_, header)| header.id.eq_ignore_ascii_case(id)),
    };
    let entries = history_folders(config).into_iter().flat_map(|(folder, _)| readable_entries(&folder));
    Run::all(&config.state_dir).any(|run| run.owns(id)) || entries.filter_map(session_path).any(has_id)
}

/// The file of the conversation with this id.
pub fn find(config: &Config, id: &str) -> Option<SessionFile> {
    scan(config, |header, _| &*header.id == id).files.pop()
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

fn history_folders(config: &Config) -> Vec<(PathBuf, Source)> {
    let mut all = vec![(our_folder(config), Source::Lemon)];
    all.extend(places::session_dirs(config).into_iter().map(|folder| (folder, Source::Omp)));
    all
}

fn our_folder(config: &Config) -> PathBuf {
    match &config.session_dir {
        SessionDir::Private(folder) => folder.clone(),
        SessionDir::OmpDefault => config.state_dir.join("sessions"),
    }
}

/// Whether the folder that we write to is also where a plain omp keeps its history.
pub fn shares_folder_with_omp(config: &Config) -> bool {
    let Ok(ours) = fs::canonicalize(our_folder(config)) else { return false };
    places::session_dirs(config).iter().any(|folder| fs::canonicalize(folder).is_ok_and(|real| real == ours))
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
    fn open(&self) -> io::Result<File> {
        let name = Path::new(self.path.file_name().unwrap_or_default());
        let present = self.open_in.as_ref().map(|folder| beneath::open(folder, name)).transpose()?;
        present.flatten().map_or_else(|| File::open(&self.path), Ok)
    }

    /// omp keeps a session's subagents in a folder that is named as its file is.
    pub fn open_subagent(&self, id: &str) -> Option<File> {
        let name = format!("{id}.jsonl");
        let own_folder = Path::new(self.path.file_stem()?);
        self.open_in.as_deref().into_iter().chain(self.path.parent()).find_map(|root| {
            let parts = files::list_below(root, own_folder);
            let part = parts.iter().find(|part| part.file_name().is_some_and(|own| own == &*name))?;
            beneath::open(root, part).ok()?
        })
    }

    pub fn summary(&self) -> io::Result<Summary> {
        let file = self.open()?;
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

    /// The last of those that it had by then, oldest first.
    pub fn messages_before(&self, time: Millis) -> io::Result<Vec<TranscriptMessage>> {
        let is_newer = self.header.parent.is_none() && self.header.created_at().is_some_and(|created| created >= time);
        if is_newer {
            return Ok(Vec::new());
        }
        let (_, bytes) = tail(&self.open()?, EARLIER_BYTES)?;
        Ok(history::messages_before(&bytes, time))
    }

    /// What the user said near the start of the conversation.
    pub fn first_prompts(&self) -> io::Result<String> {
        let mut head = Vec::new();
        self.open()?.take(PROMPTS_BYTES).read_to_end(&mut head)?;
        Ok(history::prompts(&head))
    }
}
