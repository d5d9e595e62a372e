//! All that comes before omp: the recorded intent, the wait in the queue, and for an isolated worker its worktree.

use std::path::Path;
use std::sync::Arc;

use super::{InvocationMsg, Live, Plan, recorder};
use crate::api::{ApprovalMode, Code, ExitReason, Result, Status};
use crate::janitor::{self, Origin, WorktreeRecord, attachments};
use crate::omp::{Recipe, Worker};
use crate::tasks::blocking;
use crate::text::Untrusted;
use crate::tree::Tree;
use crate::{clock, ledger, scripts, source, spares};

const OUTLIVED_ITS_CALLER: &str =
    "It was queued before a restart, so it has the daemon's variables and not those of the command that queued it";

pub struct Prepared {
    pub plan: Arc<Plan>,
    pub recipe: Recipe,
    pub spare: Option<Worker>,
    /// Another session could be started with the same recipe.
    pub may_have_spares: bool,
}

pub async fn run(tree: &Arc<Tree>, live: &Live, plan: Arc<Plan>) -> Result<Prepared> {
    if live.is_stored {
        live.add_notices(vec![OUTLIVED_ITS_CALLER.to_owned()]);
    }
    live.add_notices(tree.config.notices.clone());
    if live.snapshot().status == Status::Queued {
        wait_in_queue(tree, live, &plan).await?;
    } else {
        recorder::save(tree, live, live.snapshot()).await?;
    }
    live.add_notices(scripts::load_for(tree, Some(&live.snapshot().repo)).await?);
    make_workspace(tree, live, &plan).await?;
    let (config, session) = (&tree.config, live.snapshot());
    let manifest = tree.scripts_loaded.borrow().manifest_of(&session.repo).unwrap_or_default();
    let recipe = Recipe::new(config, &plan, &session, manifest, live.client.is_some())?;
    let has_cgroup = config.cgroup.is_some() && session.budget.max_memory_bytes.is_some();
    let may_have_spares = config.spares > 0 && plan.stored.is_none() && session.worktree.is_none() && !has_cgroup;
    let spare = if may_have_spares { spares::take(tree, &recipe).await } else { None };
    Ok(Prepared { plan, recipe, spare, may_have_spares })
}

async fn make_workspace(tree: &Arc<Tree>, live: &Live, plan: &Plan) -> Result<()> {
    let session = live.snapshot();
    let Some(worktree) = &session.worktree else { return Ok(()) };
    let record = match &plan.origin {
        Some(origin) => Some(make_worktree(tree, live, origin).await?),
        None => {
            janitor::await_turn(tree, &worktree.path).await?;
            WorktreeRecord::load(tree, worktree.name()).await?
        }
    };
    let session = live.snapshot();
    let (root, cwd) = (session.worktree.as_ref().map(|worktree| worktree.path.clone()), session.cwd.clone());
    // Git does not check out a folder that is empty or untracked.
    let made = blocking(move || match root {
        Some(root) if Path::new(&root).is_dir() => std::fs::create_dir_all(cwd),
        _ => Err(std::io::Error::other("its worktree has just been removed; resume again for a new one")),
    });
    made.await.map_err(|error| Code::WorktreeFailed.error(format!("cannot work in {}: {error}", session.cwd)))?;
    if let Some(record) = record {
        let prompts = format!("{}\n{}", plan.earlier_prompts, plan.prompt.as_deref().unwrap_or_default());
        live.add_notices(attachments::bring(tree, &live.id, &record, &prompts).await?);
        attachments::drop_aside(&tree.config, &live.id).await;
    }
    Ok(())
}

async fn make_worktree(tree: &Arc<Tree>, live: &Live, origin: &Origin) -> Result<WorktreeRecord> {
    // The place for worktrees may have changed while the task was queued.
    let path = origin.place(&tree.config, &live.id).await?;
    let record = WorktreeRecord::new(&live.snapshot(), origin.clone(), path);
    live.update(|session| {
        session.cwd = origin.cwd_in(&record.path);
        session.worktree = Some(record.worktree());
    });
    let mut created = janitor::create(tree, record).await?;
    live.add_notices(std::mem::take(&mut created.notices));
    if let Some(command) = &tree.config.worktree_setup {
        live.update(|session| session.activity = Some(Untrusted::new("Setting up the worktree")));
        janitor::set_up(tree, &mut created, command).await?;
    }
    janitor::copy_hooks(tree, &created.record).await?;
    Ok(created.record)
}

/// The task is stored as starting before anything of it runs, so it never starts twice.
async fn wait_in_queue(tree: &Arc<Tree>, live: &Live, plan: &Arc<Plan>) -> Result<()> {
    if !live.is_stored {
        if let Some((origin, prompt)) = plan.origin.as_ref().zip(plan.prompt.as_ref()) {
            live.add_notices(attachments::set_aside(&tree.config, &live.id, origin, prompt).await?);
        }
        let (session, plan) = (live.snapshot(), plan.clone());
        ledger::run(tree, move |store| store.save_session(&session, &[], Some(&plan))).await?;
    }
    live.report_start(Ok(()));
    live.until_slot().await;
    // A ledger that is damaged or gone could forget that the task has run.
    while let Err(fault) = ledger::require_sound(tree).await {
        live.hold(Some(format!("Held: {fault}").into()));
        if *tree.draining.borrow() {
            live.invocation.tell(InvocationMsg::End(ExitReason::Shutdown.into()));
        }
        tokio::time::sleep(recorder::RETRY_PAUSE).await;
    }
    let current = source::read(tree, tree.config.caller.clone()).await.tree;
    let floor = current.config.floor(&live.snapshot().owner);
    live.update(|session| {
        (session.status, session.activity, session.launched_at) =
            (Status::Starting, Some(Untrusted::new("Starting")), Some(clock::unix_ms()));
        // The floor may have been raised while it waited.
        session.approval_mode = session.approval_mode.max(floor.filter(|floor| *floor > ApprovalMode::Yolo));
    });
    while recorder::save(tree, live, live.snapshot()).await.is_err() {
        tokio::time::sleep(recorder::RETRY_PAUSE).await;
    }
    Ok(())
}
