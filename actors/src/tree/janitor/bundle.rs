//! A worker's work as a git bundle, for a checkout on another machine.

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::capture::{Capture, Objects};
use super::git::{Git, io_failure};
use super::{WorktreeRecord, job, lfs};
use crate::api::results::{Bundled, Chunk};
use crate::api::{Code, CommitId, Result, Slug};
use crate::host::{blocking, folders};
use crate::tree::janitor::Janitor;

const CHUNK_BYTES: u64 = 2 << 20;

/// Each worktree has one folder, which holds only its latest bundle.
fn folder(tree: &Janitor, record: &WorktreeRecord) -> PathBuf {
    folders::scratch_dir(&tree.config.state_dir).join(format!("bundle-{}", record.id))
}

pub async fn bundle(tree: &Arc<Janitor>, record: WorktreeRecord, have: Vec<CommitId>) -> Result<Bundled> {
    let shared = tree.clone();
    job(tree, vec![record.path.clone()], async move { write(&shared, &record, &have).await }).await
}

async fn write(tree: &Janitor, record: &WorktreeRecord, have: &[CommitId]) -> Result<Bundled> {
    let work = Capture::take(&tree.config, record, record.setup_files(tree).await?, Objects::Repository).await?;
    let git = record.shared_git(&tree.config);
    let commit = if work.history_holds_setup().await? {
        // As in a merge, one commit replaces those that hold the set-up's files.
        git.our_commit(&work.tree, &work.foundation, &format!("Work of {}", record.id)).await?
    } else if work.is_committed().await? {
        work.head.clone()
    } else {
        git.our_commit(&work.tree, &[&work.head], &format!("Uncommitted work of {}", record.id)).await?
    };
    let asked: String = have.iter().map(|commit| format!("{commit}^{{commit}}\n")).collect();
    let known = git.feed(&["cat-file", "--batch-check=^%(objectname)"], asked.as_bytes()).await?;
    let known: String =
        String::from_utf8_lossy(&known).split_inclusive('\n').filter(|line| line.starts_with('^')).collect();
    let folder = folder(tree, record);
    folders::remove(&folder).and_then(|()| folders::make_private(&folder)).map_err(io_failure(folder.display()))?;

    let large_files = offer_large_files(&git, record, &commit, &known, &folder).await?;
    let is_known = git.feed(&["rev-list", "--max-count=1", &commit, "--stdin"], known.as_bytes()).await?.is_empty();
    let bundle = if is_known { None } else { Some(pack(&git, record, &commit, &known, &folder).await?) };
    // A bundle holds one repository, so a submodule's commits stay behind.
    let links = work.changed_links(&work.foundation[0], &commit).await?;
    let mut left_out = BTreeSet::from_iter(work.left_out);
    left_out.extend(links.iter().map(|(path, _)| path.display().to_string()));
    Ok(Bundled { branch: record.branch(), commit, bundle, large_files, left_out: Vec::from_iter(left_out) })
}

async fn pack(git: &Git<'_>, record: &WorktreeRecord, commit: &str, known: &str, folder: &Path) -> Result<Slug> {
    let name = crate::host::ids::named("bundle", 8)?;
    // A bundle can only hold what has a name.
    let reference = format!("refs/lemon-omp/bundle/{}", record.id);
    git.bytes(&["update-ref", &reference, commit]).await?;
    let path = folder.join(&*name).display().to_string();
    let written = git.feed(&["bundle", "create", "--quiet", &path, &reference, "--stdin"], known.as_bytes()).await;
    git.bytes(&["update-ref", "-d", &reference]).await.and(written)?;
    name.parse().map_err(|rule| Code::RequestFailed.error(rule))
}

/// Links the LFS content of the bundle's commits into its folder. The worker's own is offered even to a caller that has
/// its commits, and must be there; older content may only ever have been on the LFS server.
async fn offer_large_files(
    git: &Git<'_>,
    record: &WorktreeRecord,
    commit: &str,
    known: &str,
    folder: &Path,
) -> Result<Vec<Slug>> {
    let origin = &record.origin;
    let mut files = lfs::pointed_to(git, &origin.repository, &format!("{commit}\n^{}\n", origin.base)).await?;
    if let Some(digest) = files.iter().find_map(|(digest, content)| (!content.exists()).then_some(digest)) {
        let message = format!("the work points to the LFS object {digest}, which its host lacks");
        return Err(Code::WorktreeFailed.error(message).hint(format!("run `git lfs fetch` in {}", record.path)));
    }
    files.extend(lfs::pointed_to(git, &origin.repository, &format!("{commit}\n{known}")).await?);
    files.retain(|_, content| content.exists());
    for (digest, content) in &files {
        std::os::unix::fs::symlink(content, folder.join(digest)).map_err(io_failure(folder.display()))?;
    }
    Ok(files.keys().filter_map(|digest| digest.parse().ok()).collect())
}

/// The bundle is removed with its last chunk.
pub async fn chunk(tree: &Janitor, record: &WorktreeRecord, name: &str, offset: u64) -> Result<Chunk> {
    let path = folder(tree, record).join(name);
    let read = move || {
        let (mut file, mut bytes) = (std::fs::File::open(&path)?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        let end = offset + file.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes)? as u64;
        let next = (end < file.metadata()?.len()).then_some(end);
        if next.is_none() {
            std::fs::remove_file(&path)?;
        }
        Ok(Chunk { data: BASE64_STANDARD.encode(bytes), next })
    };
    blocking(read).await.map_err(|error: std::io::Error| {
        Code::NotFound.error(format!("the bundle is gone: {error}")).hint("fetch again")
    })
}
