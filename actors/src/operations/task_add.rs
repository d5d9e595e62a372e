//! New tasks. All of a batch are checked before any is stored.

use std::collections::HashMap;

use lemon_omp_protocol::attachment::own_words;
use lemon_omp_protocol::project::{ProjectSettings, command};
use lemon_omp_protocol::task::{Cycle, Progress, Stage, order_of};

use super::Caller;
use super::once::once;
use super::places::WorkingFolder;
use super::start::{self, Draft, Origins};
use super::task_rules::{DEFAULT_REPAIRS, Projects, check_of, rules_of};
use crate::api::params::{AddTasks, NewTask, Place, Start};
use crate::api::results::TaskList;
use crate::api::{Class, Code, Error, Remedy, Result, Revision, SessionRef, View, limits};
use crate::host::git::Origin;
use crate::text::Untrusted;
use crate::tree::tasks::{Brief, TaskRecord};

const MAX_REPAIRS: u32 = 20;

/// `omp.tasks.add`
pub async fn add_tasks(caller: &Caller, params: AddTasks) -> Result<TaskList> {
    once(caller, params.idempotency_key.clone(), params, async |caller, params| add(&caller, params.tasks).await).await
}

async fn add(caller: &Caller, tasks: Vec<NewTask>) -> Result<TaskList> {
    let services = &caller.services;
    let Some(first) = tasks.first() else {
        return Err(Class::InvalidParams.error("there is no task to add").field("tasks"));
    };
    let like = start::describe(caller, &first.to_start()).map_err(|error| error.in_task(0))?;
    let not_queued_yet = services.backlog.filter(|record| !record.progress.has_run() && !record.is_over()).len();
    services.admission.check(&like, tasks.len(), not_queued_yet).await?;
    services.ledger.require_sound().await?;

    let mut drafts = Vec::new();
    let mut origins = Origins::new();
    let mut projects = Projects::default();
    let mut earliest = 0;
    for (index, task) in tasks.iter().enumerate() {
        let drafted = draft(caller, task, &mut origins, &mut projects).await;
        let (mut record, brief) = drafted.map_err(|error| needing_a_repository(error).in_task(index))?;
        // Lists go by this, so no two of one file may share a millisecond.
        record.added_at = record.added_at.max(earliest);
        earliest = record.added_at + 1;
        drafts.push((record, brief));
    }
    let order = link(caller, &tasks, &mut drafts).await?;
    let ids: Vec<_> = drafts.iter().map(|(record, _)| record.id.clone()).collect();
    let mut drafts: Vec<_> = drafts.into_iter().map(Some).collect();
    let in_order = order.into_iter().filter_map(|index| drafts[index].take()).collect();
    services.backlog.add(&caller.config, in_order).await?;

    let records = ids.iter().filter_map(|id| services.backlog.get(id));
    Ok(Vec::from_iter(records.map(|record| services.backlog.describe(&record))).into())
}

async fn draft(
    caller: &Caller,
    task: &NewTask,
    origins: &mut Origins,
    projects: &mut Projects,
) -> Result<(TaskRecord, Brief)> {
    check_own_keys(caller, task)?;
    let given = task.to_start();
    let folder = match given.place()? {
        Place::Folder(folder) => folder,
        Place::Named(needs) => start::workspace(caller, &needs)?,
    };
    let folder = WorkingFolder::resolve(caller, &folder).await?;
    let project = projects.settings(caller, &folder.path).await?;
    let start = Start {
        base: given.base.or(project.target.clone()),
        model: given.model.or(project.model.clone()),
        budget: Some(given.budget.unwrap_or_default().or(caller.budget).or(project.budget)),
        ..given
    };
    let Draft { mut session, mut plan, .. } =
        start::draft(caller, start::describe(caller, &start)?, start, origins).await?;
    plan.note_restrictions(&caller.config);
    let mut origin = plan.origin.take().ok_or_else(Error::request_crashed)?;
    aim_at_projects_target(caller, project, &mut origin).await?;
    if let Some(name) = &task.name {
        session.title = session.title.map(|title| Untrusted::from(format!("{name}: {title}")).line(limits::TITLE));
    }

    let has_prerequisites = task.after.as_ref().is_some_and(|after| !after.is_empty());
    let progress = Progress::new(task.repairs.or(project.repairs).unwrap_or(DEFAULT_REPAIRS), has_prerequisites);
    let own_check = task.check.as_ref().map(|check| command(check.trim())).transpose();
    let own_check =
        own_check.map_err(|rule| Code::InvalidParams.error(format!("the check is bad: {rule}")).field("check"))?;
    let record = TaskRecord {
        name: task.name.clone(),
        title: Untrusted::new(own_words(&task.prompt)).line(limits::TITLE).unless_blank(),
        own_check: own_check.map(|command| check_of(project, &command, &origin.subfolder)),
        project: rules_of(project),
        floor: caller.binding_floor(),
        ..TaskRecord::new(&session, origin, progress)
    };
    Ok((record, Brief { session, plan }))
}

fn check_own_keys(caller: &Caller, task: &NewTask) -> Result<()> {
    if task.name.as_ref().is_some_and(|name| name.to_ascii_lowercase().starts_with("omp_")) {
        return Err(Code::InvalidParams.error("a name must not begin with omp_, as ids do").field("name"));
    }
    if task.repairs.is_some_and(|repairs| repairs > MAX_REPAIRS) {
        return Err(Code::InvalidParams.error(format!("repairs must be at most {MAX_REPAIRS}")).field("repairs"));
    }
    if task.check.is_none() {
        return Ok(());
    }
    // Nobody approves a check, so it is not for a caller whose commands must be approved.
    if let Some(floor) = caller.binding_floor().filter(|_| caller.view != View::Everything) {
        let error = Class::Forbidden.error(format!("a check could get round your floor on the approval mode, {floor}"));
        return Err(error.field("check").hint("leave it out; the project's own check still runs"));
    }
    caller.require_no_floor("a check")
}

/// A task that begins at a tag or a commit still lands on the project's target.
async fn aim_at_projects_target(caller: &Caller, project: &ProjectSettings, origin: &mut Origin) -> Result<()> {
    let Some(target) = project.target.as_ref().filter(|_| origin.is_pinned) else { return Ok(()) };
    let of_target = Origin::of(&caller.config, &origin.checkout, Some(target)).await?;
    if of_target.is_pinned {
        return Err(no_branch(target));
    }
    origin.head_ref = of_target.head_ref;
    Ok(())
}

fn no_branch(target: &Revision) -> Error {
    Code::SettingsRefused
        .error(format!("the project's target, {target}, is no local branch"))
        .hint("make that branch, or mend `target`")
}

/// Sets what each comes after. Returns an order in which each follows those.
async fn link(caller: &Caller, tasks: &[NewTask], drafts: &mut [(TaskRecord, Brief)]) -> Result<Vec<usize>> {
    let mut by_name = HashMap::new();
    for (index, task) in tasks.iter().enumerate() {
        if let Some(name) = &task.name
            && let Some(earlier) = by_name.insert(&**name, index)
        {
            let error = Code::NameTaken.error(format!("task {} is named {name} too", earlier + 1));
            return Err(error.field("name").in_task(index));
        }
    }
    let mut within_batch = vec![Vec::new(); tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        for reference in task.after.iter().flatten() {
            let earlier = match by_name.get(&**reference) {
                Some(&place) => {
                    within_batch[index].push(place);
                    Ok(drafts[place].0.clone())
                }
                None => existing_task(caller, reference).await,
            };
            let follower = &mut drafts[index].0;
            let linked = earlier.and_then(|earlier| follow(follower, &earlier, reference));
            linked.map_err(|error| error.field("after").in_task(index))?;
        }
    }
    order_of(&within_batch).map_err(|Cycle(places)| {
        let labels: Vec<_> = places.iter().chain(places.first()).map(|place| drafts[*place].0.label()).collect();
        let error = Code::InvalidParams.error(format!("these would wait for each other: {}", labels.join(" after ")));
        error.field("after").in_task(places[0])
    })
}

async fn existing_task(caller: &Caller, reference: &SessionRef) -> Result<TaskRecord> {
    match caller.task(reference).await {
        Err(error) if error.code() == Some(Code::SessionNotFound) => {
            let message =
                format!("it comes after {reference}, and no task has that name or id, in this batch or before");
            Err(Code::SessionNotFound.error(message).hint("check the spelling"))
        }
        found => found.map(|record| TaskRecord::clone(&record)),
    }
}

/// A task cannot do without a worktree, so the usual advice not to isolate it does not apply.
fn needing_a_repository(error: Error) -> Error {
    match error.details.remedy {
        Some(Remedy::InitOrDoNotIsolate) => {
            error.hint("a task needs a git repository; run `git init` and commit, or name another folder")
        }
        Some(Remedy::CommitOrDoNotIsolate) => error.hint("commit once"),
        Some(Remedy::MendOrDoNotIsolate) => error.hint("mend that"),
        _ => error,
    }
}

fn follow(follower: &mut TaskRecord, earlier: &TaskRecord, reference: &SessionRef) -> Result<()> {
    if *earlier.stage() == Stage::Dropped {
        let error = Code::InvalidParams.error(format!("it cannot come after {reference}, which was dropped"));
        return Err(error.hint("retry that one first"));
    }
    if follower.origin.destination() != earlier.origin.destination() {
        let theirs = format!("{} of {}", earlier.origin.target_name(), earlier.origin.checkout);
        return Err(Code::InvalidParams.error(format!("it cannot come after {reference}, which lands on {theirs}")));
    }
    if follower.origin.is_pinned {
        let error = Code::InvalidParams.error("it would begin at its base, without the work that it comes after");
        return Err(error.hint("give a local branch as the base, or none"));
    }
    if !follower.after.contains(&earlier.id) {
        follower.after.push(earlier.id.clone());
    }
    Ok(())
}
