//! One of our worktrees: its files and its private git folder, and of the user's repository only the objects.

use std::io;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::sandbox::Access;

use super::super::private::PrivateGit;
use super::super::settings::Settings;
use super::{Held, object_stores};
use crate::api::SandboxLevel;
use crate::host::Config;
use crate::host::sandbox::{Doubted, Sandbox};

/// Enough for `packages/app/node_modules/@scope/name`.
const LINK_DEPTH: usize = 5;

pub fn give(
    sandbox: &mut Sandbox,
    config: &Config,
    private: &PrivateGit,
    checkout: &Path,
    settings: &Settings,
    readable: &[PathBuf],
) -> io::Result<Held> {
    let common_dir = Path::new(&private.site.repository.common_dir);
    let opened = [&config.sandbox.read[..], &config.sandbox.write[..]].concat();
    let is_closed = |path: &&Path| !opened.iter().any(|open| open == path);
    for folder in [checkout, common_dir].into_iter().filter(is_closed) {
        sandbox.hide(folder);
    }
    let lent = [private.settings_file(), private.large_file_lender(), private.large_file_store()?];
    let all = [&lent[..], &object_stores(common_dir), &private.linked_paths(), readable].concat();
    let doubted = doubted(private, checkout, settings);
    for path in all.iter().map(PathBuf::as_path).filter(is_closed) {
        sandbox.lend(path, &doubted);
    }
    // In case a submodule is filled. It must not stay, because git removes and moves no worktree that has it.
    let mut held = Held::default();
    held.folder(&private.modules())?;
    for folder in [PathBuf::from(&private.site.path), private.git_dir(), private.modules()] {
        sandbox.grant(folder, Access::Write);
    }

    if sandbox.level() == SandboxLevel::Full {
        sandbox.grant(private.git_file(), Access::ReadFrom(private.pointer()));
    } else {
        held.swapped_git_file(private)?;
    }
    Ok(held)
}

/// Where a worker that is not isolated can have made a link.
pub fn doubted(private: &PrivateGit, checkout: &Path, settings: &Settings) -> Doubted {
    let common_dir = Path::new(&private.site.repository.common_dir);
    let mut except = vec![common_dir.join("hooks"), common_dir.join("objects")];
    except.extend(settings.value("core.hookspath").map(|hooks| checkout.join(hooks)));
    Doubted { folders: vec![checkout.to_owned(), common_dir.to_owned()], except }
}

/// The files and folders of the checkout that links in the worktree at `root` lead to, apart from git's own.
pub fn links_into(checkout: &Path, root: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root).max_depth(LINK_DEPTH).into_iter().flatten();
    let targets = entries.filter(walkdir::DirEntry::path_is_symlink).filter_map(|link| link.path().canonicalize().ok());
    let is_a_part = |target: &PathBuf| {
        target.strip_prefix(checkout).is_ok_and(|part| part.file_name().is_some() && !part.starts_with(".git"))
    };
    targets.filter(is_a_part).collect()
}
