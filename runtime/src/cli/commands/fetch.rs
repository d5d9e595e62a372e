use std::io::Write;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use lemon_omp_protocol::api::params::{Bundle, Get, ReadBundle};
use lemon_omp_protocol::api::{CommitId, OUR_EMAIL, Result, SessionRef, Slug};
use lemon_omp_protocol::text::reveal;
use tempfile::NamedTempFile;

use crate::cli::{Context, Outcome, format};
use crate::client::Client;
use crate::failure;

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
            let file = download(&client, id, bundle).await?;
            self.git(&["bundle", "unbundle", &file.path().to_string_lossy()])?;
        }
        bundled.branch = self.branch.clone().unwrap_or(bundled.branch);
        self.move_branch(&bundled.branch, &commit)?;
        context.screen.note(&format::left_out(&bundled.left_out));
        context.screen.result(&bundled, |bundled| format!("fetched {} at {:.12}", reveal(&bundled.branch), &*commit))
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
        let output = std::process::Command::new("git").arg("-C").arg(&self.cwd).args(arguments).output();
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

async fn download(client: &Client, id: SessionRef, bundle: Slug) -> Outcome<NamedTempFile> {
    let (mut file, mut offset) = (NamedTempFile::new()?, Some(0));
    while offset.is_some() {
        let chunk = client.call(ReadBundle { id: id.clone(), bundle: bundle.clone(), offset }).await?;
        file.write_all(&BASE64_STANDARD.decode(chunk.data).map_err(failure)?)?;
        offset = chunk.next;
    }
    Ok(file)
}
