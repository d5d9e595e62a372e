//! The history of a confined omp while it runs.
//!
//! It writes to a folder of its own, which holds a copy of the conversation that it goes on with. A record beside that
//! folder, out of its reach, says which conversations are its own. Once it has ended, those are copied to where
//! history is kept. So a file there was never a worker's to change, and its id and its folder are true.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use lemon_omp_protocol::omp::history::{Header, is_session_id, session_id_in};
use serde::{Deserialize, Serialize};

use super::files::{self, Copier};
use super::{SessionFile, blobs, images, read_header};
use crate::api::Source;
use crate::host::folders::{self, readable_entries};
use crate::host::places;
use crate::host::{Config, beneath, clock};

/// omp makes a new one only when an extension or a command tells it to.
const MAX_CONVERSATIONS: usize = 100;
const MAX_FILES: usize = 1000;

/// It is named as its keeper's record is: by its session's id, or as a spare.
#[derive(Serialize, Deserialize)]
pub struct Run {
    #[serde(skip)]
    record: PathBuf,
    folder: PathBuf,
    workspace: String,
    /// Where its new conversations are to be kept, and all its images.
    destination: PathBuf,
    source: Source,
    blob_store: Option<PathBuf>,
    /// The ids of the conversations that are its own.
    ids: Vec<String>,
    /// The conversation that its first one is a copy of.
    parent: Option<String>,
    resumed: Option<Resumed>,
}

#[derive(Serialize, Deserialize)]
struct Resumed {
    id: String,
    path: PathBuf,
    /// As its header spells it.
    cwd: String,
    modified: SystemTime,
}

fn records_dir(state_dir: &Path) -> PathBuf {
    state_dir.join("open-sessions")
}

fn record_path(state_dir: &Path, name: &str) -> PathBuf {
    records_dir(state_dir).join(format!("{name}.json"))
}

/// Making one. Like all else here, this blocks.
impl Run {
    pub fn create(config: &Config, name: &str, workspace: &str, destination: &Path) -> io::Result<Self> {
        folders::make_private(&records_dir(&config.state_dir))?;
        let run = Self {
            record: record_path(&config.state_dir, name),
            folder: records_dir(&config.state_dir).join(name),
            workspace: workspace.to_owned(),
            destination: destination.to_owned(),
            source: if destination == super::our_folder(config) { Source::Lemon } else { Source::Omp },
            blob_store: places::blobs_dir(config),
            ids: Vec::new(),
            parent: None,
            resumed: None,
        };
        // With no conversation in it yet, it need not be on the disk.
        File::create_new(&run.record)?.write_all(&serde_json::to_vec(&run)?)?;
        for folder in [&run.folder, &run.sessions_dir(), &run.blobs_dir(), &run.images_dir()] {
            fs::create_dir(folder)?;
        }
        Ok(run)
    }

    /// Returns the copy that omp is to go on with.
    pub fn resume(&mut self, stored: &Path) -> io::Result<PathBuf> {
        let modified = stored.metadata()?.modified()?;
        let (copy, header) = self.lend(stored, &self.sessions_dir())?;
        self.ids.push(header.id.to_string());
        self.parent = header.parent.map(|parent| parent.to_string());
        self.resumed = Some(Resumed { id: header.id.to_string(), path: stored.to_owned(), cwd: header.cwd, modified });
        self.save()?;
        Ok(copy)
    }

    /// Returns the copy that omp is to fork. Nothing of it is copied back.
    pub fn fork(&mut self, stored: &Path) -> io::Result<PathBuf> {
        let (copy, header) = self.lend(stored, &self.original_dir())?;
        self.parent = Some(header.id.to_string());
        self.save()?;
        Ok(copy)
    }

    fn lend(&self, stored: &Path, folder: &Path) -> io::Result<(PathBuf, Header)> {
        let (Some(root), Some(name)) = (stored.parent(), stored.file_name().map(Path::new)) else {
            return Err(io::ErrorKind::InvalidFilename.into());
        };
        let mut copier = Copier::default();
        let mut lend = |file: &File, part: &Path| {
            copier.lend(file, &folder.join(part))?;
            match &self.blob_store {
                Some(store) if super::is_jsonl(part) => blobs::lend(&mut copier, file, store, &self.blobs_dir()),
                _ => Ok(()),
            }
        };
        let file = File::open(stored)?;
        let header = read_header(&file).ok_or_else(|| io::Error::other("it is damaged, and has no header"))?;
        lend(&file, name)?;
        files::for_each_chunk(&file, images::REFERENCE_LENGTH, |chunk| self.lend_images(chunk))?;
        for part in files::list_below(root, &name.with_extension("")) {
            if let Some(file) = beneath::open(root, &part)? {
                lend(&file, &part)?;
            }
        }
        Ok((folder.join(name), header))
    }

    /// The attached images that this text names.
    pub fn lend_images(&self, text: &[u8]) {
        let state_dir = self.folder.ancestors().nth(2).unwrap_or(&self.folder);
        images::lend(text, &folders::images(state_dir), &self.images_dir());
    }

    fn save(&self) -> io::Result<()> {
        folders::replace(&self.record, serde_json::to_vec(self)?)
    }
}

/// Finding one, and what is in it.
impl Run {
    pub fn named(state_dir: &Path, name: &str) -> io::Result<Option<Self>> {
        match Self::read(record_path(state_dir, name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            run => run.map(Some),
        }
    }

    pub fn all(state_dir: &Path) -> impl Iterator<Item = Self> + use<> {
        records(state_dir).filter_map(|record| Self::read(record).ok())
    }

    fn read(record: PathBuf) -> io::Result<Self> {
        let stored: Self = serde_json::from_slice(&fs::read(&record)?)?;
        // The state folder may have been moved.
        let folder = record.with_file_name(stored.folder.file_name().ok_or(io::ErrorKind::InvalidData)?);
        Ok(Self { record, folder, ..stored })
    }

    /// For a spare that a session takes over. Its folder stays, since omp has the path.
    pub fn rename(state_dir: &Path, old: &str, new: &str) -> io::Result<()> {
        match fs::rename(record_path(state_dir, old), record_path(state_dir, new)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            renamed => renamed,
        }
    }

    pub fn sessions_dir(&self) -> PathBuf {
        self.folder.join("sessions")
    }

    pub fn blobs_dir(&self) -> PathBuf {
        self.folder.join("blobs")
    }

    pub fn images_dir(&self) -> PathBuf {
        self.folder.join("images")
    }

    /// It holds the conversation that is forked.
    pub fn original_dir(&self) -> PathBuf {
        self.folder.join("original")
    }

    pub fn owns(&self, id: &str) -> bool {
        self.ids.iter().any(|own| own == id)
    }

    /// Takes a new conversation for its own. The caller has made sure that no other has this id.
    pub fn claim(&mut self, id: &str) -> io::Result<()> {
        if !is_session_id(id) || self.ids.len() >= MAX_CONVERSATIONS {
            return Err(io::Error::other("it is no id that omp gives a new conversation"));
        }
        self.ids.push(id.to_owned());
        self.save()
    }

    /// For the empty conversation that a purge leaves. Only the file's name counts.
    pub fn discard(&self, named: &Path) {
        let Some(name) = named.file_name().map(Path::new) else { return };
        if session_id_in(name).is_some_and(|id| !self.owns(id)) {
            folders::discard_file(&self.sessions_dir().join(name));
        }
    }

    /// Its conversations as they are now.
    pub fn files(&self) -> Vec<SessionFile> {
        let describe = |(id, path): (&str, PathBuf)| {
            let file = beneath::open(&self.sessions_dir(), path.file_name()?.as_ref()).ok()??;
            let header = read_header(&file).filter(|header| self.is_true(header, id))?;
            Some(SessionFile {
                path,
                open_in: Some(self.sessions_dir()),
                source: self.source,
                cwd: files::resolved_if_there(header.cwd.as_ref()),
                header,
                modified: super::modified(&file).min(clock::unix_ms()),
            })
        };
        self.conversations().into_iter().filter_map(describe).collect()
    }

    /// Each id that has a file, with the path that the file is to be kept at. Its name is the same in both places.
    fn conversations(&self) -> Vec<(&str, PathBuf)> {
        let names = self.file_names();
        let path_of = |id: &str| match &self.resumed {
            Some(resumed) if resumed.id == id => Some(resumed.path.clone()),
            _ => Some(self.destination.join(names.iter().find(|name| session_id_in(name) == Some(id))?)),
        };
        self.ids.iter().filter_map(|id| Some((id.as_str(), path_of(id)?))).collect()
    }

    fn file_names(&self) -> Vec<PathBuf> {
        let entries = readable_entries(&self.sessions_dir()).take(MAX_FILES);
        let mut names: Vec<_> = entries.map(|entry| PathBuf::from(entry.file_name())).collect();
        names.sort();
        names
    }

    /// omp resumes a file in the folder that it names, and an editor follows a conversation to its copies.
    fn is_true(&self, header: &Header, id: &str) -> bool {
        let is_here = header.cwd == self.workspace || self.resumed.as_ref().is_some_and(|it| it.cwd == header.cwd);
        // In some cases omp names the parent by its path, which we never follow.
        let may_be_parent = |it: &str| self.parent.as_deref() == Some(it) || self.owns(it) || it.starts_with('/');
        &*header.id == id && is_here && header.parent.as_deref().is_none_or(may_be_parent)
    }
}

/// The end of one.
impl Run {
    /// It can be repeated. After a failure all is still there, and a scan still finds it.
    pub fn put_away(self, state_dir: &Path) -> io::Result<()> {
        let mut copier = Copier::default();
        let conversations = self.conversations();
        for (id, path) in &conversations {
            self.keep_conversation(&mut copier, id, path)?;
        }
        if let Some((_, first)) = conversations.first() {
            if let Some(store) = &self.blob_store {
                blobs::keep(&mut copier, &self.blobs_dir(), store)?;
            }
            for (_, path) in &conversations {
                self.keep_companions(&mut copier, path)?;
            }
            self.keep_unclaimed(&mut copier, &first.with_extension("").join("unclaimed"))?;
        }
        remove(state_dir, &self.folder, &self.record)
    }

    fn keep_conversation(&self, copier: &mut Copier, id: &str, path: &Path) -> io::Result<()> {
        let name = Path::new(path.file_name().unwrap_or_default());
        let Some(file) = beneath::open(&self.sessions_dir(), name)? else { return Ok(()) };
        let resumed = self.resumed.as_ref().filter(|resumed| resumed.id == id);
        if resumed.is_some_and(|it| file.metadata().and_then(|file| file.modified()).ok() == Some(it.modified)) {
            return Ok(());
        }
        let target = files::resolved_if_there(path);
        let Some(copy) = copier.stage(&file, &target)? else { return Ok(()) };
        if !read_header(copy.as_file()).is_some_and(|header| self.is_true(&header, id)) {
            tracing::warn!(path = %target.display(), "a worker has changed its history's header; see the .rejected file");
            return folders::install(copy, &target.with_extension("rejected"));
        }
        let present = target.metadata().and_then(|file| file.modified()).ok();
        if present.is_some() && present != resumed.map(|resumed| resumed.modified) {
            let other = target.with_extension(format!("{}.elsewhere", clock::unix_ms()));
            tracing::warn!(path = %other.display(), "another omp wrote to an open conversation; its version is kept here");
            Copier::default().keep(&File::open(&target)?, &other)?;
        }
        folders::install(copy, &target)
    }

    /// Its subagents' transcripts and its tools' long outputs, in a folder that is named as its file is.
    fn keep_companions(&self, copier: &mut Copier, path: &Path) -> io::Result<()> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_stem()) else { return Ok(()) };
        for part in files::list_below(&self.sessions_dir(), name.as_ref()) {
            if let Some(file) = beneath::open(&self.sessions_dir(), &part)? {
                copier.keep(&file, &folder.join(part))?;
            }
        }
        Ok(())
    }

    /// Conversations that omp began and never told us of. They are kept, where no listing looks.
    fn keep_unclaimed(&self, copier: &mut Copier, folder: &Path) -> io::Result<()> {
        for name in self.file_names() {
            if session_id_in(&name).is_some_and(|id| !self.owns(id))
                && let Some(file) = beneath::open(&self.sessions_dir(), &name)?
            {
                copier.keep(&file, &folder.join(name))?;
            }
        }
        Ok(())
    }
}

/// The folder is moved first, so that its name is free even if a worker has made a part of it hard to remove.
fn remove(state_dir: &Path, folder: &Path, record: &Path) -> io::Result<()> {
    let bin = tempfile::tempdir_in(folders::scratch_dir(state_dir))?;
    if folder.exists() {
        fs::rename(folder, bin.path().join("history"))?;
    }
    fs::remove_file(record)
}

fn records(state_dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = readable_entries(&records_dir(state_dir)).map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"))
}

/// For the run of this name, if there is one, once its processes are gone.
pub fn put_away(state_dir: &Path, name: &str) -> io::Result<()> {
    let record = record_path(state_dir, name);
    // A record is on the disk before it names a conversation, so one that a power cut has emptied had none.
    if record.metadata().is_ok_and(|file| file.len() == 0) {
        return remove(state_dir, &record.with_extension(""), &record);
    }
    Run::named(state_dir, name)?.map_or(Ok(()), |run| run.put_away(state_dir))
}

/// Before a session starts: what could not be put away of its last run, or of the conversation that it opens.
pub fn put_away_earlier(state_dir: &Path, session: &str, stored: Option<&Path>) -> io::Result<()> {
    put_away(state_dir, session)?;
    let Some(stored) = stored else { return Ok(()) };
    let holds_it = |run: &Run| run.conversations().iter().any(|(_, path)| path == stored);
    Run::all(state_dir).filter(holds_it).try_for_each(|run| run.put_away(state_dir))
}

/// As a supervisor starts. A run whose keeper still has a record is left to its session's ending.
pub fn put_away_abandoned(state_dir: &Path) {
    for record in records(state_dir) {
        let name = record.file_stem().unwrap_or_default().to_string_lossy();
        if !folders::keeper_record(state_dir, &name).exists()
            && let Err(error) = put_away(state_dir, &name)
        {
            tracing::warn!(record = %record.display(), %error, "cannot put an earlier run's history away");
        }
    }
}
