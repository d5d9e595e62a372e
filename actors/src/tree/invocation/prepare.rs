//! All that comes before omp: the wait in the queue, the recorded intent, and for an isolated worker its worktree.

use std::sync::Arc;

use super::recorder::RETRY_PAUSE;
use super::session::QueuePlace;
use super::{Context, Provenance, workspace, worktree};
use crate::api::{ApprovalMode, ExitReason, Hold, Result, Status, limits};
use crate::host::omp::{Plan, Recipe, Worker};
use crate::host::{blocking, clock, sandbox};
use crate::text::Untrusted;

const HELD: &str = "Held: ";
const OUTLIVED_ITS_CALLER: &str =
    "It was queued before a restart, so it has the daemon's variables and not those of the command that queued it";

pub struct Prepared {
    pub plan: Arc<Plan>,
    pub recipe: Recipe,
    pub spare: Option<Worker>,
    /// Another session could be started with the same recipe.
    pub may_have_spares: bool,
    /// The number of the last model call of its earlier runs.
    pub earlier_calls: u64,
}

/// Once, however often the session runs.
pub(super) fn announce(Context { session, publisher, .. }: &Context) {
    if session.provenance == Provenance::Queued && session.config.caller.is_none() {
        publisher.add_notices([OUTLIVED_ITS_CALLER.to_owned()]);
    }
    publisher.add_notices(session.config.notices.clone());
}

pub(super) async fn run(context: &Context, plan: Arc<Plan>) -> Result<Prepared> {
    let Context { session, publisher, recorder, services, .. } = context;
    let config = &session.config;
    let earlier_calls = if session.snapshot().status == Status::Queued {
        leave_queue(context).await?
    } else {
        recorder.save_present().await?;
        0
    };
    settle_sandbox(context).await?;
    publisher.add_notices(services.scripts.load_for(Some(&session.snapshot().repo)).await?);
    worktree::make_ready(context, &plan).await?;

    let guard = workspace::guard(context).await?;
    let mut recipe = make_recipe(context, plan.clone()).await?;
    recipe.guard = guard;
    recipe.workspace = worktree::workspace(context).await?;
    let snapshot = session.snapshot();
    let has_cgroup = config.cgroup.is_some() && snapshot.budget.max_memory_bytes.is_some();
    let may_have_spares = config.spares > 0 && plan.stored.is_none() && snapshot.worktree.is_none() && !has_cgroup;
    let spare = if may_have_spares { services.spares.take(config, &recipe).await } else { None };
    Ok(Prepared { plan, recipe, spare, may_have_spares, earlier_calls })
}

/// The host and the settings may have changed since it was asked for.
async fn settle_sandbox(Context { session, publisher, .. }: &Context) -> Result<()> {
    let config = session.config.clone();
    let owner = session.snapshot().owner.clone();
    let level = blocking(move || sandbox::level_for(&config, &owner)).await?;
    if level != session.snapshot().sandbox {
        publisher.update(|snapshot| snapshot.sandbox = level);
    }
    Ok(())
}

async fn make_recipe(Context { session, services, .. }: &Context, plan: Arc<Plan>) -> Result<Recipe> {
    let snapshot = session.snapshot();
    let manifest = services.scripts.manifest_of(&snapshot.repo).unwrap_or_default();
    let config = session.config.clone();
    let has_client = session.client.is_some();
    blocking(move || Recipe::new(&config, &plan, &snapshot, manifest, has_client)).await
}

/// Stores a new task, or an ended session that is to run again under its old id.
pub(super) async fn join_queue(context: &Context, plan: Arc<Plan>) -> Result<()> {
    let Context { session, publisher, services, .. } = context;
    worktree::set_attachments_aside(context, &plan).await?;
    let snapshot = session.snapshot();
    let stored = services.ledger.run(move |store| {
        store.reopen_session(&snapshot.id)?;
        store.save_session(&snapshot, &[], Some(&plan))?;
        store.past_of(&snapshot)
    });
    publisher.number_log_after(stored.await?.last_seq);
    Ok(())
}

pub(super) async fn wait_in_queue(context: &Context) {
    context.publisher.report_start(Ok(()));
    until_slot(context).await;
    until_ledger_is_sound(context).await;
}

/// The task is stored as starting before anything of it runs, so it never starts twice. Returns the number of its
/// last model call.
async fn leave_queue(context: &Context) -> Result<u64> {
    let Context { session, publisher, recorder, services, .. } = context;
    // The floor may have been raised while it waited.
    let settings = services.settings.refresh(&session.config, session.config.caller.clone()).await;
    let floor = settings.config.floor(&session.snapshot().owner);
    publisher.update(|task| {
        task.status = Status::Starting;
        task.activity = Some(Untrusted::new("Starting"));
        task.launched_at = Some(clock::unix_ms());
        task.parked = None;
        task.waiting_messages.clear();
        task.approval_mode = task.approval_mode.max(floor.filter(|floor| *floor > ApprovalMode::Yolo));
    });
    recorder.save_until_done(session.snapshot()).await;

    let snapshot = session.snapshot();
    let past = services.ledger.run(move |store| store.past_of(&snapshot)).await?;
    if past.usage != session.snapshot().usage {
        publisher.update(|task| task.usage = past.usage);
    }
    Ok(past.last_call)
}

async fn until_slot(context: &Context) {
    let mut places = context.session.queue_place.subscribe();
    places.mark_changed();
    while places.changed().await.is_ok() {
        let place = places.borrow_and_update().clone();
        match place {
            QueuePlace::Waiting => show_released(context),
            QueuePlace::UnderHold(hold) => show_hold(context, &hold),
            QueuePlace::Held(reason) => show_held(context, &reason),
            QueuePlace::Granted => return,
        }
    }
}

/// A ledger that is damaged or gone could forget that the task has run.
async fn until_ledger_is_sound(context: &Context) {
    while let Err(fault) = context.services.ledger.require_sound().await {
        show_held(context, &fault.to_string());
        if context.services.lifecycle.is_draining() {
            context.session.end(ExitReason::Shutdown);
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn show_hold(context: &Context, hold: &Hold) {
    context.publisher.update(|task| {
        task.activity = Some(Untrusted::from(format!("{HELD}{hold}")).line(limits::ACTIVITY));
        if task.parked.is_some() {
            task.parked = Some(hold.park());
        }
    });
}

fn show_released(context: &Context) {
    if context.session.snapshot().activity.as_ref().is_some_and(|activity| activity.starts_with(HELD)) {
        context.publisher.update(|task| task.activity = Some(Untrusted::new("Waiting for a slot")));
    }
}

fn show_held(context: &Context, reason: &str) {
    let activity = Some(Untrusted::from(format!("{HELD}{reason}")));
    if context.session.snapshot().activity != activity {
        context.publisher.update(|task| task.activity = activity);
    }
}
