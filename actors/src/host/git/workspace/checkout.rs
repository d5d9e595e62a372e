//! The user's own checkout, in which a worker can write all but what would run outside the sandbox later.
//!
//! An earlier worker may have written any file here, so git is not asked where the checkout or its git folder is.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lemon_omp_protocol::sandbox::Access;

use super::super::git_dirs;
use super::super::settings::{Settings, without_credentials};
use super::super::site::OUR_FOLDER;
use super::{Held, object_stores};
use crate::api::SandboxLevel;
use crate::host::sandbox::Sandbox;
use crate::host::{beneath, folders};

/// Git takes its settings and hooks from the folder that this file names. This one names the folder that it is in.
const SAME_FOLDER: &str = "./\n";
/// The settings of the repository cannot be changed, and there is no key inside.
const UNSIGNED: [&str; 2] = ["commit.gpgsign", "tag.gpgsign"];
const MAX_SETTINGS_BYTES: u64 = 16 << 20;

#[derive(Clone, PartialEq)]
pub struct Checkout {
    pub root: PathBuf,
    git: Option<GitFolders>,
}

/// They are the same but for a linked worktree.
#[derive(Clone, PartialEq)]
struct GitFolders {
    own: PathBuf,
    common: PathBuf,
}

impl Checkout {
    pub fn around(folder: &Path, home: Option<&Path>) -> Self {
        let root = folder.ancestors().find(|root| root.join(".git").exists());
        match root.filter(|root| *root == folder || !is_too_wide(root, home)) {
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
            fence.keep_repository(git)?;
            if self.root.join(".git").is_file() {
                fence.keep(&self.root.join(".git"), Access::Read);
            }
            if let Some(hooks) = settings.value("core.hookspath").map(|folder| self.root.join(folder)) {
                fence.keep_folder(&hooks)?;
            }
            settings.local_files().try_for_each(|file| fence.keep_settings(file))?;
        }
        Ok(fence.held)
    }
}

/// A repository that holds the whole home folder does not make that a worker's. It blocks.
pub fn is_too_wide(root: &Path, home: Option<&Path>) -> bool {
    let home = home.and_then(|home| home.canonicalize().ok());
    root.parent().is_none() || home.is_some_and(|home| home.starts_with(root))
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
    fn keep_repository(&mut self, git: &GitFolders) -> io::Result<()> {
        self.keep_git_folder(&git.common)?;
        for git_dir in BTreeSet::from([&git.common, &git.own]) {
            for submodule in git_dirs::below(&git_dir.join("modules")) {
                self.keep_git_folder(&submodule)?;
            }
        }

        let worktrees = git.common.join("worktrees");
        self.keep_folder(&worktrees)?;
        // Git removes the folder when it is empty, and the mount would go with it.
        self.held.file(&worktrees.join(".keep"), "")?;
        // The rest stays in sight, or a `git gc` inside would take what only other worktrees refer to.
        for other in folders::readable_entries(&worktrees).filter(|entry| entry.path() != git.own) {
            self.keep(&other.path().join(OUR_FOLDER), Access::Hidden);
        }
        if git.own != git.common {
            self.sandbox.grant(&git.own, Access::Write);
            self.keep(&git.own.join("commondir"), Access::Read);
            self.keep(&git.own.join("gitdir"), Access::Read);
            self.keep_worktree_settings(&git.own)?;
        }
        Ok(())
    }

    fn keep_git_folder(&mut self, git_dir: &Path) -> io::Result<()> {
        self.keep_settings(&git_dir.join("config"))?;
        self.keep_worktree_settings(git_dir)?;
        self.keep_folder(&git_dir.join("hooks"))?;
        self.held.file(&git_dir.join("commondir"), SAME_FOLDER)?;
        self.keep(&git_dir.join("commondir"), Access::Read);
        self.keep_lenders(git_dir)
    }

    /// Even where they are not in use, since `git sparse-checkout` turns them on.
    fn keep_worktree_settings(&mut self, git_dir: &Path) -> io::Result<()> {
        let file = git_dir.join("config.worktree");
        self.held.file(&file, "")?;
        self.keep_settings(&file)
    }

    /// Later sandboxes can read each store of objects that this file names.
    fn keep_lenders(&mut self, git_dir: &Path) -> io::Result<()> {
        let Some(objects) = self.real_if_writable(&git_dir.join("objects")) else { return Ok(()) };
        // Mostly it is there. If it cannot be made, the worker cannot make it either.
        drop(fs::create_dir(objects.join("info")));
        let Some(info) = self.real_if_writable(&objects.join("info")).filter(|info| info.is_dir()) else {
            return Ok(());
        };
        self.held.file(&info.join("alternates"), "")?;
        self.keep(&info.join("alternates"), Access::Read);
        Ok(())
    }

    fn keep_settings(&mut self, file: &Path) -> io::Result<()> {
        let Some(file) = &self.real_if_writable(file) else { return Ok(()) };
        let Some(opened) = beneath::open_real(file)? else { return Ok(()) };
        let mut content = Vec::new();
        opened.take(MAX_SETTINGS_BYTES).read_to_end(&mut content)?;
        let text = String::from_utf8_lossy(&content);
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
        if folder.parent().and_then(|parent| self.real_if_writable(parent)).is_some() {
            self.held.folder(folder)?;
        }
        self.keep(folder, Access::Read);
        Ok(())
    }

    fn real_if_writable(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok().filter(|real| self.writable.iter().any(|root| real.starts_with(root)))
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
