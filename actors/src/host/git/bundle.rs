//! A worker's work as a git bundle, for a checkout on another machine.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::command::Git;
use super::errors::io_failure;
use super::{Capture, WorktreeRecord, lfs};
use crate::api::results::{Bundled, Chunk};
use crate::api::{Code, CommitId, Result, Slug};
use crate::host::{Config, blocking, folders, ids};

const CHUNK_BYTES: u64 = 2 << 20;

/// Each worktree has one folder, which holds only its latest bundle.
fn bundle_dir(config: &Config, record: &WorktreeRecord) -> PathBuf {
    folders::scratch_dir(&config.state_dir).join(format!("bundle-{}", record.id))
}

/// It leaves out what the caller's commits, `have`, reach.
pub async fn write(config: &Config, record: &WorktreeRecord, work: &Capture<'_>, have: &[CommitId]) -> Result<Bundled> {
    let git = record.shared_git(config);
    let commit = commit_work(&git, record, work).await?;
    let excluded = exclusions(&git, have).await?;
    let folder = bundle_dir(config, record);
    make_empty(folder.clone()).await.map_err(io_failure(folder.display()))?;

    let large_files = offer_large_files(&git, record, &commit, &excluded, &folder).await?;
    let first_new = git.feed(&["rev-list", "--max-count=1", &commit, "--stdin"], excluded.as_bytes()).await?;
    let bundle = if first_new.is_empty() { None } else { Some(pack(&git, record, &commit, &excluded, &folder).await?) };
    // A bundle holds one repository, so a submodule's commits stay behind.
    let submodules = work.changed_submodules(&work.foundation[0], &commit).await?;
    let mut left_out = BTreeSet::from_iter(work.left_out.clone());
    left_out.extend(submodules.iter().map(|submodule| submodule.path.display().to_string()));
    Ok(Bundled { branch: record.branch(), commit, bundle, large_files, left_out: Vec::from_iter(left_out) })
}

async fn commit_work(git: &Git<'_>, record: &WorktreeRecord, work: &Capture<'_>) -> Result<String> {
    if work.history_holds_setup().await? {
        // As in a merge, one commit replaces those that hold the set-up's files.
        git.our_commit(&work.tree, &work.foundation, &format!("Work of {}", record.id)).await
    } else if work.is_committed().await? {
        Ok(work.head.clone())
    } else {
        git.our_commit(&work.tree, &[&work.head], &format!("Uncommitted work of {}", record.id)).await
    }
}

/// Lines for `--stdin` that leave out those of these commits that this repository has too.
async fn exclusions(git: &Git<'_>, commits: &[CommitId]) -> Result<String> {
    let asked: String = commits.iter().map(|commit| format!("{commit}^{{commit}}\n")).collect();
    let answers = git.feed(&["cat-file", "--batch-check=^%(objectname)"], asked.as_bytes()).await?;
    Ok(String::from_utf8_lossy(&answers).split_inclusive('\n').filter(|line| line.starts_with('^')).collect())
}

async fn make_empty(folder: PathBuf) -> io::Result<()> {
    blocking(move || {
        folders::remove(&folder)?;
        folders::make_private(&folder)
    })
    .await
}

async fn pack(git: &Git<'_>, record: &WorktreeRecord, commit: &str, excluded: &str, folder: &Path) -> Result<Slug> {
    let name = ids::named("bundle", 8)?;
    // A bundle can only hold what has a name.
    let reference = format!("refs/lemon-omp/bundle/{}", record.id);
    git.run(&["update-ref", &reference, commit]).await?;
    let path = folder.join(&*name).display().to_string();
    let written = git.feed(&["bundle", "create", "--quiet", &path, &reference, "--stdin"], excluded.as_bytes()).await;
    git.run(&["update-ref", "-d", &reference]).await?;
    written?;
    name.parse().map_err(|rule| Code::RequestFailed.error(rule))
}

/// Links the LFS content of the bundle's commits into its folder. The worker's own is offered even to a caller that has
/// its commits, and must be there; older content may only ever have been on the LFS server.
async fn offer_large_files(
    git: &Git<'_>,
    record: &WorktreeRecord,
    commit: &str,
    excluded: &str,
    folder: &Path,
) -> Result<Vec<Slug>> {
    let origin = &record.origin;
    let mut files = lfs::pointed_to(git, &origin.repository, &format!("{commit}\n^{}\n", origin.base)).await?;
    if let Some((digest, _)) = files.iter().find(|(_, content)| content.is_none()) {
        let message = format!("the work points to the LFS object {digest}, which its host lacks");
        return Err(Code::WorktreeFailed.error(message).hint(format!("run `git lfs fetch` in {}", record.path)));
    }
    files.extend(lfs::pointed_to(git, &origin.repository, &format!("{commit}\n{excluded}")).await?);

    let links = folder.to_owned();
    let link_all = move || -> io::Result<Vec<String>> {
        let mut offered = Vec::new();
        for (digest, content) in files {
            let Some(content) = content else { continue };
            std::os::unix::fs::symlink(content, links.join(&digest))?;
            offered.push(digest);
        }
        Ok(offered)
    };
    let offered = blocking(link_all).await.map_err(io_failure(folder.display()))?;
    Ok(offered.iter().filter_map(|digest| digest.parse().ok()).collect())
}

/// The bundle is removed with its last chunk.
pub async fn read_chunk(config: &Config, record: &WorktreeRecord, name: &str, offset: u64) -> Result<Chunk> {
    let path = bundle_dir(config, record).join(name);
    let chunk = blocking(move || take_chunk(&path, offset)).await;
    chunk.map_err(|error| Code::NotFound.error(format!("the bundle is gone: {error}")).hint("fetch again"))
}

fn take_chunk(path: &Path, offset: u64) -> io::Result<Chunk> {
    let mut file = std::fs::File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes)?;
    let end = offset + bytes.len() as u64;
    let next = (end < file.metadata()?.len()).then_some(end);
    if next.is_none() {
        std::fs::remove_file(path)?;
    }
    Ok(Chunk { data: BASE64_STANDARD.encode(bytes), next })
}
