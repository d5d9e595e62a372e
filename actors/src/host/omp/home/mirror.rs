//! Fills a private home with links to the user's files, and notes what must be readable for those links to work.
//!
//! A *place* is a path from the private home.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use crate::host::places;
use crate::host::{Config, folders};

/// How deep in a folder links are looked for. A plugin's own lie at `@scope/name`, and a skill's at `name/scripts/file`.
const LINK_DEPTH: usize = 3;
const MAX_IMPORTS: usize = 200;
const KEY_FOLDERS: [&str; 6] = [".aws", ".config/gcloud", ".config/gh", ".gnupg", ".kube", ".ssh"];

pub struct Mirror {
    pub readable: BTreeSet<PathBuf>,
    /// The `.env` files within what is readable.
    pub hidden: BTreeSet<PathBuf>,
    private_home: PathBuf,
    real_home: Option<PathBuf>,
    workspace: PathBuf,
    /// Nothing that holds one of these is shown, whatever leads to it.
    guarded: Vec<PathBuf>,
    /// Nor is anything within one of these.
    sealed: Vec<PathBuf>,
    /// The workspace's checkout, whose files a worker may have written.
    checkout: PathBuf,
    imports: BTreeSet<PathBuf>,
}

impl Mirror {
    pub fn new(config: &Config, private_home: &Path, workspace: &Path) -> Self {
        let real_home = config.variable("HOME").map(PathBuf::from);
        let mut sealed = vec![config.state_dir.clone()];
        sealed.extend(real_home.iter().flat_map(|home| KEY_FOLDERS.map(|name| home.join(name))));
        let mut guarded = sealed.clone();
        guarded.extend(real_home.clone());
        guarded.extend(places::claude_dir(config));
        if let Some(agent_dir) = places::agent_dir(config) {
            guarded.extend(["agent.db", "models.yml", ".env"].map(|name| agent_dir.join(name)));
            guarded.push(agent_dir);
        }
        let below_home = |folder: &&Path| !real_home.as_ref().is_some_and(|home| home.starts_with(folder));
        let checkout = workspace.ancestors().take_while(below_home).filter(|root| root.join(".git").exists()).last();
        Self {
            sealed: sealed.iter().filter_map(|path| fs::canonicalize(path).ok()).collect(),
            checkout: checkout.unwrap_or(workspace).to_owned(),
            readable: BTreeSet::new(),
            hidden: BTreeSet::new(),
            private_home: private_home.to_owned(),
            real_home,
            workspace: workspace.to_owned(),
            guarded: guarded.iter().filter_map(|path| fs::canonicalize(path).ok()).collect(),
            imports: BTreeSet::new(),
        }
    }

    /// With `~` as the user's real home.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.real_home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        }
    }

    pub fn make_folder(&self, place: &Path) -> io::Result<()> {
        folders::make(&self.private_home.join(place), 0o700)
    }

    pub fn write(&self, place: &Path, content: &str) -> io::Result<()> {
        match self.vacancy(place)? {
            Some(path) => fs::write(path, content),
            None => Ok(()),
        }
    }

    /// Nothing is done for a source that is absent.
    pub fn link(&mut self, source: &Path, place: &Path) -> io::Result<()> {
        let Some(real) = self.show(source) else { return Ok(()) };
        let Some(path) = self.vacancy(place)? else { return Ok(()) };
        symlink(real, path)?;
        self.follow_imports(source, Some(place))
    }

    /// The place becomes a real folder, to which more can be added.
    pub fn link_each(&mut self, folder: &Path, place: &Path) -> io::Result<()> {
        let Some(real) = self.show(folder) else { return Ok(()) };
        for entry in folders::readable_entries(&real) {
            self.link(&entry.path(), &place.join(entry.file_name()))?;
        }
        Ok(())
    }

    /// Makes a context file readable where it is.
    pub fn show_text(&mut self, file: &Path) -> io::Result<()> {
        // A worker could name any file in it, or make it a link. What it can write, it can read anyway.
        if !file.starts_with(&self.checkout) && is_text(file) && self.show(file).is_some() {
            self.follow_imports(file, None)?;
        }
        Ok(())
    }

    /// Makes it readable where it is, with all that the links in it lead to. Returns its real path.
    pub fn show(&mut self, path: &Path) -> Option<PathBuf> {
        let real = fs::canonicalize(path).ok()?;
        if self.guarded.iter().any(|guarded| guarded.starts_with(&real)) || real.ends_with(".env") {
            return None;
        }
        // What the worker can write stays writable, and the links that it makes there open nothing.
        if real.starts_with(&self.workspace) {
            return Some(real);
        }
        if self.sealed.iter().any(|sealed| real.starts_with(sealed)) {
            return None;
        }
        let is_new = !self.readable.iter().any(|shown| real.starts_with(shown));
        self.readable.insert(path.to_owned());
        if is_new {
            self.readable.insert(real.clone());
            self.look_into(&real);
        }
        Some(real)
    }

    fn look_into(&mut self, folder: &Path) {
        let entries = walkdir::WalkDir::new(folder).min_depth(1).max_depth(LINK_DEPTH).into_iter();
        for entry in entries.filter_entry(|entry| entry.file_name() != ".git").flatten() {
            if entry.file_name() == ".env" && entry.file_type().is_file() {
                self.hidden.insert(entry.into_path());
            } else if entry.path_is_symlink()
                && let (Some(parent), Ok(target)) = (entry.path().parent(), fs::read_link(entry.path()))
            {
                self.show(&parent.join(target));
            }
        }
    }

    /// omp replaces `@path` in a context file with that file's text.
    fn follow_imports(&mut self, file: &Path, place: Option<&Path>) -> io::Result<()> {
        if !is_text(file) || self.imports.len() >= MAX_IMPORTS || !self.imports.insert(file.to_owned()) {
            return Ok(());
        }
        if fs::canonicalize(file)?.starts_with(&self.checkout) {
            return Ok(());
        }
        let text = fs::read_to_string(file).unwrap_or_default();
        for word in text.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
            let named = Path::new(word.trim_end_matches(|last: char| last.is_ascii_punctuation()));
            let beside = |path: &Path| without_dots(&path.with_file_name(self.expand(named)));
            let source = beside(file);
            let place = named.strip_prefix("~").map(without_dots).ok().or(place.map(beside));
            match place.filter(|place| place.is_relative()) {
                Some(place) if is_text(&source) => self.link(&source, &place)?,
                _ => self.show_text(&source)?,
            }
        }
        Ok(())
    }

    /// Where to put it. `None` if the place is taken, or lies behind a link and so among the user's own files.
    fn vacancy(&self, place: &Path) -> io::Result<Option<PathBuf>> {
        let path = self.private_home.join(place);
        let is_linked = place.ancestors().any(|part| self.private_home.join(part).is_symlink());
        if is_linked || path.exists() {
            return Ok(None);
        }
        self.make_folder(place.parent().unwrap_or(place))?;
        Ok(Some(path))
    }
}

/// Judged by the real name, because a worker may once have left a link there.
fn is_text(path: &Path) -> bool {
    let has_text_name =
        |real: &Path| real.extension().is_some_and(|it| ["md", "mdc", "txt"].iter().any(|ok| it == *ok));
    fs::canonicalize(path).is_ok_and(|real| has_text_name(&real) && real.is_file())
}

/// It never climbs above where it begins.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                plain.pop();
            }
            Component::CurDir => {}
            part => plain.push(part),
        }
    }
    plain
}
