//! A worker's work as one Git tree: its commits, and on top of them its files as they are now.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::Git;
use super::index_copy::{IndexCopy, Objects};
use super::{Frozen, SetupFiles, WorktreeRecord, nested, submodules};
use crate::api::{ChangedFile, Code, Result};
use crate::host::Scratch;
use crate::host::git_plumbing::{Difference, RAW_DIFF, StatusEntry, differences, fields, index_info, listing};
use crate::host::{Config, blocking, ids};

pub struct Capture<'a> {
    /// Sees the copied index and the new objects.
    pub(super) git: Git<'a>,
    pub head: String,
    pub tree: String,
    /// The tip of the branch that it merges into, or the base if that is gone.
    pub target: String,
    /// The last commit that it shares with the target.
    pub fork: String,
    /// The commits below the worker's own: the fork, and the base where the target lacks that.
    pub foundation: Vec<String>,
    /// Their files. It may be named by a commit.
    pub(super) foundation_tree: String,
    /// The base, if the user has since taken it out of the target by an amend, a reset or a rebase.
    pub disowned_base: Option<String>,
    /// Repositories and submodule folders with content that the tree cannot hold.
    pub left_out: Vec<String>,
    pub setup: SetupFiles,
    /// Where the tree differs from the foundation.
    changed: BTreeSet<PathBuf>,
    _scratch: Scratch,
}

#[derive(PartialEq)]
pub enum MergeResult {
    /// The merged tree.
    Clean(String),
    /// The files.
    Conflicts(Vec<String>),
}

impl<'a> Capture<'a> {
    pub async fn take(
        config: &'a Config,
        record: &WorktreeRecord,
        setup: SetupFiles,
        objects: Objects,
    ) -> Result<Self> {
        let origin = &record.origin;
        record.exchange(config).await?;
        let IndexCopy { git, has_folder, stray_folders, filled_submodules, scratch } =
            IndexCopy::new(config, record, objects).await?;
        let tip = if has_folder { "HEAD".to_owned() } else { record.branch_ref() };
        let (head, target) = tokio::try_join!(git.resolve(&tip), origin.target(config))?;
        let head = head.ok_or_else(|| Code::NoWorktree.error(format!("{} has no commit any more", record.branch())))?;
        let target = target.unwrap_or_else(|| origin.base.clone());
        let fork = git.maybe(&["merge-base", &target, &head]).await?.unwrap_or_else(|| origin.base.clone());
        let foundation = Foundation::find(&git, &origin.base, &fork, &head).await?;
        let is_base_disowned = !origin.is_pinned && origin.base != fork && foundation.commits.contains(&origin.base);

        let root = Path::new(&record.path);
        let mut left_out = BTreeSet::from_iter(stray_folders);
        if has_folder {
            left_out.extend(stage_files(&git, root, &setup).await?);
            left_out.extend(nested::with_changes(config, record, filled_submodules).await);
        } else {
            git.run(&["read-tree", &head]).await?;
        }
        let compare = [&["diff-index", "--cached"], &RAW_DIFF[..], &[&foundation.tree, "--"]].concat();
        let staged = differences(&git.bytes(&compare).await?);
        let (mut unstaged, mut kept) = split_off_setup(root, has_folder, &setup, staged).await;
        if has_folder {
            for link in extract_undeclared_links(config, root, &mut kept).await? {
                left_out.insert(link.path.join(""));
                unstaged.push(link);
            }
        }
        if !unstaged.is_empty() {
            let old_entries = index_info(unstaged.iter().map(|difference| (&difference.old, &difference.path)));
            git.feed(&["update-index", "-z", "--index-info"], &old_entries).await?;
        }
        Ok(Self {
            tree: git.text(&["write-tree"]).await?,
            git,
            head,
            target,
            fork,
            foundation: foundation.commits,
            foundation_tree: foundation.tree,
            disowned_base: is_base_disowned.then(|| origin.base.clone()),
            left_out: left_out.iter().map(|path| path.display().to_string()).collect(),
            setup,
            changed: kept.into_iter().map(|difference| difference.path).collect(),
            _scratch: scratch,
        })
    }

    /// Names this work: its commits, its files, and how much of it the target lacks.
    pub fn state(&self) -> String {
        ids::digest(&format!("{} {} {}", self.head, self.tree, self.fork))[..16].to_owned()
    }

    /// Whether the worker has done nothing since it was frozen, before or after that commit became its own.
    pub fn is_still(&self, frozen: &Frozen) -> bool {
        self.tree == frozen.tree && (self.head == frozen.head || self.head == frozen.commit)
    }

    /// The commit that the worker's own changes are counted from.
    pub fn starting_point(&self) -> &String {
        self.disowned_base.as_ref().unwrap_or(&self.fork)
    }

    /// A commit of ours, in this capture's store of objects.
    pub async fn our_commit(&self, tree: &str, parent: &str) -> Result<String> {
        self.git.our_commit(tree, &[parent], "Uncommitted work").await
    }

    /// The work as one commit on top of the worker's own.
    pub async fn freeze(&self) -> Result<Frozen> {
        let is_committed = self.is_committed().await?;
        let commit = if is_committed { self.head.clone() } else { self.our_commit(&self.tree, &self.head).await? };
        Ok(Frozen { head: self.head.clone(), tree: self.tree.clone(), commit })
    }

    /// The git command by which the worker takes in this target.
    pub fn catch_up_command(&self, target: &str) -> String {
        match &self.disowned_base {
            Some(base) => format!("git rebase --onto {target} {base:.12}"),
            None => format!("git merge {target}"),
        }
    }

    /// Whether it is a file of the set-up that no diff of this work shows.
    pub fn hides(&self, path: &Path) -> bool {
        self.setup.lists(path) && !self.changed.contains(path)
    }

    pub async fn is_committed(&self) -> Result<bool> {
        Ok(self.git.tree_of(&self.head).await? == self.tree)
    }

    /// Whether its commits hold a file of the set-up in a form that no diff would show.
    pub async fn history_holds_setup(&self) -> Result<bool> {
        let mut revisions = format!("{}\n", self.head);
        for shown in self.foundation.iter().chain([&self.target, &self.tree]) {
            revisions.push_str(&format!("^{shown}\n"));
        }
        self.setup.occur_in(&self.git, &revisions, Path::new("")).await
    }

    /// What merging this work into `target` would give. It changes nothing.
    pub async fn try_merge(&self, target: &str) -> Result<MergeResult> {
        if let Some(base) = &self.disowned_base {
            // Both sides as children of the base, so that only what the worker did comes over.
            let target_tree = self.git.tree_of(target).await?;
            let target = self.git.our_commit(&target_tree, &[base], "target").await?;
            let trial = self.git.our_commit(&self.tree, &[base], "trial").await?;
            return self.merge(&target, &trial).await;
        }
        if target == self.fork {
            return Ok(MergeResult::Clean(self.tree.clone()));
        }
        let trial = self.git.our_commit(&self.tree, &[&self.head], "trial").await?;
        self.merge(target, &trial).await
    }

    /// The same for a commit.
    pub async fn merge(&self, target: &str, commit: &str) -> Result<MergeResult> {
        merge(&self.git, target, commit).await
    }

    pub async fn changed_files(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let rows = self.git.bytes(&["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to]).await?;
        Ok(fields(&rows).filter_map(changed_file).collect())
    }

    /// The submodules that point to another commit in `to`.
    pub async fn changed_submodules(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        let raw_diff = self.git.bytes(&[&["diff-tree", "-r"], &RAW_DIFF[..], &[from, to]].concat()).await?;
        let mut changed = differences(&raw_diff);
        changed.retain(|difference| difference.new.is_submodule());
        Ok(changed)
    }
}

pub(super) async fn merge(git: &Git<'_>, target: &str, commit: &str) -> Result<MergeResult> {
    let command = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", target, commit];
    let output = git.output(&command, &[]).await?;
    let mut names = fields(&output.stdout).map(|name| String::from_utf8_lossy(name).into_owned());
    let tree = names.next();
    match (output.code, tree) {
        (Some(0), Some(tree)) => Ok(MergeResult::Clean(tree)),
        (Some(1), Some(_)) => Ok(MergeResult::Conflicts(names.collect())),
        _ => Err(git.failure(&command, output.stderr.text()).hint("merging needs git 2.38 or newer")),
    }
}

/// A binary file has dashes for its counts.
fn changed_file(numstat_row: &[u8]) -> Option<ChangedFile> {
    let row = String::from_utf8_lossy(numstat_row);
    let (added, rest) = row.split_once('\t')?;
    let (removed, path) = rest.split_once('\t')?;
    Some(ChangedFile { added: added.parse().ok(), removed: removed.parse().ok(), path: path.to_owned() })
}

struct Foundation {
    commits: Vec<String>,
    /// What the worker would have if it had done nothing but take the target in. It may be named by a commit.
    tree: String,
}

impl Foundation {
    async fn find(git: &Git<'_>, base: &str, fork: &str, head: &str) -> Result<Self> {
        let only = |commit: &str| Self { commits: vec![commit.to_owned()], tree: commit.to_owned() };
        if base == fork || git.is_ancestor(base, fork).await? || !git.is_ancestor(base, head).await? {
            return Ok(only(fork));
        }
        if git.is_ancestor(fork, base).await? {
            return Ok(only(base));
        }
        let both = git.maybe(&["merge-tree", "--write-tree", base, fork]).await?;
        Ok(Self { commits: vec![base.to_owned(), fork.to_owned()], tree: both.unwrap_or_else(|| base.to_owned()) })
    }
}

/// Brings the copied index up to the files. Returns the repositories in it that git does not track.
async fn stage_files(git: &Git<'_>, root: &Path, setup: &SetupFiles) -> Result<Vec<PathBuf>> {
    let status = git.status(&["--untracked-files=all"]).await?;
    let sorted = blocking({
        let root = root.to_owned();
        let setup = setup.clone();
        move || Uncommitted::sort(&root, &setup, status)
    });
    let Uncommitted { deleted, written, untracked_repositories } = sorted.await;
    // Deletions first and unchecked: a folder or a link may stand in the old file's way.
    if !deleted.is_empty() {
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &listing(deleted)).await?;
    }
    if !written.is_empty() {
        git.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &listing(written)).await?;
    }
    Ok(untracked_repositories)
}

/// What `git status` lists, but for the set-up's files.
#[derive(Default)]
struct Uncommitted {
    deleted: Vec<PathBuf>,
    written: Vec<PathBuf>,
    untracked_repositories: Vec<PathBuf>,
}

impl Uncommitted {
    fn sort(root: &Path, setup: &SetupFiles, status: Vec<StatusEntry>) -> Self {
        let mut sorted = Self::default();
        for StatusEntry { staged, unstaged, path } in status {
            if setup.owns(root, &path) {
                continue;
            }
            // With every untracked file listed, only a repository stands as a folder.
            if path.as_os_str().as_bytes().ends_with(b"/") {
                sorted.untracked_repositories.push(path);
                continue;
            }
            match unstaged {
                b' ' => {}
                b'D' if staged != b'U' => sorted.deleted.push(path),
                _ => sorted.written.push(path),
            }
        }
        sorted
    }
}

/// First the differences that the set-up made and the worker left alone, and then the others.
async fn split_off_setup(
    root: &Path,
    has_folder: bool,
    setup: &SetupFiles,
    all: Vec<Difference>,
) -> (Vec<Difference>, Vec<Difference>) {
    if !has_folder {
        // Nothing shows who wrote them last, and a secret must not get through.
        return all.into_iter().partition(|difference| difference.old.is_absent() && setup.lists(&difference.path));
    }
    let root = root.to_owned();
    let setup = setup.clone();
    blocking(move || all.into_iter().partition(|difference| setup.owns(&root, &difference.path))).await
}

/// A link to a repository that no `.gitmodules` names would be an empty folder in every other checkout.
async fn extract_undeclared_links(config: &Config, root: &Path, all: &mut Vec<Difference>) -> Result<Vec<Difference>> {
    if !all.iter().any(|difference| difference.new.is_submodule()) {
        return Ok(Vec::new());
    }
    let declared = submodules::declared(config, root).await?;
    let is_declared = |path: &Path| declared.iter().any(|submodule| submodule.path == path);
    Ok(all.extract_if(.., |difference| difference.new.is_submodule() && !is_declared(&difference.path)).collect())
}
