use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use lemon_omp_actors::ids;
use lemon_omp_client::Client;
use lemon_omp_protocol::api::params::{Bundle, Get, ReadBundle};
use lemon_omp_protocol::api::{CommitId, SessionRef, Slug, failure};
use lemon_omp_protocol::text::reveal;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::local_repository::LocalRepository;
use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct FetchArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// The checkout to fetch into
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// The branch to make there [default: the worker's]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl FetchArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let repository = LocalRepository::at(self.cwd);
        let mut have =
            repository.recent_commits().map_err(|error| error.hint("run it in a checkout, or name one with --cwd"))?;
        let client = context.connect().await?;
        let session = client.call(Get { id: self.id }).await?.session;
        if let Some(base) = session.worktree.as_ref().and_then(|worktree| worktree.base.as_ref()) {
            have.extend(repository.find_commit(base));
        }
        let id = SessionRef::from(session.id.clone());
        let mut bundled = client.call(Bundle { id: id.clone(), have: Some(have) }).await?;
        let commit: CommitId = bundled.commit.parse().map_err(failure)?;
        // The result does not name the bundle, which is of no more use.
        if let Some(bundle) = bundled.bundle.take() {
            let mut file = NamedTempFile::new()?;
            download(&client, &id, &bundle, &mut file).await?;
            repository.unbundle(file.path(), &commit)?;
        }
        for digest in &bundled.large_files {
            fetch_large_file(&client, &id, digest, &repository).await?;
        }
        if let Some(branch) = self.branch {
            bundled.branch = branch;
        }
        repository.move_branch(&bundled.branch, &commit)?;
        context.screen.note(&format::left_out(&bundled.left_out));
        context.screen.result(&bundled, |bundled| format!("fetched {} at {:.12}", reveal(&bundled.branch), &*commit))
    }
}

/// Puts it where LFS looks, so that checking the branch out needs no server.
async fn fetch_large_file(
    client: &Client,
    id: &SessionRef,
    digest: &Slug,
    repository: &LocalRepository,
) -> CommandResult<()> {
    let folder = repository.lfs_folder(digest)?;
    let path = folder.join(&**digest);
    if path.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(&folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&folder)?;
    let received_digest = download(client, id, digest, &mut file).await?;
    if received_digest != **digest {
        let message = format!("the branch was not made: the host's copy of the LFS object {digest} is damaged");
        return Err(failure(message).hint("run `git lfs fsck` on the host").into());
    }
    file.persist(path).map_err(failure)?;
    Ok(())
}

/// Returns the SHA-256 digest of what came.
async fn download(client: &Client, id: &SessionRef, name: &Slug, file: &mut NamedTempFile) -> CommandResult<String> {
    let mut digest = Sha256::new();
    let mut offset = Some(0);
    while offset.is_some() {
        let chunk = client.call(ReadBundle { id: id.clone(), bundle: name.clone(), offset }).await?;
        let bytes = BASE64_STANDARD.decode(chunk.data).map_err(failure)?;
        digest.update(&bytes);
        file.write_all(&bytes)?;
        offset = chunk.next;
    }
    Ok(ids::hex(&digest.finalize()))
}
