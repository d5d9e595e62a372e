//! Workers can write a project's files in `.lemon` and its code for omp, so only a text that the operator has seen
//! and recorded is ever used.

use std::collections::BTreeMap;
use std::path::Path;

use super::places::WorkingFolder;
use super::{Caller, project};
use crate::api::params::{Distrust, Trust};
use crate::api::results::{Done, ProjectFile, Trusted};
use crate::api::{Code, Name, Result};
use crate::host::omp::workspace_code::{self, Content};
use crate::host::{blocking, ids};
use crate::tree::scripts;

/// `omp.scripts.trust`
pub async fn trust(caller: &Caller, params: Trust) -> Result<Trusted> {
    let WorkingFolder { path: folder, repo } = WorkingFolder::resolve(caller, &params.cwd).await?;
    let is_whole = params.only_settings != Some(true);
    // Its files may be links to any others.
    caller.require_unbound("reading a project's files for trust")?;
    let settings = project::read_valid(&repo).await?;
    let script = if is_whole { read_script(&repo).await? } else { None };
    let code = if is_whole { read_code(caller, &repo, &folder).await? } else { WorkspaceCode::default() };
    if settings.is_none() && script.is_none() && code.digests.is_empty() {
        let message = format!("there is no config.toml or init.scm in {repo}/.lemon, and no code for omp in {folder}");
        return Err(Code::NotFound.error(message).hint("`lemon-omp init` proposes the settings"));
    }

    let confirm = digest_of(settings.iter().chain(&script), &code)?;
    if params.confirm.as_ref().is_some_and(|given| *given != confirm) {
        let message = format!("a file in {repo} has changed since it was shown");
        return Err(Code::ScriptFailed.error(message).hint("read it again"));
    }
    if params.confirm.is_some() {
        caller.require_no_floor("trusting a project's files")?;
        // The script comes first, so that nothing is recorded if it does not load.
        if let Some(script) = &script {
            caller.services.scripts.trust(repo.clone(), script.text.clone()).await?;
        }
        if let Some(settings) = &settings {
            project::record(caller, &repo, Some(settings.text.clone())).await?;
        }
        if !code.digests.is_empty() {
            caller.services.ledger.run(move |store| store.trust_code(&repo, &code.digests)).await?;
        }
    }
    let (path, text) = script.map(|script| (script.path, script.text)).unzip();
    Ok(Trusted { path, text, settings, code: code.files, trusted: params.confirm.is_some(), confirm })
}

/// `omp.scripts.distrust`
pub async fn distrust(caller: &Caller, params: Distrust) -> Result<Done> {
    let repo = WorkingFolder::resolve(caller, &params.cwd).await?.repo;
    let had_settings = project::record(caller, &repo, None).await?;
    let had_script = caller.services.scripts.distrust(&repo).await?;
    let checkout = repo.clone();
    let had_code = caller.services.ledger.run(move |store| store.distrust_code(&checkout)).await?;
    if had_settings || had_script || had_code {
        return Ok(Done::OK);
    }
    let error = Code::NotFound.error(format!("nothing in {repo} is trusted"));
    match project::trusted(caller, &repo).await? {
        Some(inherited) => Err(error.hint(format!("{} holds here; revoke it in that checkout", inherited.path))),
        None => Err(error),
    }
}

async fn read_script(repo: &str) -> Result<Option<ProjectFile>> {
    let path = scripts::project_file(repo);
    Ok(scripts::read_in_project(&path).await?.map(|text| ProjectFile { path, text }))
}

#[derive(Default)]
struct WorkspaceCode {
    digests: BTreeMap<String, String>,
    files: Vec<ProjectFile>,
}

async fn read_code(caller: &Caller, repo: &str, folder: &str) -> Result<WorkspaceCode> {
    let config = caller.config.clone();
    let repo = repo.to_owned();
    let folder = folder.to_owned();
    blocking(move || {
        let mut all = WorkspaceCode::default();
        for code in workspace_code::find(&config, Path::new(&repo), Path::new(&folder)) {
            let content = Content::of(&code)?;
            all.digests.insert(code.name, content.digest);
            all.files.extend(content.files);
        }
        Ok(all)
    })
    .await
}

fn digest_of<'a>(files: impl Iterator<Item = &'a ProjectFile>, code: &WorkspaceCode) -> Result<Name> {
    let mut digests: String = files.map(|file| ids::digest(&format!("{}\0{}", file.path, file.text))).collect();
    digests.extend(code.digests.iter().map(|(name, digest)| ids::digest(&format!("{name}\0{digest}"))));
    ids::digest(&digests).parse().map_err(|rule| Code::RequestFailed.error(rule))
}
