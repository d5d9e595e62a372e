//! Operations on the scripts.

use super::Caller;
use super::start::{real_folder, repo_of};
use crate::api::params::{Distrust, Evaluate, GetSettings, HandleMethod, Reload, Render, Trust};
use crate::api::results::{Answer, Done, Evaluated, Reloaded, Rendered, SettingList, Trusted};
use crate::api::script::Point;
use crate::api::{Class, Code, Data, Folder, Name, Result, Snapshot, Status};
use crate::{ids, ledger, scripts};

fn project_of(cwd: &Folder) -> Result<(String, String)> {
    let repo = repo_of(&real_folder(cwd)?);
    Ok((scripts::project_file(&repo), repo))
}

/// What the script does for this caller is bound by the caller's floor.
async fn run(caller: &Caller, session: Option<&Snapshot>, point: Point, arguments: Data) -> Result<Data> {
    scripts::run(&caller.tree, caller.floor(), session, point, arguments).await
}

pub async fn evaluate(caller: &Caller, params: Evaluate) -> Result<Evaluated> {
    // It can define hooks, which later run as the operator.
    caller.require_no_floor("evaluating Lisp")?;
    let session = match &params.id {
        Some(id) => Some(caller.find_open(id).await?.snapshot()),
        None => {
            let started = caller.tree.open_sessions().filter(|session| session.status != Status::Starting);
            started.max_by_key(|session| session.turn_started_at.max(session.launched_at))
        }
    };
    if session.is_none() && caller.tree.scripts_loaded.borrow().manifest(&None).is_none() {
        scripts::load_for(&caller.tree, None).await?;
    }
    run(caller, session.as_deref(), Point::Evaluation, Data::of(&[params.code])).await?.read()
}

pub async fn reload(caller: &Caller, _: Reload) -> Result<Reloaded> {
    let (tree, mut files) = (&caller.tree, Vec::new());
    let repos = tree.scripts_loaded.borrow().projects();
    for repo in [None].into_iter().chain(repos.into_iter().map(Some)) {
        let path = repo.as_deref().map(scripts::project_file).unwrap_or_default();
        let trusted = ledger::run(tree, move |store| store.script(&path)).await?;
        match scripts::load(tree, repo.zip(trusted), true).await? {
            (_, Some(broken)) => return Err(broken.hint("the last good definitions stay; mend that, and reload again")),
            (paths, None) => files.extend(paths.into_iter().filter(|path| !files.contains(path)).collect::<Vec<_>>()),
        }
    }
    Ok(Reloaded { files })
}

pub async fn trust(caller: &Caller, params: Trust) -> Result<Trusted> {
    let (path, repo) = project_of(&params.cwd)?;
    let text = scripts::read(&path)?.ok_or_else(|| Code::NotFound.error(format!("there is no {path}")))?;
    let confirm: Name =
        ids::digest(&format!("{path}\0{text}")).parse().map_err(|rule| Code::RequestFailed.error(rule))?;
    if params.confirm.as_ref().is_some_and(|given| *given != confirm) {
        return Err(Code::ScriptFailed.error(format!("{path} has changed since it was shown")).hint("read it again"));
    }
    if params.confirm.is_some() {
        caller.require_no_floor("trusting a script")?;
        scripts::load(&caller.tree, Some((repo, text.clone())), false).await?;
        let (path, text) = (path.clone(), text.clone());
        ledger::run(&caller.tree, move |store| store.save_script(&path, Some(&text))).await?;
    }
    Ok(Trusted { path, text, trusted: params.confirm.is_some(), confirm })
}

pub async fn distrust(caller: &Caller, params: Distrust) -> Result<Done> {
    let (path, repo) = project_of(&params.cwd)?;
    let unknown = Code::NotFound.error(format!("{path} is not trusted"));
    if !ledger::run(&caller.tree, move |store| store.save_script(&path, None)).await? {
        return Err(unknown);
    }
    scripts::unload(&caller.tree, &repo).await.map(|()| Done::OK)
}

pub async fn settings(caller: &Caller, params: GetSettings) -> Result<SettingList> {
    let repo = params.cwd.as_ref().map(project_of).transpose()?.map(|(_, repo)| repo);
    scripts::load_for(&caller.tree, repo.as_deref()).await?;
    let manifest = caller.tree.scripts_loaded.borrow().manifest_of(&repo.unwrap_or_default());
    Ok(SettingList { settings: manifest.unwrap_or_default().settings.clone() })
}

pub async fn render(caller: &Caller, params: Render) -> Result<Rendered> {
    let session = caller.find(&params.id).await?.snapshot();
    let manifest = caller.tree.scripts_loaded.borrow().manifest_of(&session.repo);
    if !manifest.is_some_and(|manifest| manifest.uses(&[Point::RenderEvent])) {
        return Ok(Rendered { events: params.events });
    }
    Ok(Rendered { events: run(caller, Some(&session), Point::RenderEvent, Data::of(&params.events)).await?.read()? })
}

pub async fn handle_method(caller: &Caller, HandleMethod { id, method, params }: HandleMethod) -> Result<Answer> {
    let session = match &id {
        Some(id) => Some(caller.find_open(id).await?.snapshot()),
        None => scripts::load_for(&caller.tree, None).await.map(|_| None)?,
    };
    let manifest =
        caller.tree.scripts_loaded.borrow().manifest_of(session.as_ref().map_or("", |session| &session.repo));
    let result = match manifest.is_some_and(|manifest| manifest.uses(&[Point::Handle])) {
        true => Some(run(caller, session.as_deref(), Point::Handle, Data::of(&(&method, params))).await?),
        false => None,
    };
    let result = result.filter(|result| result.read() != Ok(false));
    Ok(Answer { result: result.ok_or_else(|| Class::MethodNotFound.error(format!("no script handles {method}")))? })
}
