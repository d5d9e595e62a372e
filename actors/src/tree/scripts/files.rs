//! Which text is loaded. The ledger holds the last good text of the state folder's init file, and the trusted text of
//! each project's; a project's file itself is never run, because workers can write it.

use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;

use super::{ScriptsMsg, finish};
use crate::api::script::{InitFile, ScriptScope, ToScripts};
use crate::api::{Code, Result};
use crate::ledger;
use crate::tree::Tree;

const MAX_BYTES: u64 = 1 << 20;

pub fn project_file(repo: &str) -> String {
    format!("{repo}/.lemon/init.scm")
}

/// `None` if there is no such file.
pub fn read(path: &str) -> Result<Option<String>> {
    let mut text = String::new();
    // A pipe of that name must not block.
    let file = std::fs::File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
    match file.and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(Code::ScriptFailed
            .error(format!("cannot read {path}: {error}"))
            .hint("it must be a readable file in UTF-8")),
        Ok(bytes) if bytes as u64 > MAX_BYTES => Err(Code::ScriptFailed.error(format!("{path} is larger than 1 MiB"))),
        // A comment ends only at a newline, and would swallow a whole file of bare returns.
        Ok(_) => Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))),
    }
}

async fn recorded(tree: &Tree, path: &str) -> Result<Option<String>> {
    let path = path.to_owned();
    ledger::run(tree, move |store| store.script(&path)).await
}

/// Brings a checkout's scripts up to date, and returns what its sessions should be told.
pub async fn load_for(tree: &Tree, repo: Option<&str>) -> Result<Vec<String>> {
    let (mut project, mut notices) = (None, Vec::new());
    if let Some((repo, path)) = repo.map(|repo| (repo, project_file(repo))) {
        let trusted = recorded(tree, &path).await?;
        match (&trusted, read(&path).unwrap_or_default()) {
            (None, Some(_)) => notices.push(format!("{path} is not loaded until you run `lemon-omp trust` there")),
            (Some(old), new) if new.as_ref() != Some(old) => {
                notices.push(format!(
                    "{path} has changed or is gone; its trusted text is loaded until you run `lemon-omp trust` there"
                ));
            }
            _ => {}
        }
        project = trusted.map(|text| (repo.to_owned(), text));
    }
    let broken = load(tree, project, false).await?.1;
    notices.extend(broken.map(|error| format!("The last good definitions stay, because {error}")));
    Ok(notices)
}

/// Loads the state folder's file and then this project's text. Returns their paths, and the error of the first if its
/// last good text had to do.
pub async fn load(
    tree: &Tree,
    project: Option<(String, String)>,
    is_forced: bool,
) -> Result<(Vec<String>, Option<crate::api::Error>)> {
    let path = tree.config.state_dir.join("init.scm").display().to_string();
    let scope: ScriptScope = project.as_ref().map(|(repo, _)| repo.clone());
    let project = project.map(|(repo, text)| InitFile { path: project_file(&repo), text });
    let attempt = async |text: Option<String>, is_forced: bool| -> Result<Vec<String>> {
        let files: Vec<_> =
            text.map(|text| InitFile { path: path.clone(), text }).into_iter().chain(project.clone()).collect();
        let is_current = tree
            .scripts_loaded
            .borrow()
            .0
            .get(&scope)
            .map_or(files.is_empty(), |loaded| loaded.files == files && !is_forced);
        if !is_current {
            finish(tree, None, |job| ToScripts::Load { job, scope: scope.clone(), files: files.clone(), is_forced })
                .await?;
            tree.scripts_loaded
                .send_modify(|loaded| loaded.0.entry(scope.clone()).or_default().files.clone_from(&files));
        }
        Ok(files.into_iter().map(|file| file.path).collect())
    };
    let (text, last_good) = (read(&path), recorded(tree, &path).await?);
    let error = match async { attempt(text.clone()?, is_forced).await }.await {
        Ok(paths) => {
            if let Some(text) = text.ok().filter(|text| *text != last_good) {
                ledger::run(tree, move |store| store.save_script(&path, text.as_deref())).await?;
            }
            return Ok((paths, None));
        }
        Err(error) if error.details.hint.is_some() => error,
        Err(error) => error.hint("mend that, or move the file away"),
    };
    match last_good.filter(|good| text.as_ref().ok().and_then(Option::as_ref) != Some(good)) {
        Some(good) => Ok((attempt(Some(good), false).await?, Some(error))),
        None => Err(error),
    }
}

/// The project's sessions go on with the state folder's scripts alone.
pub async fn unload(tree: &Tree, repo: &str) -> Result<()> {
    load(tree, None, false).await?;
    let scope = Some(repo.to_owned());
    tree.scripts_loaded.send_modify(|loaded| _ = loaded.0.remove(&scope));
    tree.scripts.tell(ScriptsMsg::Send(Box::new(ToScripts::Unload(scope)), None));
    Ok(())
}
