//! A worker's work as a git bundle, for a checkout on another machine.

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::capture::{Capture, Objects};
use super::git::io_failure;
use super::{WorktreeRecord, job};
use crate::api::results::{Bundled, Chunk};
use crate::api::{Code, CommitId, Result};
use crate::folders;
use crate::tasks::blocking;
use crate::tree::Tree;

const CHUNK_BYTES: u64 = 2 << 20;

/// Each worktree has one folder, which holds only its latest bundle.
fn folder(tree: &Tree, record: &WorktreeRecord) -> PathBuf {
    folders::scratch_dir(&tree.config.state_dir).join(format!("bundle-{}", record.id))
}

pub async fn bundle(tree: &Arc<Tree>, record: WorktreeRecord, have: Vec<CommitId>) -> Result<Bundled> {
    let shared = tree.clone();
    job(tree, vec![record.path()], async move { write(&shared, &record, &have).await }).await
}

async fn write(tree: &Tree, record: &WorktreeRecord, have: &[CommitId]) -> Result<Bundled> {
    let (work, git) = (Capture::take(tree, record, Objects::Repository).await?, record.shared_git(&tree.config));
    let commit = match (work.committed_setup, work.is_committed().await?) {
        (false, true) => work.head.clone(),
        // As in a merge, one commit replaces those that hold the set-up's files.
        (true, _) => work.commit_on(&record.origin.base, &format!("Work of {}", record.id)).await?,
        (false, false) => work.commit_on(&work.head, &format!("Uncommitted work of {}", record.id)).await?,
    };
    let asked: String = have.iter().map(|commit| format!("{commit}^{{commit}}\n")).collect();
    let known = git.feed(&["cat-file", "--batch-check=^%(objectname)"], asked.as_bytes()).await?;
    let known: String =
        String::from_utf8_lossy(&known).split_inclusive('\n').filter(|line| line.starts_with('^')).collect();
    let mut bundled = Bundled { branch: record.branch(), commit, bundle: None, left_out: work.left_out };
    if git.feed(&["rev-list", "--max-count=1", &bundled.commit, "--stdin"], known.as_bytes()).await?.is_empty() {
        return Ok(bundled);
    }
    let (folder, name) = (folder(tree, record), crate::ids::named("bundle", 8)?);
    let _ = std::fs::remove_dir_all(&folder);
    folders::make_private(&folder).map_err(io_failure(folder.display()))?;
    // A bundle can only hold what has a name.
    let reference = format!("refs/lemon-omp/bundle/{}", record.id);
    git.bytes(&["update-ref", &reference, &bundled.commit]).await?;
    let path = folder.join(&*name).display().to_string();
    let written = git.feed(&["bundle", "create", "--quiet", &path, &reference, "--stdin"], known.as_bytes()).await;
    git.bytes(&["update-ref", "-d", &reference]).await.and(written)?;
    bundled.bundle = Some(name.parse().map_err(|rule| Code::RequestFailed.error(rule))?);
    Ok(bundled)
}

/// The bundle is removed with its last chunk.
pub async fn chunk(tree: &Tree, record: &WorktreeRecord, name: &str, offset: u64) -> Result<Chunk> {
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
