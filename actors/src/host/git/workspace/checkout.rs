//! The user's own checkout, in which a worker can write all but what would run outside the sandbox later.
//!
//! An earlier worker may have written any file here, so git is not asked where the checkout or its git folder is.

use std::path::{Path, PathBuf};
use std::{fs, io};

use lemon_omp_protocol::sandbox::Access;

use super::super::settings::{Settings, without_credentials};
use super::super::{nested, private};
use super::{Held, object_stores};
use crate::api::SandboxLevel;
use crate::host::folders;
use crate::host::sandbox::Sandbox;

/// Git takes its settings and hooks from the folder that this file names. This one names the folder that it is in.
const SAME_FOLDER: &str = "./\n";
/// The settings of the repository cannot be changed, and there is no key inside.
const UNSIGNED: [&str; 2] = ["commit.gpgsign", "tag.gpgsign"];

#[derive(Clone, PartialEq)]
pub struct Checkout {
    root: PathBuf,
    git: Option<GitFolders>,
}

/// They are the same but for a linked worktree.
#[derive(Clone, PartialEq)]
struct GitFolders {
    own: PathBuf,
    common: PathBuf,
}

impl Checkout {
    /// A repository that holds the whole home folder does not make that the worker's.
    pub fn around(folder: &Path, home: Option<&Path>) -> Self {
        let home = home.and_then(|home| home.canonicalize().ok());
        let is_too_wide = |root: &Path| root.parent().is_none() || home.as_ref().is_some_and(|it| it.starts_with(root));
        let root = folder.ancestors().find(|root| root.join(".git").exists());
        match root.filter(|root| *root == folder || !is_too_wide(root)) {
            Some(root) => Self { root: root.to_owned(), git: GitFolders::of(root) },
            None => Self { root: folder.to_owned(), git: None },
        }
    }

    pub fn give(&self, sandbox: &mut Sandbox, settings: &Settings, readable: &[PathBuf]) -> io::Result<Held> {
        let mut writable = vec![self.root.clone()];
        if let Some(git) = &self.git {
            writable.push(git.common.clone());
            object_stores(&git.common).into_iter().skip(1).for_each(|lender| sandbox.offer(lender));
        }
        readable.iter().for_each(|path| sandbox.offer(path));
        writable.iter().for_each(|folder| sandbox.grant(folder, Access::Write));
        turn_signing_off(sandbox, settings);
        if sandbox.level() != SandboxLevel::Full {
            return Ok(Held::default());
        }

        let mut fence = Fence { sandbox, writable, held: Held::default(), kept: Vec::new() };
        fence.keep_folder(&self.root.join(".lemon"))?;
        if let Some(git) = &self.git {
            fence.keep_repository(git, settings.value("extensions.worktreeconfig").is_some())?;
            if self.root.join(".git").is_file() {
                fence.keep(&self.root.join(".git"), Access::Read);
            }
            if let Some(hooks) = settings.value("core.hookspath").map(|folder| self.root.join(folder)) {
                fence.keep_folder(&hooks)?;
            }
            settings.local_files().try_for_each(|file| fence.keep_settings(&self.root.join(file)))?;
        }
        Ok(fence.held)
    }
}

impl GitFolders {
    /// One that lies elsewhere counts only if it names this checkout in turn.
    fn of(root: &Path) -> Option<Self> {
        let entry = root.join(".git");
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { own: entry.clone(), common: entry });
        }
        let own = root.join(text_of(&entry)?.strip_prefix("gitdir: ")?.trim_end()).canonicalize().ok()?;
        let leads_to = |named: &str, place: &Path| own.join(named.trim()).canonicalize().is_ok_and(|it| it == place);
        let is_linked = !own.starts_with(root)
            && own.parent()?.ends_with("worktrees")
            && text_of(&own.join("gitdir")).is_some_and(|named| leads_to(&named, &entry));
        if is_linked {
            return Some(Self { common: own.parent()?.parent()?.to_owned(), own });
        }
        let settings = text_of(&own.join("config"))?;
        let work_tree = settings.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        leads_to(work_tree, root).then(|| Self { own: own.clone(), common: own.clone() })
    }
}

fn text_of(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}

fn turn_signing_off(sandbox: &mut Sandbox, settings: &Settings) {
    let keys: Vec<_> = UNSIGNED.into_iter().filter(|key| settings.value(key).is_some()).collect();
    for (number, key) in keys.iter().enumerate() {
        sandbox.set_variable(&format!("GIT_CONFIG_KEY_{number}"), key);
        sandbox.set_variable(&format!("GIT_CONFIG_VALUE_{number}"), "false");
        sandbox.set_variable("GIT_CONFIG_COUNT", (number + 1).to_string());
    }
}

/// Takes parts of the writable folders back.
struct Fence<'a> {
    sandbox: &'a mut Sandbox,
    writable: Vec<PathBuf>,
    held: Held,
    kept: Vec<PathBuf>,
}

impl Fence<'_> {
    fn keep_repository(&mut self, git: &GitFolders, has_worktree_settings: bool) -> io::Result<()> {
        self.keep_git_folder(&git.common, has_worktree_settings)?;
        for submodule in nested::git_dirs_below(&git.own.join("modules")) {
            let has_own_settings = submodule.join("config.worktree").exists();
            self.keep_git_folder(&submodule, has_own_settings)?;
        }

        let worktrees = git.common.join("worktrees");
        self.keep_folder(&worktrees)?;
        // Git removes the folder when it is empty, and the mount would go with it.
        self.held.file(&worktrees.join(".keep"), "")?;
        for other in folders::readable_entries(&worktrees).filter(|entry| entry.path() != git.own) {
            self.keep(&other.path().join(private::FOLDER_NAME), Access::Hidden);
        }
        if git.own != git.common {
            self.sandbox.grant(&git.own, Access::Write);
            self.keep(&git.own.join("commondir"), Access::Read);
            self.keep(&git.own.join("gitdir"), Access::Read);
            self.keep_worktree_settings(&git.own, has_worktree_settings)?;
        }
        Ok(())
    }

    fn keep_git_folder(&mut self, git_dir: &Path, has_worktree_settings: bool) -> io::Result<()> {
        self.keep_settings(&git_dir.join("config"))?;
        self.keep_worktree_settings(git_dir, has_worktree_settings)?;
        self.keep_folder(&git_dir.join("hooks"))?;
        self.held.file(&git_dir.join("commondir"), SAME_FOLDER)?;
        self.keep(&git_dir.join("commondir"), Access::Read);
        Ok(())
    }

    fn keep_worktree_settings(&mut self, git_dir: &Path, are_in_use: bool) -> io::Result<()> {
        let file = git_dir.join("config.worktree");
        if are_in_use {
            self.held.file(&file, "")?;
        }
        self.keep_settings(&file)
    }

    fn keep_settings(&mut self, file: &Path) -> io::Result<()> {
        let Some(text) = text_of(file) else { return Ok(()) };
        let harmless = without_credentials(&text);
        if harmless == text {
            self.keep(file, Access::Read);
        } else {
            let copy = self.sandbox.home().join(format!(".gitconfig-{}", self.kept.len()));
            fs::write(&copy, harmless)?;
            self.keep(file, Access::ReadFrom(copy));
        }
        Ok(())
    }

    fn keep_folder(&mut self, folder: &Path) -> io::Result<()> {
        let parent = folder.parent().and_then(|parent| parent.canonicalize().ok());
        if parent.is_some_and(|parent| self.writable.iter().any(|root| parent.starts_with(root))) {
            self.held.folder(folder)?;
        }
        self.keep(folder, Access::Read);
        Ok(())
    }

    /// The folders above it become mounts too, or one could be renamed and made anew.
    fn keep(&mut self, path: &Path, access: Access) {
        let Ok(path) = path.canonicalize() else { return };
        let is_inside = |folder: &Path| self.writable.iter().any(|root| folder != root && folder.starts_with(root));
        if !is_inside(&path) || self.kept.contains(&path) {
            return;
        }
        if !self.kept.iter().any(|kept| path.starts_with(kept)) {
            for folder in path.ancestors().skip(1).filter(|folder| is_inside(folder)) {
                self.sandbox.grant(folder, Access::Write);
            }
        }
        self.sandbox.grant(&path, access);
        self.kept.push(path);
    }
}
