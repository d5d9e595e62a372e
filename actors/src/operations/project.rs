//! Which of a repository's own settings are in force: the trusted text in the ledger, and never the file itself.

use std::path::Path;

use lemon_omp_protocol::project::{ProjectSettings, SETTINGS_FILE};

use super::Caller;
use super::places::repo_of;
use crate::api::results::ProjectFile;
use crate::api::{Code, Result};
use crate::host::folders;
use crate::host::git::Repository;
use crate::tree::scripts;

/// The settings for work that starts in `folder`, which is a checkout or any folder of one.
///
/// A file that is not what was trusted is refused rather than passed over, or its check would silently not run.
pub async fn settings_of(caller: &Caller, folder: &str) -> Result<ProjectSettings> {
    let checkout = repo_of(folder).await;
    refuse_file_in_subfolder(folder, &checkout).await?;
    let on_disk = read(&checkout).await?;
    let trusted = trusted(caller, &checkout).await?;
    match (on_disk, trusted) {
        (None, None) => Ok(ProjectSettings::default()),
        (Some(file), None) => Err(Code::SettingsRefused
            .error(format!("{} is not trusted", file.path))
            .hint("read it and put it in force with `lemon-omp trust` there, or move it away")),
        (Some(file), Some(trusted)) if file.text != trusted.text => Err(Code::SettingsRefused
            .error(format!("{} differs from the text that was trusted", file.path))
            .hint("read it and put it in force with `lemon-omp trust` there, or undo the change")),
        (_, Some(trusted)) => ProjectSettings::parse(&trusted.path, &trusted.text),
    }
}

/// The checkout's file, if it has one. One that does not parse is an error.
pub async fn read_valid(checkout: &str) -> Result<Option<ProjectFile>> {
    let file = read(checkout).await?;
    if let Some(file) = &file {
        ProjectSettings::parse(&file.path, &file.text)?;
    }
    Ok(file)
}

/// A linked worktree that has no trusted text of its own has that of the repository's main checkout.
pub async fn trusted(caller: &Caller, checkout: &str) -> Result<Option<ProjectFile>> {
    if let Some(own) = recorded(caller, checkout).await? {
        return Ok(Some(own));
    }
    let git_entry = format!("{checkout}/.git");
    let may_be_linked = folders::exists(&git_entry).await && !folders::is_dir(&git_entry).await;
    if !may_be_linked {
        return Ok(None);
    }
    let repository = Repository::containing(&caller.config, checkout).await?;
    match repository.common_dir.strip_suffix("/.git") {
        Some(main_checkout) => recorded(caller, main_checkout).await,
        None => Ok(None),
    }
}

/// With no text it is forgotten. Returns whether anything changed.
pub async fn record(caller: &Caller, checkout: &str, text: Option<String>) -> Result<bool> {
    let path = file_in(checkout);
    caller.services.ledger.run(move |store| store.save_script(&path, text.as_deref())).await
}

async fn recorded(caller: &Caller, checkout: &str) -> Result<Option<ProjectFile>> {
    let path = file_in(checkout);
    let key = path.clone();
    let text = caller.services.ledger.run(move |store| store.script(&key)).await?;
    Ok(text.map(|text| ProjectFile { path, text }))
}

async fn read(checkout: &str) -> Result<Option<ProjectFile>> {
    let path = file_in(checkout);
    match scripts::read_in_project(&path).await {
        Ok(text) => Ok(text.map(|text| ProjectFile { path, text })),
        Err(error) => Err(Code::SettingsRefused.error(error).hint("it must be a small, readable file in UTF-8")),
    }
}

async fn refuse_file_in_subfolder(folder: &str, checkout: &str) -> Result<()> {
    for subfolder in Path::new(folder).ancestors().take_while(|above| *above != Path::new(checkout)) {
        let stray = subfolder.join(SETTINGS_FILE);
        if folders::exists(&stray).await {
            return Err(Code::SettingsRefused
                .error(format!("{} would be ignored: settings are read only at a checkout's root", stray.display()))
                .hint(format!("move it to {}", file_in(checkout))));
        }
    }
    Ok(())
}

fn file_in(checkout: &str) -> String {
    format!("{checkout}/{SETTINGS_FILE}")
}
