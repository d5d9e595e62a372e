//! The user's repository on the machine where the command runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lemon_omp_protocol::api::{CommitId, OUR_EMAIL, Result, failure};

use crate::CommandResult;

const USE_ANOTHER_BRANCH: &str = "give another name with --branch";

pub struct LocalRepository {
    checkout: PathBuf,
}

impl LocalRepository {
    pub fn at(checkout: PathBuf) -> Self {
        Self { checkout }
    }

    pub fn root(&self) -> Result<PathBuf> {
        Ok(self.git(&["rev-parse", "--show-toplevel"])?.trim_end_matches('\n').into())
    }

    pub fn tracked_files(&self) -> Result<BTreeSet<String>> {
        Ok(self.git(&["ls-files", "-z"])?.split_terminator('\0').map(str::to_owned).collect())
    }

    pub fn recent_commits(&self) -> Result<Vec<CommitId>> {
        let listed = self.git(&["rev-list", "--max-count=1000", "--all"])?;
        Ok(listed.lines().filter_map(|line| line.parse().ok()).collect())
    }

    pub fn find_commit(&self, revision: &str) -> Option<CommitId> {
        let found = self.git(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]).ok()?;
        found.trim_end().parse().ok()
    }

    /// The objects wait in a folder of their own until the history is known to be whole. A shallow host's is not.
    pub fn unbundle(&self, bundle: &Path, commit: &str) -> CommandResult<()> {
        let objects = self.objects_folder()?;
        let temporary = tempfile::Builder::new().prefix("tmp_objdir-lemon-omp").tempdir_in(&objects)?;
        let quarantine = temporary.path();
        fs::create_dir(quarantine.join("pack"))?;
        fs::create_dir(quarantine.join("info"))?;
        fs::write(quarantine.join("info/alternates"), "..\n")?;
        self.git_with_objects(Some(quarantine), &["bundle", "unbundle", &bundle.to_string_lossy()])?;
        let walk_history = ["rev-list", "--objects", "--quiet", commit, "--not", "--all"];
        if self.git_with_objects(Some(quarantine), &walk_history).is_err() {
            let cause = "nothing was fetched: the work builds on history that neither its host nor this repository has";
            let cure = "run `git fetch` here, or `git fetch --unshallow` on the host, and fetch again";
            return Err(failure(cause).hint(cure).into());
        }
        let mut files = fs::read_dir(quarantine.join("pack"))?.collect::<Result<Vec<_>, _>>()?;
        // Git takes a pack to be there once its index is.
        files.sort_by_key(|file| file.path().extension().is_some_and(|extension| extension == "idx"));
        fs::create_dir_all(objects.join("pack"))?;
        for file in files {
            fs::rename(file.path(), objects.join("pack").join(file.file_name()))?;
        }
        Ok(())
    }

    /// Where LFS keeps the object with this digest.
    pub fn lfs_folder(&self, digest: &str) -> Result<PathBuf> {
        let storage = self.git(&["config", "--default=lfs", "lfs.storage"])?;
        let (first, second) =
            digest.get(..2).zip(digest.get(2..4)).ok_or_else(|| failure("the host named no digest"))?;
        let git_folder = self.objects_folder()?.with_file_name("");
        Ok(git_folder.join(storage.trim_end()).join("objects").join(first).join(second))
    }

    fn objects_folder(&self) -> Result<PathBuf> {
        let path = self.git(&["rev-parse", "--path-format=absolute", "--git-path", "objects"])?;
        Ok(path.trim_end_matches('\n').into())
    }

    /// A commit of ours at its tip holds only an earlier state of uncommitted work, and may be replaced.
    pub fn move_branch(&self, branch: &str, commit: &str) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        if let Ok(tip) = self.git(&["show", "--no-patch", "--no-show-signature", "--format=%H %ce", &reference, "--"]) {
            if tip.starts_with(commit) {
                return Ok(());
            }
            let must_keep = if tip.trim_end().ends_with(OUR_EMAIL) { format!("{reference}^") } else { reference };
            if self.git(&["merge-base", "--is-ancestor", &must_keep, commit]).is_err() {
                let cause = format!("{branch} has commits here that the worker's lacks, so it was not moved");
                return Err(failure(cause).hint(USE_ANOTHER_BRANCH));
            }
        }
        self.git(&["branch", "--force", "--", branch, commit]).map_err(|error| error.hint(USE_ANOTHER_BRANCH))?;
        Ok(())
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        self.git_with_objects(None, arguments)
    }

    fn git_with_objects(&self, objects: Option<&Path>, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.arg("-C").arg(&self.checkout).args(arguments);
        if let Some(folder) = objects {
            git.env("GIT_OBJECT_DIRECTORY", folder);
        }
        let output = git.output().map_err(|error| failure(format!("cannot run git: {error}")))?;
        if !output.status.success() {
            let cause = String::from_utf8_lossy(&output.stderr);
            return Err(failure(format!("git {} failed: {}", arguments[0], cause.trim_end())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
