//! `init` proposes a project's settings from its own files.

mod files;
mod node;
mod proposal;
mod python;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use files::ProjectFiles;
use lemon_omp_protocol::api::results::Trusted;
use lemon_omp_protocol::api::{Error, failure, params};
use lemon_omp_protocol::project::SETTINGS_FILE;
use proposal::Proposal;

use super::trust::quoted_file;
use crate::input::{confirm, folder};
use crate::local_repository::LocalRepository;
use crate::screen::Screen;
use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct InitArgs {
    /// Any folder of the project
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl InitArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let screen = context.screen;
        let given = LocalRepository::at(PathBuf::from(&*folder(&self.cwd)?));
        let root = given.root().map_err(|error| error.hint("run it in a checkout, or make one with `git init`"))?;
        let path = root.join(SETTINGS_FILE);
        if path.symlink_metadata().is_ok() {
            return Err(already_there(&path).into());
        }

        let tracked = LocalRepository::at(root.clone()).tracked_files()?;
        let proposal = Proposal::for_project(&ProjectFiles::new(root.clone(), tracked), &is_installed);
        let text = proposal.to_file();
        if !screen.json {
            screen.write(&format!("{}\n", quoted_file(&path.to_string_lossy(), &text)))?;
        }
        warn_of_gaps(screen, &proposal);
        if !self.yes {
            confirm(screen, "Its commands will run with all your rights. Write and trust it?", "nothing was written")?;
        }

        write_new(&path, &text).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists if path.exists() => already_there(&path),
            _ => failure(format!("cannot write {}: {error}", path.display())),
        })?;
        let trusted = trust_as_written(context, &root, &text).await?;
        let exit = screen.result(&trusted, |_| format!("wrote and trusted {}", format::path(&path.to_string_lossy())));
        screen.remark("commit it; after an edit, run `lemon-omp trust`");
        exit
    }
}

fn is_installed(program: &str) -> bool {
    which::which(program).is_ok()
}

fn warn_of_gaps(screen: Screen, proposal: &Proposal) {
    if !proposal.has_check() {
        screen.warn("no tests were found among the files that git tracks; until you set `check`, tasks are unchecked");
    }
    for program in proposal.programs().filter(|program| !is_installed(program)) {
        screen.warn(format!("{program} is not on the PATH, and these commands need it"));
    }
}

fn already_there(path: &Path) -> Error {
    failure(format!("{} exists already, and was left as it is", path.display()))
        .hint("edit it, and put it in force with `lemon-omp trust`")
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::create_new(path)?.write_all(text.as_bytes())
}

/// Nobody has been shown the project's `init.scm`, so that is left out.
async fn trust_as_written(context: &CommandContext, root: &Path, text: &str) -> CommandResult<Trusted> {
    let not_trusted = |cause: Error| {
        failure(format!("the file was written, but is not trusted: {cause}")).hint("run `lemon-omp trust` there")
    };
    let client = context.connect().await.map_err(not_trusted)?;
    let request = params::Trust { cwd: folder(root)?, confirm: None, only_settings: Some(true) };
    let shown = client.call(request.clone()).await.map_err(not_trusted)?;
    if shown.settings.is_none_or(|file| file.text != text) {
        return Err(not_trusted(failure("the daemon finds another text in it")).into());
    }
    Ok(client.call(params::Trust { confirm: Some(shown.confirm), ..request }).await.map_err(not_trusted)?)
}
