//! Workers can write a project's files in `.lemon`, so only a text that the operator has seen and recorded is ever used.

use super::places::WorkingFolder;
use super::{Caller, project};
use crate::api::params::{Distrust, Trust};
use crate::api::results::{Done, ProjectFile, Trusted};
use crate::api::{Code, Name, Result};
use crate::host::ids;
use crate::tree::scripts;

/// `omp.scripts.trust`
pub async fn trust(caller: &Caller, params: Trust) -> Result<Trusted> {
    let repo = WorkingFolder::resolve(caller, &params.cwd).await?.repo;
    let settings = project::read_valid(&repo).await?;
    let script = if params.only_settings == Some(true) { None } else { read_script(&repo).await? };
    if settings.is_none() && script.is_none() {
        let message = format!("there is no config.toml or init.scm in {repo}/.lemon");
        return Err(Code::NotFound.error(message).hint("`lemon-omp init` proposes the settings"));
    }

    let confirm = digest_of(settings.iter().chain(&script))?;
    if params.confirm.as_ref().is_some_and(|given| *given != confirm) {
        let message = format!("a file in {repo}/.lemon has changed since it was shown");
        return Err(Code::ScriptFailed.error(message).hint("read it again"));
    }
    if params.confirm.is_some() {
        caller.require_no_floor("trusting a project's files")?;
        caller.require_unbound("trusting a project's files")?;
        // The script comes first, so that nothing is recorded if it does not load.
        if let Some(script) = &script {
            caller.services.scripts.trust(repo.clone(), script.text.clone()).await?;
        }
        if let Some(settings) = &settings {
            project::record(caller, &repo, Some(settings.text.clone())).await?;
        }
    }
    let (path, text) = script.map(|script| (script.path, script.text)).unzip();
    Ok(Trusted { path, text, settings, trusted: params.confirm.is_some(), confirm })
}

/// `omp.scripts.distrust`
pub async fn distrust(caller: &Caller, params: Distrust) -> Result<Done> {
    let repo = WorkingFolder::resolve(caller, &params.cwd).await?.repo;
    let had_settings = project::record(caller, &repo, None).await?;
    let had_script = caller.services.scripts.distrust(&repo).await?;
    if had_settings || had_script {
        return Ok(Done::OK);
    }
    let error = Code::NotFound.error(format!("nothing in {repo}/.lemon is trusted"));
    match project::trusted(caller, &repo).await? {
        Some(inherited) => Err(error.hint(format!("{} holds here; revoke it in that checkout", inherited.path))),
        None => Err(error),
    }
}

async fn read_script(repo: &str) -> Result<Option<ProjectFile>> {
    let path = scripts::project_file(repo);
    Ok(scripts::read(&path).await?.map(|text| ProjectFile { path, text }))
}

fn digest_of<'a>(files: impl Iterator<Item = &'a ProjectFile>) -> Result<Name> {
    let digests: String = files.map(|file| ids::digest(&format!("{}\0{}", file.path, file.text))).collect();
    ids::digest(&digests).parse().map_err(|rule| Code::RequestFailed.error(rule))
}
