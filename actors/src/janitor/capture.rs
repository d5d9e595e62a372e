//! A worker's work as one Git tree: its commits, and on top of them its files as they are now.
//!
//! It is built in a copy of the index, so the worker's own is never touched.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::git::{Git, fields, listing, path};
use super::{SetupFiles, WorktreeRecord};
use crate::api::{ChangedFile, Code, OUR_EMAIL, Result};
use crate::tasks::blocking;
use crate::tree::Tree;
use crate::{folders, ledger};

const GITLINK: &[u8] = b"160000";

/// Where the objects of uncommitted files go.
#[derive(PartialEq)]
pub enum Objects {
    /// They vanish with the capture, so looking leaves nothing in the repository.
    Scratch,
    Repository,
}

pub struct Capture<'a> {
    /// Sees the copied index and the new objects.
    pub git: Git<'a>,
    pub head: String,
    pub tree: String,
    /// Repositories and submodule folders with content that the tree cannot hold.
    pub left_out: Vec<String>,
    /// The worker's commits hold files of the set-up.
    pub committed_setup: bool,
    _scratch: TempDir,
}

/// The worktree with a copy of its index, in which no flag hides an edit.
pub struct Unmasked<'a> {
    pub git: Git<'a>,
    /// Folders of submodules that are not checked out, and not empty either.
    pub stray: Vec<PathBuf>,
    scratch: TempDir,
}

impl<'a> Unmasked<'a> {
    pub async fn new(tree: &'a Tree, record: &WorktreeRecord, objects: Objects) -> Result<Self> {
        let failed = |error| Code::WorktreeFailed.error(format!("cannot copy the index of {}: {error}", record.path()));
        let scratch = tempfile::tempdir_in(folders::scratch_dir(&tree.config.state_dir)).map_err(failed)?;
        let mut git = if record.has_folder() { record.git(&tree.config) } else { record.shared_git(&tree.config) };
        if objects == Objects::Scratch {
            let (info, real) =
                (scratch.path().join("objects/info"), format!("{}/objects\n", record.origin.repository.common_dir));
            fs::create_dir_all(&info).and_then(|()| fs::write(info.join("alternates"), real)).map_err(failed)?;
            git = git.with("GIT_OBJECT_DIRECTORY", scratch.path().join("objects"));
        }
        let (original, copy) = (record.admin_dir().join("index"), scratch.path().join("index"));
        let mut unmasked = Self { git: git.with("GIT_INDEX_FILE", &copy), stray: Vec::new(), scratch };
        if record.has_folder() {
            // With its time: git trusts the recorded state only of files that are older than the index.
            let modified = original.metadata().and_then(|index| index.modified()).map_err(failed)?;
            fs::copy(&original, &copy).and_then(|_| fs::File::open(&copy)?.set_modified(modified)).map_err(failed)?;
            unmasked.clear_flags(Path::new(&record.path())).await?;
        }
        Ok(unmasked)
    }

    async fn clear_flags(&mut self, root: &Path) -> Result<()> {
        let (mut assumed, mut skipped) = (Vec::new(), Vec::new());
        // Each row is a letter for the flags, the mode, the object and the stage; then a tab and the path.
        let rows = self.git.bytes(&["ls-files", "-z", "-v", "--stage"]).await?;
        for (about, name) in fields(&rows).filter_map(|row| Some(row.split_at(memchr::memchr(b'\t', row)? + 1))) {
            let on_disk = || root.join(path(name));
            if about[0].is_ascii_lowercase() {
                assumed.push(name);
            }
            // A file that a sparse checkout left out is not deleted.
            if about[0].eq_ignore_ascii_case(&b's') && on_disk().symlink_metadata().is_ok() {
                skipped.push(name);
            }
            let is_filled = || on_disk().read_dir().is_ok_and(|mut entries| entries.next().is_some());
            if about.get(2..8) == Some(GITLINK) && is_filled() && !on_disk().join(".git").exists() {
                self.stray.push(path(name).to_owned());
            }
        }
        for (flag, names) in [("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)] {
            if !names.is_empty() {
                self.git.feed(&["update-index", flag, "-z", "--stdin"], &listing(names)).await?;
            }
        }
        Ok(())
    }
}

impl<'a> Capture<'a> {
    pub async fn take(tree: &'a Tree, record: &WorktreeRecord, objects: Objects) -> Result<Self> {
        let Unmasked { git, stray: mut left_out, scratch } = Unmasked::new(tree, record, objects).await?;
        let tip = if record.has_folder() { "HEAD".to_owned() } else { record.branch_ref() };
        let head = git
            .resolve(&tip)
            .await?
            .ok_or_else(|| Code::NoWorktree.error(format!("{} has no commit any more", record.branch())))?;
        let mut committed_setup = false;
        let tree_id = if record.has_folder() {
            let status = git.status(&["--untracked-files=all"]).await?;
            let changed: Vec<_> = status.iter().map(|(_, path)| path.clone()).collect();
            let owned = owned_by_setup(tree, record, &git, &changed).await?;
            let root = PathBuf::from(record.path());
            left_out.extend(changed.iter().filter(|path| root.join(path).join(".git").exists()).cloned());
            let (mut deleted, mut written) = (Vec::new(), Vec::new());
            for (state, file) in status.iter().filter(|(_, file)| !owned.all.contains(file)) {
                match (state, file.as_os_str().as_bytes()) {
                    // Already in the index as it is, or an untracked repository.
                    ([_, b' '], _) | (_, [.., b'/']) => {}
                    ([index, b'D'], name) if *index != b'U' => deleted.push(name),
                    (_, name) => written.push(name),
                }
            }
            // Deletions first and unchecked: a folder or a link may stand in the old file's way.
            git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &listing(deleted)).await?;
            git.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &listing(written)).await?;
            restore_base(&git, &record.origin.base, &owned.all).await?;
            committed_setup = owned.is_committed;
            git.text(&["write-tree"]).await?
        } else {
            git.text(&["rev-parse", &format!("{head}^{{tree}}")]).await?
        };
        let left_out = left_out.iter().map(|path| path.display().to_string()).collect();
        Ok(Self { git, head, tree: tree_id, left_out, committed_setup, _scratch: scratch })
    }

    pub async fn is_committed(&self) -> Result<bool> {
        Ok(self.git.resolve(&format!("{}^{{tree}}", self.head)).await?.as_ref() == Some(&self.tree))
    }

    /// A commit of this work that no branch holds.
    pub async fn commit_on(&self, parent: &str, message: &str) -> Result<String> {
        let names = ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|variable| (variable, "lemon-omp"));
        let emails = ["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|variable| (variable, OUR_EMAIL));
        let git = names.into_iter().chain(emails).fold(self.git.clone(), |git, (name, value)| git.with(name, value));
        git.text(&["commit-tree", "--no-gpg-sign", "-m", message, "-p", parent, &self.tree]).await
    }

    /// The tree that merging this work into `target` would give, or the files that conflict. It changes nothing.
    pub async fn try_merge(&self, target: &str) -> Result<Result<String, Vec<String>>> {
        let commit = self.commit_on(&self.head, "trial").await?;
        let trial = self
            .git
            .output(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", target, &commit], &[])
            .await?;
        let mut names = fields(&trial.stdout)
            .map(|name| String::from_utf8_lossy(name).into_owned())
            .collect::<Vec<_>>()
            .into_iter();
        match (trial.code, names.next()) {
            (Some(0), Some(merged)) => Ok(Ok(merged)),
            (Some(1), Some(_)) => Ok(Err(names.collect())),
            _ => Err(Code::WorktreeFailed
                .error(format!("git merge-tree failed: {}", trial.stderr.text()))
                .hint("merging needs git 2.38 or newer")),
        }
    }

    pub async fn changed_files(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let rows = self.git.bytes(&["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to]).await?;
        let file = |row| {
            let row = String::from_utf8_lossy(row);
            let mut columns = row.splitn(3, '\t');
            let (added, removed) = (columns.next()?.parse().ok(), columns.next()?.parse().ok());
            Some(ChangedFile { added, removed, path: columns.next()?.to_owned() })
        };
        Ok(fields(&rows).filter_map(file).collect())
    }
}

#[derive(Default)]
struct Owned {
    all: BTreeSet<PathBuf>,
    is_committed: bool,
}

/// Of the paths that are changed or committed, those that the set-up made and the worker left alone.
async fn owned_by_setup(tree: &Tree, record: &WorktreeRecord, git: &Git<'_>, changed: &[PathBuf]) -> Result<Owned> {
    if !record.was_set_up {
        return Ok(Owned::default());
    }
    let (id, root) = (record.id.clone(), PathBuf::from(record.path()));
    let setup: SetupFiles = ledger::run(tree, move |store| store.setup_files(&id)).await?;
    let range = format!("{}..HEAD", record.origin.base);
    let committed = git.bytes(&["log", "--format=", "--name-only", "--no-renames", "-z", &range, "--"]).await?;
    let changed = changed.to_vec();
    Ok(blocking(move || {
        let mut all: BTreeSet<_> =
            fields(&committed).map(path).filter(|path| setup.owns(&root, path)).map(Path::to_owned).collect();
        let is_committed = !all.is_empty();
        all.extend(changed.into_iter().filter(|path| setup.owns(&root, path)));
        Owned { all, is_committed }
    })
    .await)
}

/// Puts these paths back in the copied index as the base has them, in case the worker staged or committed them.
async fn restore_base(git: &Git<'_>, base: &str, paths: &BTreeSet<PathBuf>) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let differences =
        git.bytes(&["diff-index", "--cached", "--raw", "--no-abbrev", "--no-renames", "-z", base, "--"]).await?;
    let (mut rows, mut entries) = (fields(&differences), Vec::new());
    // Each difference is `:old-mode new-mode old-object new-object status`, and then its path.
    while let (Some(about), Some(name)) = (rows.next(), rows.next()) {
        let columns: Vec<_> = about[1..].split(|&byte| byte == b' ').collect();
        if let ([mode, _, object, ..], true) = (&columns[..], paths.contains(path(name))) {
            entries.push([mode, &b" "[..], object, b"\t", name].concat());
        }
    }
    git.feed(&["update-index", "-z", "--index-info"], &listing(entries.iter().map(Vec::as_slice))).await.map(drop)
}
