//! Making a session's worktree, and recording how the worker first found it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::fingerprint::Manifest;
use super::git::{Git, io_failure};
use super::{WorktreeRecord, admin, job};
use crate::api::Result;
use crate::host::{blocking, folders};
use crate::tree::janitor::Janitor;

/// Of a hooks folder.
const MAX_HOOK_FILES: usize = 1000;
const MAX_HOOK_BYTES: u64 = 64 << 20;

pub struct Created {
    pub record: WorktreeRecord,
    checked_out: Manifest,
    /// What could not be made as it is in the checkout.
    pub notices: Vec<String>,
}

pub async fn create(tree: &Arc<Janitor>, record: WorktreeRecord) -> Result<Created> {
    let shared = tree.clone();
    job(tree, vec![record.path.clone()], async move {
        record.save(&shared, None).await?;
        let site = record.site();
        let created = check_out(&shared, record).await;
        if created.is_err() {
            // The clean-up deals with the branch and the record.
            site.scrap().await;
        }
        created
    })
    .await
}

async fn check_out(tree: &Arc<Janitor>, mut record: WorktreeRecord) -> Result<Created> {
    let origin = &record.origin;
    let notices = record.site().check_out(tree, &origin.checkout, &origin.base, Some(record.branch())).await?;
    let checked_out = Manifest::take(record.path.clone(), tree.config.git_timeout).await?;
    record.fingerprint = Some(checked_out.fingerprint());
    record.git_files = admin::fingerprints(&tree.config, &record).await?;
    record.inode = record.admin_dir().metadata().ok().map(|folder| folder.ino());
    record.save(tree, None).await?;
    Ok(Created { record, checked_out, notices })
}

/// Runs the set-up command, and makes what it did a part of the state that the worker begins with.
pub async fn set_up(tree: &Janitor, created: &mut Created, command: &str) -> Result<()> {
    let record = &mut created.record;
    record.site().set_up(tree, command, &record.origin.checkout, std::future::pending::<()>()).await?;
    let manifest = Manifest::take(record.path.clone(), tree.config.git_timeout).await?;
    let made = manifest.changes_since(&created.checked_out);
    record.fingerprint = Some(manifest.fingerprint());
    record.git_files = admin::fingerprints(&tree.config, record).await?;
    record.was_set_up = !made.is_empty();
    record.save(tree, Some(made)).await
}

/// Husky and its like keep the hooks in an ignored folder of the checkout. Without it the worker's commits skip them.
pub async fn copy_hooks(tree: &Janitor, record: &WorktreeRecord) -> Result<()> {
    let checkout = PathBuf::from(&record.origin.checkout);
    let setting = Git::at(&tree.config, &checkout).hooks_path().await?;
    let is_inside = |folder: &Path| folder.is_relative() && !folder.iter().any(|part| part == ".." || part == ".git");
    let Some(folder) = setting.filter(|folder| is_inside(folder) && folder.file_name().is_some()) else {
        return Ok(());
    };
    let root = PathBuf::from(&record.path);
    let copied = blocking(move || {
        let files = folders::files_within(&checkout, &folder, MAX_HOOK_FILES, MAX_HOOK_BYTES).unwrap_or_default();
        folders::copy_new(&checkout, &root, &files)
    });
    adopt_copies(tree, record.clone(), copied.await.map_err(io_failure("the checkout's hooks"))?).await
}

/// Records that these files are not the worker's.
pub(super) async fn adopt_copies(tree: &Janitor, mut record: WorktreeRecord, files: Vec<PathBuf>) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let mut setup = record.setup_files(tree).await?;
    record.brought.extend(files.iter().map(|file| file.display().to_string()));
    record.was_set_up = true;
    let root = PathBuf::from(&record.path);
    let added = blocking(move || setup.add(&root, files).map(|()| setup)).await;
    record.save(tree, Some(added.map_err(io_failure(&record.path))?)).await
}
