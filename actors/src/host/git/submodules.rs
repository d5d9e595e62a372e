//! Filling a worktree's submodules from the checkout's, and taking a worker's commits in them back.
//!
//! Each is a local clone, whose objects are hard links. A linked worktree would share the submodule's settings, and
//! `git submodule update` in it would then point the user's own submodule at the worker's folder.

use std::path::{Component, Path, PathBuf};

use super::command::Git;
use super::errors::io_failure;
use super::lender::{Lender, Trust};
use super::private::{Hostile, bring_large_files, large_file_store};
use super::{SetupFiles, WorktreeRecord, filters, has_git_entry};
use crate::api::{Code, Result};
use crate::host::git_plumbing::Difference;
use crate::host::{Config, blocking};

const ADOPT: &str = "if it is yours, run `git submodule init` and `git submodule absorbgitdirs`";

pub struct Submodule {
    name: String,
    pub path: PathBuf,
}

/// What `.gitmodules` in this work tree lists.
pub async fn declared(config: &Config, root: &Path) -> Result<Vec<Submodule>> {
    let file = root.join(".gitmodules");
    let is_file = blocking({
        let file = file.clone();
        move || file.is_file()
    });
    if !is_file.await {
        return Ok(Vec::new());
    }
    let settings = Git::at(config, "/").with("GIT_CONFIG", file).settings(r"^submodule\..*\.path$").await?;
    let is_inside = |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    let submodule = |(key, path): (String, String)| {
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        (is_inside(name) && is_inside(&path)).then(|| Submodule { name: name.to_owned(), path: path.into() })
    };
    Ok(settings.into_iter().filter_map(submodule).collect())
}

/// The folders of those that are checked out.
pub async fn filled(config: &Config, root: &Path) -> Result<Vec<PathBuf>> {
    let mut filled = Vec::new();
    for Submodule { path, .. } in declared(config, root).await? {
        if has_git_entry(root.join(&path)).await {
            filled.push(path);
        }
    }
    Ok(filled)
}

/// As `git diff --submodule=diff` shows it, which would run git in the submodule unconfined.
pub async fn patch(config: &Config, record: &WorktreeRecord, change: &Difference) -> Vec<u8> {
    let Difference { path, old, new } = change;
    let name = path.display();
    // A line break in the name would begin a forged file.
    let title = name.to_string().replace('\n', "\\n");
    let heading = |note: &str| format!("Submodule {title} {:.7}..{:.7}{note}\n", old.object, new.object).into_bytes();
    if !new.is_submodule() {
        return heading(" (submodule deleted)");
    }
    if !has_git_entry(Path::new(&record.path).join(path)).await {
        return heading(" (commits not present)");
    }
    let git = record.nested_git(config, path);
    let from = if old.is_submodule() {
        old.object.clone()
    } else {
        git.text(&["hash-object", "-t", "tree", "--stdin"]).await.unwrap_or_default()
    };
    let [source, destination] = [format!("--src-prefix=a/{name}/"), format!("--dst-prefix=b/{name}/")];
    let diff = ["diff-tree", "-r", "--patch", "--submodule=diff", &source, &destination, &from, &new.object];
    match git.bytes(&diff).await {
        Ok(patch) => [heading(":"), patch].concat(),
        Err(_) => heading(" (commits not present)"),
    }
}

/// Fills those that are filled in `checkout`, at any depth. Returns a notice for each that it could not.
pub async fn fill(config: &Config, checkout: &Lender, root: &Path, git_dir: &Path) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for Submodule { name, path } in declared(config, root).await? {
        let place = checkout.root.join(&path);
        let folder = root.join(&path);
        if !is_empty_folder(folder.clone()).await || !has_git_entry(&place).await {
            continue;
        }
        let Some(commit) = Git::at(config, root).resolve(&format!(":0:{}", path.display())).await? else { continue };
        let subject = format!("The submodule {}", place.display());
        let Some(source) = checkout.submodule(config, &name, &path).await? else {
            notices.push(format!("{subject} is left empty: its objects lie outside the repository; {ADOPT}"));
            continue;
        };
        if !source.git(config).has_commit(&commit).await? {
            notices.push(format!("{subject} is left empty: it lacks {commit:.12}; run `git submodule update`"));
            continue;
        }
        if source.trust == Trust::Commits {
            notices.push(format!("{subject} comes without its settings, which a worker could have written; {ADOPT}"));
        }
        let own_git_dir = git_dir.join("modules").join(name);
        clone(config, &source, &folder, &own_git_dir, &commit).await?;
        notices.extend(Box::pin(fill(config, &source, &folder, &own_git_dir)).await?);
    }
    Ok(notices)
}

async fn is_empty_folder(path: PathBuf) -> bool {
    blocking(move || {
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        is_folder && path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    })
    .await
}

async fn clone(config: &Config, source: &Lender, folder: &Path, git_dir: &Path, commit: &str) -> Result<()> {
    let parent = git_dir.parent().unwrap_or(git_dir).to_owned();
    blocking(move || std::fs::create_dir_all(parent)).await.map_err(io_failure(git_dir.display()))?;
    let original = source.git(config);
    let shared = source.common_dir(config).await?.display().to_string();
    let separate = format!("--separate-git-dir={}", git_dir.display());
    let options = ["--quiet", "--no-checkout", "--template=", "--origin=origin", &separate];
    let git = Git::at(config, folder).with("GIT_NO_LAZY_FETCH", "1");
    git.run(&[&["-c", "protocol.file.allow=always", "clone"], &options[..], &["--", &shared, "."]].concat()).await?;
    // The user's remotes, filters and large files, in place of the clone's.
    git.run(&["config", "--unset", "remote.origin.url"]).await?;
    if source.trust != Trust::Commits {
        git.run(&["config", "include.path", &format!("{shared}/config")]).await?;
    }
    git.run(&["config", "lfs.storage", &format!("{shared}/lfs")]).await?;
    // As `git submodule update` would write it, so that running that changes nothing here.
    git.run(&["config", "core.worktree", &relative_path(git_dir, folder).to_string_lossy()]).await?;
    if filters::may_need_keys(&git.settings(r"^filter\.").await?) {
        filters::copy_keys(&original, git_dir.to_owned()).await?;
    }
    git.run(&["checkout", "--quiet", "--detach", commit]).await
}

fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}

/// After the repository or the worktree has moved, makes each submodule and its git folder point at each other again.
pub async fn relink(config: &Config, root: &Path, git_dir: &Path) -> Result<()> {
    for Submodule { name, path } in declared(config, root).await? {
        let folder = root.join(path);
        let own_git_dir = git_dir.join("modules").join(name);
        let is_linked = rewrite_git_file(&folder, &own_git_dir).await.map_err(io_failure(folder.display()))?;
        if is_linked {
            let settings = Git::at(config, "/").with("GIT_CONFIG", own_git_dir.join("config"));
            settings.run(&["config", "core.worktree", &relative_path(&own_git_dir, &folder).to_string_lossy()]).await?;
            Box::pin(relink(config, &folder, &own_git_dir)).await?;
        }
    }
    Ok(())
}

/// Returns false for a submodule that is not filled from `git_dir`, and leaves it alone.
async fn rewrite_git_file(submodule: &Path, git_dir: &Path) -> std::io::Result<bool> {
    let git_file = submodule.join(".git");
    let git_dir = git_dir.to_owned();
    blocking(move || {
        let is_linked = git_file.is_file() && git_dir.is_dir() && [&git_file, &git_dir].into_iter().all(has_no_link);
        if is_linked {
            std::fs::write(git_file, format!("gitdir: {}\n", git_dir.display()))?;
        }
        Ok(is_linked)
    })
    .await
}

/// A worker may have made one, to have us write elsewhere.
fn has_no_link(path: &PathBuf) -> bool {
    path.canonicalize().is_ok_and(|real| real == *path) && !path.join("config").is_symlink()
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
    if !has_git_entry(&theirs).await || !has_git_entry(&ours).await {
        return Ok(format!("the submodule {name} is now at {commit:.12}; `git submodule update --init` fetches it"));
    }
    let git = Git::at(config, theirs).offline();
    let is_known = git.has_commit(commit).await?;
    let update = "`git submodule update` checks it out";
    if is_known && !git.text(&["for-each-ref", "--count=1", "--contains", commit]).await?.is_empty() {
        return Ok(format!("the submodule {name} is now at {commit:.12}; {update}"));
    }
    let new_commits = format!("{commit}\n{}", git.excluded_tips().await?);
    let workers = record.nested_git(config, path);
    if setup.occur_in(&workers, &new_commits, path).await? {
        return Err(Code::MergeRefused
            .error(format!(
                "nothing was merged, because the worker's commits in the submodule {name} hold files of the set-up"
            ))
            .hint(format!("have the worker rewrite those commits without them, or do that in {}", ours.display())));
    }
    let branch = format!("{}-{commit:.7}", record.branch());
    let objects =
        workers.feed(&["rev-list", "--objects", "--ignore-missing", "--stdin"], new_commits.as_bytes()).await?;
    let pack = workers.feed(&["pack-objects", "--quiet", "--stdout"], &objects).await?;
    git.feed(&["index-pack", "--strict", "--stdin"], &pack).await?;
    git.run(&["rev-list", "--objects", "--quiet", commit, "--not", "--all"]).await?;
    carry_large_files(&git, &workers, record).await?;
    git.run(&["update-ref", &format!("refs/heads/{branch}"), commit]).await?;
    Ok(format!(
        "the submodule {name} is now at {commit:.12}, kept on its branch {branch}, which you must push; {update}"
    ))
}

/// A confined worker's submodule has an LFS store of its own.
async fn carry_large_files(users: &Git<'_>, workers: &Git<'_>, record: &WorktreeRecord) -> Result<()> {
    let modules = record.private_git().modules();
    let git_dir = PathBuf::from(workers.text(&["rev-parse", "--absolute-git-dir"]).await?);
    let Ok(folder) = git_dir.strip_prefix(&modules).map(|name| name.join("lfs/objects")) else { return Ok(()) };
    let common_dir = users.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?;
    let store = large_file_store(common_dir.as_ref(), users.maybe(&["config", "lfs.storage"]).await?.as_deref());
    let copied = blocking(move || bring_large_files(&Hostile::open(&modules, &modules)?, &folder, &store)).await;
    copied.map_err(io_failure(git_dir.display()))
}
