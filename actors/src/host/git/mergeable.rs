//! Merging tasks' frozen work from objects alone, with no worktree.

use lemon_omp_protocol::task::Work;

use super::capture::{MergeResult, merge};
use super::command::Git;
use super::errors::io_failure;
use super::repository::borrow_objects;
use super::{Repository, refusal};
use crate::api::{Code, Result};
use crate::host::{Config, Scratch, blocking};

/// For each work, whether it merges into `tip` with no conflict. It leaves nothing in the repository.
pub async fn merge_cleanly(config: &Config, repository: &Repository, tip: &str, works: &[&Work]) -> Result<Vec<bool>> {
    let scratch = Scratch::new(config).await.map_err(io_failure("the state folder"))?;
    let lender = repository.clone();
    let made = blocking(move || borrow_objects(scratch.path(), &lender).map(|()| scratch));
    let scratch = made.await.map_err(io_failure("the state folder"))?;
    let git = repository.git(config).with("GIT_OBJECT_DIRECTORY", scratch.path().join("objects"));

    let mut pairs = String::new();
    for work in works {
        pairs.push_str(&format!("{} {}\n", other_side(&git, tip, work).await?, work.commit));
    }
    let answers = git.feed(&["merge-tree", "--stdin", "--name-only", "--no-messages"], pairs.as_bytes()).await?;
    // Each answer is a status, a tree and any conflicting files, and then an empty field.
    let fields: Vec<_> = answers.split(|byte| *byte == 0).collect();
    let statuses = fields.split(|field| field.is_empty()).filter_map(<[_]>::first);
    Ok(statuses.map(|status| *status == b"1").collect())
}

/// A commit on `tip` that holds all these works, in this order.
pub async fn combine(config: &Config, repository: &Repository, tip: String, works: &[Work]) -> Result<String> {
    let git = repository.git(config);
    let mut combined = tip;
    for work in works {
        match merge(&git, &other_side(&git, &combined, work).await?, &work.commit).await? {
            MergeResult::Clean(tree) => {
                combined = git.our_commit(&tree, &[&combined], "Work of an earlier task").await?;
            }
            MergeResult::Conflicts(files) => {
                let what = "the tasks that it comes after conflict with each other or with the target";
                return Err(refusal::with_files(Code::MergeConflict, what, files).hint("land them, and retry it"));
            }
        }
    }
    Ok(combined)
}

/// What to merge the work with, so that only its own changes come to `tip`.
async fn other_side(git: &Git<'_>, tip: &str, work: &Work) -> Result<String> {
    if work.is_on_target {
        return Ok(tip.to_owned());
    }
    git.our_commit(&format!("{tip}^{{tree}}"), &[&work.parent], "target").await
}
