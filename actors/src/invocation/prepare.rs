//! All that comes before omp: the recorded intent, the wait in the queue, and for an isolated worker its worktree.

use std::path::Path;
use std::sync::Arc;

use super::{Live, Plan, recorder};
use crate::api::{ApprovalMode, Code, Result, Status};
use crate::janitor::{self, WorktreeRecord};
use crate::keeper::{self, Program};
use crate::omp::{Recipe, Worker};
use crate::text::Untrusted;
use crate::tree::Tree;
use crate::{clock, folders, ledger, scripts, spares};

pub struct Prepared {
    pub plan: Arc<Plan>,
    pub recipe: Recipe,
    pub spare: Option<Worker>,
    /// Another session could be started with the same recipe.
    pub may_have_spares: bool,
}

pub async fn run(tree: &Arc<Tree>, live: &Live, plan: Arc<Plan>) -> Result<Prepared> {
    if live.snapshot().status == Status::Queued {
        wait_in_queue(tree, live, &plan).await?;
    } else {
        recorder::save(tree, live, live.snapshot()).await?;
    }
    for notice in scripts::load_for(tree, Some(&live.snapshot().repo)).await? {
        live.update(|session| session.add_notice(&notice.into()));
    }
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
    let Some(origin) = &plan.origin else {
        return match &session.worktree {
            Some(worktree) => janitor::await_turn(tree, &worktree.path).await,
            None => Ok(()),
        };
    };
    let record = WorktreeRecord::new(&session, origin.clone());
    let checked_out = janitor::create(tree, record.clone()).await?;
    if let Some(command) = &tree.config.worktree_setup {
        live.update(|session| session.activity = Some(Untrusted::new("Setting up the worktree")));
        set_up(tree, command, &record).await?;
        janitor::adopt_setup(tree, record, checked_out).await?;
    }
    Ok(())
}

/// The task leaves the stored queue before anything of it runs, so it never starts twice.
async fn wait_in_queue(tree: &Tree, live: &Live, plan: &Arc<Plan>) -> Result<()> {
    if !live.is_stored {
        let (session, plan) = (live.snapshot(), plan.clone());
        ledger::run(tree, move |store| store.save_session(&session, &[], Some(&plan))).await?;
    }
    live.report_start(Ok(()));
    live.until_slot().await;
    live.update(|session| {
        (session.status, session.activity, session.launched_at) =
            (Status::Starting, Some(Untrusted::new("Starting")), Some(clock::unix_ms()));
        // The floor may have been raised while it waited.
        session.approval_mode =
            session.approval_mode.max(tree.config.floor(&session.owner).filter(|floor| *floor > ApprovalMode::Yolo));
    });
    while recorder::save(tree, live, live.snapshot()).await.is_err() {
        tokio::time::sleep(recorder::RETRY_PAUSE).await;
    }
    Ok(())
}

async fn set_up(tree: &Tree, command: &str, worktree: &WorktreeRecord) -> Result<()> {
    let proof = folders::keeper_record(&tree.config.state_dir, &worktree.id);
    let program = Program::new(&tree.config, "/bin/sh", Path::new(&worktree.path()))
        // One stream keeps the lines in order, and only the end of stderr is kept.
        .arguments(["-c", &format!("exec >&2\n{command}")])
        .variable("MAIN_CHECKOUT", &worktree.origin.checkout)
        .recorded(proof.clone());
    let ran = program.run(&[], tree.config.git_timeout).await.map_err(|error| error.to_string());
    let swept = keeper::await_report(&proof).await.swept;
    let outcome = ran
        .and_then(keeper::Output::success)
        .and_then(|_| if swept { Ok(()) } else { Err("its keeper was killed".to_owned()) });
    outcome.map_err(|output| {
        Code::WorktreeFailed
            .error(format!("the worktree's set-up command failed: {output}"))
            .hint("mend LEMON_OMP_WORKTREE_SETUP, then run `lemon-omp stop` so that the daemon reads it again")
    })
}
