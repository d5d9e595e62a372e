//! Filling a worktree's submodules from the checkout's, and taking a worker's commits in them back.
//!
//! Each is a local clone, whose objects are hard links. A linked worktree would share the submodule's settings, and
//! `git submodule update` in it would then point the user's own submodule at the worker's folder.

use std::path::{Component, Path, PathBuf};

use super::capture::holds_setup;
use super::command::{Git, io_failure};
use super::{SetupFiles, WorktreeRecord, filters};
use crate::api::{Code, Result};
use crate::host::Config;

pub struct Declared {
    name: String,
    pub path: PathBuf,
}

/// What `.gitmodules` in this work tree lists.
pub async fn declared(config: &Config, root: &Path) -> Result<Vec<Declared>> {
    let file = root.join(".gitmodules");
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let settings = Git::at(config, "/").with("GIT_CONFIG", file).settings(r"^submodule\..*\.path$").await?;
    let is_inside = |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    let submodule = |(key, path): (String, String)| {
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        (is_inside(name) && is_inside(&path)).then(|| Declared { name: name.to_owned(), path: path.into() })
    };
    Ok(settings.into_iter().filter_map(submodule).collect())
}

/// Fills those that are filled in `checkout`, at any depth. Returns a notice for each that it could not.
pub async fn fill(config: &Config, checkout: &Path, root: &Path, git_dir: &Path) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for Declared { name, path } in declared(config, root).await? {
        let (source, folder) = (checkout.join(&path), root.join(&path));
        let is_empty = folder.symlink_metadata().is_ok_and(|found| found.is_dir())
            && folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if !is_empty || !source.join(".git").exists() {
            continue;
        }
        let Some(commit) = Git::at(config, root).resolve(&format!(":0:{}", path.display())).await? else { continue };
        if Git::at(config, &source).resolve(&format!("{commit}^{{commit}}")).await?.is_none() {
            let name = source.display();
            notices
                .push(format!("The submodule {name} is left empty: it lacks {commit:.12}; run `git submodule update`"));
            continue;
        }
        let own_git_dir = git_dir.join("modules").join(name);
        clone(config, &source, &folder, &own_git_dir, &commit).await?;
        notices.extend(Box::pin(fill(config, &source, &folder, &own_git_dir)).await?);
    }
    Ok(notices)
}

async fn clone(config: &Config, source: &Path, folder: &Path, git_dir: &Path, commit: &str) -> Result<()> {
    std::fs::create_dir_all(git_dir.parent().unwrap_or(git_dir)).map_err(io_failure(git_dir.display()))?;
    let original = Git::at(config, source);
    let shared = original.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?;
    let separate = format!("--separate-git-dir={}", git_dir.display());
    let options = ["--quiet", "--no-checkout", "--template=", "--origin=origin", &separate];
    let git = Git::at(config, folder).with("GIT_NO_LAZY_FETCH", "1");
    git.bytes(&[&["-c", "protocol.file.allow=always", "clone"], &options[..], &["--", &shared, "."]].concat()).await?;
    // The user's remotes, filters and large files, in place of the clone's.
    git.bytes(&["config", "--unset", "remote.origin.url"]).await?;
    git.bytes(&["config", "include.path", &format!("{shared}/config")]).await?;
    git.bytes(&["config", "lfs.storage", &format!("{shared}/lfs")]).await?;
    // As `git submodule update` would write it, so that running that changes nothing here.
    git.bytes(&["config", "core.worktree", &way_between(git_dir, folder).to_string_lossy()]).await?;
    if filters::may_need_keys(&git.settings(r"^filter\.").await?) {
        filters::copy_keys(&original, git_dir.to_owned()).await?;
    }
    git.bytes(&["checkout", "--quiet", "--detach", commit]).await.map(drop)
}

fn way_between(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}

/// After the repository or the worktree has moved, makes each submodule and its git folder point at each other again.
pub async fn relink(config: &Config, root: &Path, git_dir: &Path) -> Result<()> {
    for Declared { name, path } in declared(config, root).await? {
        let (folder, own_git_dir) = (root.join(path), git_dir.join("modules").join(name));
        if folder.join(".git").is_file() && own_git_dir.is_dir() {
            let link = format!("gitdir: {}\n", own_git_dir.display());
            std::fs::write(folder.join(".git"), link).map_err(io_failure(folder.display()))?;
            let settings = Git::at(config, "/").with("GIT_CONFIG", own_git_dir.join("config"));
            settings.bytes(&["config", "core.worktree", &way_between(&own_git_dir, &folder).to_string_lossy()]).await?;
            Box::pin(relink(config, &folder, &own_git_dir)).await?;
        }
    }
    Ok(())
}

/// Gives the checkout's submodule the commit that a merge is about to point to. Returns what the user should know.
pub async fn carry(
    config: &Config,
    record: &WorktreeRecord,
    setup: &SetupFiles,
    path: &Path,
    commit: &str,
) -> Result<String> {
    let ours = Path::new(&record.path).join(path);
    let theirs = Path::new(&record.origin.checkout).join(path);
    let name = path.display();
    if !theirs.join(".git").exists() || !ours.join(".git").exists() {
        return Ok(format!("the submodule {name} is now at {commit:.12}; `git submodule update --init` fetches it"));
    }
    let git = Git::at(config, theirs);
    let is_known = git.resolve(&format!("{commit}^{{commit}}")).await?.is_some();
    let update = "`git submodule update` checks it out";
    if is_known && !git.text(&["for-each-ref", "--count=1", "--contains", commit]).await?.is_empty() {
        return Ok(format!("the submodule {name} is now at {commit:.12}; {update}"));
    }
    let known: String =
        git.text(&["rev-list", "--no-walk", "--all"]).await?.lines().map(|tip| format!("^{tip}\n")).collect();
    if holds_setup(&Git::at(config, &ours), &format!("{commit}\n{known}"), setup, path).await? {
        return Err(Code::MergeRefused
            .error(format!(
                "nothing was merged, because the worker's commits in the submodule {name} hold files of the set-up"
            ))
            .hint(format!("have the worker rewrite those commits without them, or do that in {}", ours.display())));
    }
    let branch = format!("{}-{commit:.7}", record.branch());
    let fetch = ["-c", "protocol.file.allow=always", "-c", "protocol.version=2", "fetch", "--quiet", "--no-tags"];
    let from = ours.display().to_string();
    git.bytes(&[&fetch[..], &["--no-write-fetch-head", &from, &format!("{commit}:refs/heads/{branch}")]].concat())
        .await?;
    Ok(format!(
        "the submodule {name} is now at {commit:.12}, kept on its branch {branch}, which you must push; {update}"
    ))
}
