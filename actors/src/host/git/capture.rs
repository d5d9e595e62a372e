//! A worker's work as one Git tree: its commits, and on top of them its files as they are now.
//!
//! It is built in a copy of the index, so the worker's own is never touched.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::command::{Git, fields, listing, path};
use super::{SetupFiles, WorktreeRecord, submodules};
use crate::api::{ChangedFile, Code, Result};
use crate::host::checkout::copy_index;
use crate::host::{Config, blocking, folders};

const GITLINK: &[u8] = b"160000";
const ABSENT: &str = "000000";
/// The blobs that are compared with the set-up's files by content.
const SMALL_BLOBS: &str = "--filter=blob:limit=128k";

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
    /// The tip of the branch that it merges into, or the base if that is gone.
    pub target: String,
    /// The last commit that it shares with the target.
    pub fork: String,
    /// The commits below the worker's own: the fork, and the base where the target lacks that.
    pub foundation: Vec<String>,
    /// The base, if the user has since taken it out of the target by an amend, a reset or a rebase.
    pub disowned_base: Option<String>,
    /// Repositories and submodule folders with content that the tree cannot hold.
    pub left_out: Vec<String>,
    pub setup: SetupFiles,
    /// Where the tree differs from the foundation.
    changed: BTreeSet<PathBuf>,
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
    pub async fn new(config: &'a Config, record: &WorktreeRecord, objects: Objects) -> Result<Self> {
        let failed = |error| Code::WorktreeFailed.error(format!("cannot copy the index of {}: {error}", record.path));
        let scratch = tempfile::tempdir_in(folders::scratch_dir(&config.state_dir)).map_err(failed)?;
        let mut git = if record.has_folder() { record.git(config) } else { record.shared_git(config) };
        if objects == Objects::Scratch {
            let (info, real) =
                (scratch.path().join("objects/info"), format!("{}/objects\n", record.origin.repository.common_dir));
            fs::create_dir_all(&info).and_then(|()| fs::write(info.join("alternates"), real)).map_err(failed)?;
            git = git.with("GIT_OBJECT_DIRECTORY", scratch.path().join("objects"));
        }
        let (original, copy) = (record.admin_dir().join("index"), scratch.path().join("index"));
        let mut unmasked = Self { git: git.with("GIT_INDEX_FILE", &copy), stray: Vec::new(), scratch };
        if record.has_folder() {
            copy_index(&original, &copy).map_err(failed)?;
            unmasked.clear_flags(Path::new(&record.path)).await?;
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
    pub async fn take(
        config: &'a Config,
        record: &WorktreeRecord,
        setup: SetupFiles,
        objects: Objects,
    ) -> Result<Self> {
        let origin = &record.origin;
        let Unmasked { git, stray, scratch } = Unmasked::new(config, record, objects).await?;
        let tip = if record.has_folder() { "HEAD".to_owned() } else { record.branch_ref() };
        let (head, target) = tokio::try_join!(git.resolve(&tip), origin.target(config))?;
        let head = head.ok_or_else(|| Code::NoWorktree.error(format!("{} has no commit any more", record.branch())))?;
        let target = target.unwrap_or_else(|| origin.base.clone());
        let fork = git.maybe(&["merge-base", &target, &head]).await?.unwrap_or_else(|| origin.base.clone());

        let (foundation, untouched) = foundation(&git, &origin.base, &fork, &head).await?;
        let disowned_base =
            Some(origin.base.clone()).filter(|base| !origin.is_pinned && *base != fork && foundation.contains(base));

        let root = PathBuf::from(&record.path);
        let mut left_out = BTreeSet::from_iter(stray);
        if record.has_folder() {
            left_out.extend(stage_files(config, &git, &root, &setup).await?);
        } else {
            git.bytes(&["read-tree", &head]).await?;
        }
        let staged = git
            .bytes(&["diff-index", "--cached", "--raw", "--no-abbrev", "--no-renames", "-z", &untouched, "--"])
            .await?;
        let (mut restored, mut kept) = split_off_setup(record, &setup, differences(&staged)).await;
        if record.has_folder() && kept.iter().any(Difference::is_link) {
            // A link to a repository that no `.gitmodules` names would be an empty folder in every other checkout.
            let declared = submodules::declared(config, &root).await?;
            let is_undeclared =
                |link: &mut Difference| link.is_link() && !declared.iter().any(|known| known.path == link.path);
            for link in kept.extract_if(.., is_undeclared) {
                left_out.insert(link.path.join(""));
                restored.push(link);
            }
        }
        if !restored.is_empty() {
            let entries: Vec<_> = restored.iter().map(Difference::old_entry).collect();
            git.feed(&["update-index", "-z", "--index-info"], &listing(entries.iter().map(Vec::as_slice))).await?;
        }
        Ok(Self {
            tree: git.text(&["write-tree"]).await?,
            git,
            head,
            target,
            fork,
            foundation,
            disowned_base,
            left_out: left_out.iter().map(|path| path.display().to_string()).collect(),
            setup,
            changed: kept.into_iter().map(|difference| difference.path).collect(),
            _scratch: scratch,
        })
    }

    /// Names this work: its commits, its files, and how much of it the target lacks.
    pub fn state(&self) -> String {
        crate::host::ids::digest(&format!("{} {} {}", self.head, self.tree, self.fork))[..16].to_owned()
    }

    pub fn shows(&self, path: &Path) -> bool {
        self.changed.contains(path)
    }

    pub async fn is_committed(&self) -> Result<bool> {
        Ok(self.git.tree_of(&self.head).await? == self.tree)
    }

    /// Whether its commits hold a file of the set-up in a form that no diff would show.
    pub async fn history_holds_setup(&self) -> Result<bool> {
        let known = self.foundation.iter().chain([&self.target, &self.tree]).map(|object| format!("^{object}\n"));
        let unseen = format!("{}\n{}", self.head, known.collect::<String>());
        holds_setup(&self.git, &unseen, &self.setup, Path::new("")).await
    }

    /// The tree that merging this work into `target` would give, or the files that conflict. It changes nothing.
    pub async fn try_merge(&self, target: &str) -> Result<Result<String, Vec<String>>> {
        if let Some(base) = &self.disowned_base {
            // Both sides as children of the base, so that only what the worker did comes over.
            let target = self.git.our_commit(&self.git.tree_of(target).await?, &[base], "target").await?;
            return self.merge(&target, &self.git.our_commit(&self.tree, &[base], "trial").await?).await;
        }
        if target == self.fork {
            return Ok(Ok(self.tree.clone()));
        }
        self.merge(target, &self.git.our_commit(&self.tree, &[&self.head], "trial").await?).await
    }

    /// The same for a commit.
    pub async fn merge(&self, target: &str, commit: &str) -> Result<Result<String, Vec<String>>> {
        let command = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", target, commit];
        let trial = self.git.output(&command, &[]).await?;
        let mut names = fields(&trial.stdout).map(|name| String::from_utf8_lossy(name).into_owned());
        match (trial.code, names.next()) {
            (Some(0), Some(merged)) => Ok(Ok(merged)),
            (Some(1), Some(_)) => Ok(Err(names.collect())),
            _ => Err(self.git.failure(&command, trial.stderr.text()).hint("merging needs git 2.38 or newer")),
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

    /// The submodules that point to another commit in `to`, with that commit.
    pub async fn changed_links(&self, from: &str, to: &str) -> Result<Vec<(PathBuf, String)>> {
        let rows = self.git.bytes(&["diff-tree", "-r", "--raw", "--no-abbrev", "--no-renames", "-z", from, to]).await?;
        Ok(differences(&rows)
            .into_iter()
            .filter(Difference::is_link)
            .map(|link| (link.path, link.new_object))
            .collect())
    }
}

/// Also gives the tree that the worker would have if it had done nothing but take the target in.
async fn foundation(git: &Git<'_>, base: &str, fork: &str, head: &str) -> Result<(Vec<String>, String)> {
    if base == fork || git.is_ancestor(base, fork).await? || !git.is_ancestor(base, head).await? {
        return Ok((vec![fork.to_owned()], fork.to_owned()));
    }
    if git.is_ancestor(fork, base).await? {
        return Ok((vec![base.to_owned()], base.to_owned()));
    }
    let both = git.maybe(&["merge-tree", "--write-tree", base, fork]).await?;
    Ok((vec![base.to_owned(), fork.to_owned()], both.unwrap_or_else(|| base.to_owned())))
}

/// Whether any blob of these `revisions`, of the repository at `folder` in the worktree, is a file of the set-up by
/// name or by content.
pub async fn holds_setup(git: &Git<'_>, revisions: &str, setup: &SetupFiles, folder: &Path) -> Result<bool> {
    if setup.is_empty() {
        return Ok(false);
    }
    if git.blobs(revisions, &[]).await?.iter().any(|(_, path)| setup.lists(&folder.join(path))) {
        return Ok(true);
    }
    let small = git.blobs(revisions, &[SMALL_BLOBS]).await?;
    Ok(setup.had_any_of(&git.contents(small.iter().map(|(object, _)| &**object)).await?))
}

/// Brings the copied index up to the files. Returns the repositories in it that have uncommitted content.
async fn stage_files(config: &Config, git: &Git<'_>, root: &Path, setup: &SetupFiles) -> Result<Vec<PathBuf>> {
    let status = git.status(&["--untracked-files=all"]).await?;
    let (folder, setup) = (root.to_owned(), setup.clone());
    let status: Vec<_> =
        blocking(move || status.into_iter().filter(|(_, file)| !setup.owns(&folder, file)).collect()).await;
    let (mut deleted, mut written, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for (state, file) in &status {
        let name = file.as_os_str().as_bytes();
        let is_untracked_repository = name.ends_with(b"/");
        let folder = root.join(file);
        let is_dirty = async || Git::at(config, &folder).status(&["--untracked-files=normal"]).await != Ok(Vec::new());
        if is_untracked_repository || (!folder.is_symlink() && folder.join(".git").exists() && is_dirty().await) {
            left_out.push(file.clone());
        }
        match state {
            _ if is_untracked_repository => {}
            [_, b' '] => {}
            [index, b'D'] if *index != b'U' => deleted.push(name),
            _ => written.push(name),
        }
    }
    // Deletions first and unchecked: a folder or a link may stand in the old file's way.
    for (options, names) in [(&["--force-remove"][..], deleted), (&["--add", "--remove", "--replace"][..], written)] {
        if !names.is_empty() {
            git.feed(&[&["update-index"], options, &["-z", "--stdin"]].concat(), &listing(names)).await?;
        }
    }
    Ok(left_out)
}

/// First the differences that the set-up made and the worker left alone, and then the others.
async fn split_off_setup(
    record: &WorktreeRecord,
    setup: &SetupFiles,
    all: Vec<Difference>,
) -> (Vec<Difference>, Vec<Difference>) {
    let (root, setup, has_folder) = (PathBuf::from(&record.path), setup.clone(), record.has_folder());
    // With the folder gone nothing shows who wrote them last, and a secret must not get through.
    let is_setups =
        move |path: &Path, is_new| if has_folder { setup.owns(&root, path) } else { is_new && setup.lists(path) };
    blocking(move || all.into_iter().partition(|difference| is_setups(&difference.path, difference.old_mode == ABSENT)))
        .await
}

struct Difference {
    path: PathBuf,
    old_mode: String,
    old_object: String,
    new_mode: String,
    new_object: String,
}

/// Each is `:old-mode new-mode old-object new-object status`, and then its path.
fn differences(raw: &[u8]) -> Vec<Difference> {
    let difference = |row: &[&[u8]]| {
        let about = String::from_utf8_lossy(row[0].get(1..)?);
        let mut columns = about.split(' ').map(str::to_owned);
        Some(Difference {
            path: path(row[1]).to_owned(),
            old_mode: columns.next()?,
            new_mode: columns.next()?,
            old_object: columns.next()?,
            new_object: columns.next()?,
        })
    };
    fields(raw).collect::<Vec<_>>().chunks_exact(2).filter_map(difference).collect()
}

impl Difference {
    fn is_link(&self) -> bool {
        self.new_mode.as_bytes() == GITLINK
    }

    /// As `update-index --index-info` takes it.
    fn old_entry(&self) -> Vec<u8> {
        [format!("{} {}\t", self.old_mode, self.old_object).as_bytes(), self.path.as_os_str().as_bytes()].concat()
    }
}
