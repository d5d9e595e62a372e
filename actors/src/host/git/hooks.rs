//! The user's hooks, as git would find them in the checkout, wherever they then run.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::command::Git;
use super::errors::{in_one_line, io_failure};
use super::{Origin, Workspace, WorktreeRecord, git_dirs};
use crate::api::Result;
use crate::host::keeper::Program;
use crate::host::sandbox::Doubted;
use crate::host::{Config, blocking, folders};

pub struct Hooks<'a> {
    config: &'a Config,
    folder: PathBuf,
    checkout: PathBuf,
    /// The events of the hooks that newer gits take from the settings.
    configured: Vec<String>,
}

impl<'a> Hooks<'a> {
    pub async fn of(config: &'a Config, origin: &Origin) -> Result<Self> {
        let has_checkout = folders::is_dir(&origin.checkout).await;
        let git = if has_checkout { Git::at(config, &origin.checkout) } else { origin.repository.git(config) };
        let folder = match git.hooks_path().await? {
            Some(setting) => Path::new(&origin.checkout).join(setting),
            None => Path::new(&origin.repository.common_dir).join("hooks"),
        };
        let configured = git.settings(r"^hook\..*\.event$").await?.into_iter().map(|(_, event)| event).collect();
        Ok(Self { config, folder, checkout: origin.checkout.clone().into(), configured })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub async fn has_any(&self, names: &[&str]) -> bool {
        if self.configured.iter().any(|event| names.contains(&event.as_str())) {
            return true;
        }
        let files: Vec<_> = names.iter().map(|name| self.folder.join(name)).collect();
        blocking(move || files.iter().any(|file| access(file, AccessFlags::X_OK).is_ok())).await
    }

    /// Runs it in `folder` of the workspace, if the user has it. Fails with the hook's own words.
    pub async fn run(
        &self,
        workspace: &Workspace,
        folder: &str,
        name: &str,
        arguments: &[&str],
        stop: impl Future,
    ) -> Result<(), String> {
        if !self.has_any(&[name]).await {
            return Ok(());
        }
        let git = Git::at(self.config, folder).with("GIT_EDITOR", ":").with_hooks(&self.folder);
        let command = [&["hook", "run", "--ignore-missing", name, "--"], arguments].concat();
        let program = git.program(&command).await.map_err(|error| in_one_line(&error))?;
        let run = |program: Program| async {
            let output = program.run_until(&[], self.config.git_timeout, stop).await;
            output.map_err(|error| in_one_line(&git.unfinished(&command, error)))?.success()
        };
        let workspace = workspace.clone().reading(self.files_for(name).await);
        let ran = workspace.run(self.config, program, run).await.map_err(|error| in_one_line(&error))?;
        let Err(said) = &ran.outcome else { return Ok(()) };
        tracing::warn!(hook = name, folder, "a hook failed");
        Err(ran.explain(said))
    }

    /// The folder of hooks, and the script that this one is a link to. Git passes over a hook that it cannot see. In
    /// the checkout they come with the top folder that they are in, where husky and its like keep the rest.
    async fn files_for(&self, name: &str) -> Vec<PathBuf> {
        let (folder, checkout) = (self.folder.clone(), self.checkout.clone());
        let hook = folder.join(name);
        blocking(move || {
            let top_of = |file: &PathBuf| {
                let top = file.canonicalize().ok()?.strip_prefix(&checkout).ok()?.iter().next()?.to_owned();
                (top != ".git").then(|| checkout.join(top))
            };
            let mut files = vec![folder, hook];
            files.extend(files.iter().filter_map(top_of).collect::<Vec<_>>());
            files
        })
        .await
    }
}

/// Husky and its like keep the hooks in an ignored folder of the checkout. Without it the worker's commits skip them.
///
/// Returns the files that were copied.
pub async fn copy_ignored_hooks(config: &Config, record: &WorktreeRecord) -> Result<Vec<PathBuf>> {
    let checkout = PathBuf::from(&record.origin.checkout);
    let setting = Git::at(config, &checkout).hooks_path().await?;
    let Some(folder) = setting.filter(|folder| is_inside_work_tree(folder)) else { return Ok(Vec::new()) };
    let root = PathBuf::from(&record.path);
    let copied = blocking(move || {
        let files = git_dirs::hook_files(&checkout, &folder);
        let doubted = Doubted { folders: vec![checkout.clone()], except: vec![checkout.join(&folder)] };
        folders::copy_new(&files, |file| doubted.open(&checkout.join(file)), &root)
    });
    copied.await.map_err(io_failure("the checkout's hooks"))
}

fn is_inside_work_tree(folder: &Path) -> bool {
    let leads_out = folder.iter().any(|part| part == ".." || part == ".git");
    folder.is_relative() && !leads_out && folder.file_name().is_some()
}
