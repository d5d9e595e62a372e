use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use lemon_omp_protocol::api::params::{Bundle, Get, ReadBundle};
use lemon_omp_protocol::api::{CommitId, OUR_EMAIL, Result, SessionRef, Slug};
use lemon_omp_protocol::text::reveal;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::{Context, Outcome, format};
use lemon_omp_client::Client;
use lemon_omp_protocol::api::failure;

#[derive(clap::Args)]
pub struct Fetch {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// The checkout to fetch into
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// The branch to make there [default: the worker's]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl Fetch {
    pub async fn run(self, context: &Context) -> Outcome {
        let mut have = self
            .git(&["rev-list", "--max-count=1000", "--all"])
            .map_err(|error| error.hint("run it in a checkout, or name one with --cwd"))?;
        let client = context.connect().await?;
        let session = client.call(Get { id: self.id.clone() }).await?.session;
        if let Some(base) = session.worktree.as_ref().and_then(|worktree| worktree.base.as_ref()) {
            have += &self
                .git(&["rev-parse", "--verify", "--end-of-options", &format!("{base}^{{commit}}")])
                .unwrap_or_default();
        }
        let (id, have) =
            (SessionRef::from(session.id.clone()), have.lines().filter_map(|line| line.parse().ok()).collect());
        let mut bundled = client.call(Bundle { id: id.clone(), have: Some(have) }).await?;
        let commit: CommitId = bundled.commit.parse().map_err(failure)?;
        if let Some(bundle) = bundled.bundle.take() {
            let mut file = NamedTempFile::new()?;
            download(&client, &id, &bundle, &mut file).await?;
            self.unbundle(file.path(), &commit)?;
        }
        for digest in &bundled.large_files {
            self.fetch_large_file(&client, &id, digest).await?;
        }
        bundled.branch = self.branch.clone().unwrap_or(bundled.branch);
        self.move_branch(&bundled.branch, &commit)?;
        context.screen.note(&format::left_out(&bundled.left_out));
        context.screen.result(&bundled, |bundled| format!("fetched {} at {:.12}", reveal(&bundled.branch), &*commit))
    }

    /// The objects wait in a folder of their own until the history is known to be whole. A shallow host's is not.
    fn unbundle(&self, bundle: &Path, commit: &str) -> Outcome<()> {
        let objects = self.git_path("objects")?;
        let waiting = tempfile::Builder::new().prefix("tmp_objdir-lemon-omp").tempdir_in(&objects)?;
        std::fs::create_dir(waiting.path().join("pack"))?;
        std::fs::create_dir(waiting.path().join("info"))?;
        std::fs::write(waiting.path().join("info/alternates"), "..\n")?;
        self.git_with(Some(waiting.path()), &["bundle", "unbundle", &bundle.to_string_lossy()])?;
        self.git_with(Some(waiting.path()), &["rev-list", "--objects", "--quiet", commit, "--not", "--all"]).map_err(
            |_| {
                failure("nothing was fetched: the work builds on history that neither its host nor this repository has")
                    .hint("run `git fetch` here, or `git fetch --unshallow` on the host, and fetch again")
            },
        )?;
        let mut files = std::fs::read_dir(waiting.path().join("pack"))?.collect::<Result<Vec<_>, _>>()?;
        // Git takes a pack to be there once its index is.
        files.sort_by_key(|file| file.path().extension().is_some_and(|extension| extension == "idx"));
        std::fs::create_dir_all(objects.join("pack"))?;
        for file in files {
            std::fs::rename(file.path(), objects.join("pack").join(file.file_name()))?;
        }
        Ok(())
    }

    /// Puts it where LFS looks, so that checking the branch out needs no server.
    async fn fetch_large_file(&self, client: &Client, id: &SessionRef, digest: &Slug) -> Outcome<()> {
        let storage = self.git(&["config", "--default=lfs", "lfs.storage"])?;
        let (first, second) =
            digest.get(..2).zip(digest.get(2..4)).ok_or_else(|| failure("the host named no digest"))?;
        let store = self.git_path("objects")?.with_file_name("").join(storage.trim_end());
        let folder = store.join("objects").join(first).join(second);
        if folder.join(&**digest).exists() {
            return Ok(());
        }
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&folder)?;
        if download(client, id, digest, &mut file).await? != **digest {
            let message = format!("the branch was not made: the host's copy of the LFS object {digest} is damaged");
            return Err(failure(message).hint("run `git lfs fsck` on the host").into());
        }
        file.persist(folder.join(&**digest)).map_err(failure)?;
        Ok(())
    }

    fn git_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.git(&["rev-parse", "--path-format=absolute", "--git-path", name])?.trim_end_matches('\n').into())
    }

    /// A commit of ours at its tip holds only an earlier state of uncommitted work, and may be replaced.
    fn move_branch(&self, branch: &str, commit: &str) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        if let Ok(tip) = self.git(&["show", "--no-patch", "--no-show-signature", "--format=%H %ce", &reference, "--"]) {
            let kept = if tip.trim_end().ends_with(OUR_EMAIL) { format!("{reference}^") } else { reference };
            if tip.starts_with(commit) {
                return Ok(());
            }
            if self.git(&["merge-base", "--is-ancestor", &kept, commit]).is_err() {
                let refusal =
                    failure(format!("{branch} has commits here that the worker's lacks, so it was not moved"));
                return Err(refusal.hint("give another name with --branch"));
            }
        }
        let moved = self.git(&["branch", "--force", "--", branch, commit]);
        moved.map(drop).map_err(|error| error.hint("give another name with --branch"))
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        self.git_with(None, arguments)
    }

    fn git_with(&self, objects: Option<&Path>, arguments: &[&str]) -> Result<String> {
        let mut git = std::process::Command::new("git");
        git.envs(objects.map(|folder| ("GIT_OBJECT_DIRECTORY", folder)));
        let output = git.arg("-C").arg(&self.cwd).args(arguments).output();
        let output = output.map_err(|error| failure(format!("cannot run git: {error}")))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(failure(format!(
                "git {} failed: {}",
                arguments[0],
                String::from_utf8_lossy(&output.stderr).trim_end()
            ))),
        }
    }
}

/// Returns the SHA-256 digest of what came.
async fn download(client: &Client, id: &SessionRef, name: &Slug, file: &mut NamedTempFile) -> Outcome<String> {
    let mut digest = Sha256::new();
    let mut offset = Some(0);
    while offset.is_some() {
        let chunk = client.call(ReadBundle { id: id.clone(), bundle: name.clone(), offset }).await?;
        let bytes = BASE64_STANDARD.decode(chunk.data).map_err(failure)?;
        digest.update(&bytes);
        file.write_all(&bytes)?;
        offset = chunk.next;
    }
    Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
