//! Operations on the scripts.

use super::Caller;
use super::places::WorkingFolder;
use crate::api::params::{Evaluate, GetSettings, HandleMethod, Reload, Render};
use crate::api::results::{Answer, Evaluated, Reloaded, Rendered, SettingList};
use crate::api::script::Point;
use crate::api::{Class, Data, Result, Snapshot, Status};

/// What the script does for this caller is bound by the caller's floor.
async fn run(caller: &Caller, session: Option<&Snapshot>, point: Point, arguments: Data) -> Result<Data> {
    caller.services.scripts.run(caller.floor(), session, point, arguments).await
}

/// `omp.scripts.eval`
pub async fn evaluate(caller: &Caller, params: Evaluate) -> Result<Evaluated> {
    // It can define hooks, which later run as the operator.
    caller.require_no_floor("evaluating Lisp")?;
    caller.require_unbound("evaluating Lisp")?;
    let session = match &params.id {
        Some(id) => Some(caller.find_open(id).await?.snapshot()),
        None => {
            let started = caller.services.board.open().filter(|session| session.status != Status::Starting);
            started.max_by_key(|session| session.turn_started_at.max(session.launched_at))
        }
    };
    if session.is_none() && caller.services.scripts.manifest_of("").is_none() {
        caller.services.scripts.load_for(None).await?;
    }
    run(caller, session.as_deref(), Point::Evaluation, Data::of(&[params.code])).await?.read()
}

/// `omp.scripts.reload`
pub async fn reload(caller: &Caller, _: Reload) -> Result<Reloaded> {
    let scripts = &caller.services.scripts;
    let projects = scripts.projects().into_iter().map(Some);
    let mut files = Vec::new();
    for repo in [None].into_iter().chain(projects) {
        let load = scripts.reload(repo.as_deref()).await?;
        if let Some(broken) = load.broken {
            return Err(broken.hint("the last good definitions stay; mend that, and reload again"));
        }
        for path in load.paths {
            if !files.contains(&path) {
                files.push(path);
            }
        }
    }
    Ok(Reloaded { files })
}

/// `omp.scripts.settings`
pub async fn settings(caller: &Caller, params: GetSettings) -> Result<SettingList> {
    let repo = match &params.cwd {
        Some(cwd) => Some(WorkingFolder::resolve(caller, cwd).await?.repo),
        None => None,
    };
    caller.services.scripts.load_for(repo.as_deref()).await?;
    let manifest = caller.services.scripts.manifest_of(&repo.unwrap_or_default());
    Ok(SettingList { settings: manifest.unwrap_or_default().settings.clone() })
}

fn is_hooked(caller: &Caller, session: Option<&Snapshot>, point: Point) -> bool {
    let repo = session.map_or("", |session| &session.repo);
    caller.services.scripts.manifest_of(repo).is_some_and(|manifest| manifest.uses(&[point]))
}

/// `omp.scripts.render`
pub async fn render(caller: &Caller, params: Render) -> Result<Rendered> {
    let session = caller.find(&params.id).await?.snapshot();
    if !is_hooked(caller, Some(&session), Point::RenderEvent) {
        return Ok(Rendered { events: params.events });
    }
    let rendered = run(caller, Some(&session), Point::RenderEvent, Data::of(&params.events)).await?;
    Ok(Rendered { events: rendered.read()? })
}

/// `omp.scripts.handle`
pub async fn handle_method(caller: &Caller, HandleMethod { id, method, params }: HandleMethod) -> Result<Answer> {
    let session = match &id {
        Some(id) => Some(caller.find_open(id).await?.snapshot()),
        None => None,
    };
    if session.is_none() {
        caller.services.scripts.load_for(None).await?;
    }
    let unhandled = || Class::MethodNotFound.error(format!("no script handles {method}"));
    if !is_hooked(caller, session.as_deref(), Point::Handle) {
        return Err(unhandled());
    }
    let result = run(caller, session.as_deref(), Point::Handle, Data::of(&(&method, params))).await?;
    if result.read() == Ok(false) {
        return Err(unhandled());
    }
    Ok(Answer { result })
}
