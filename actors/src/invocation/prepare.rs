//! All that comes before omp: the recorded intent, and for an isolated worker its worktree.

use std::path::Path;
use std::sync::Arc;

use super::{Live, Plan, recorder};
use crate::api::{Code, Result};
use crate::folders;
use crate::janitor::{self, WorktreeRecord};
use crate::keeper::{self, Program};
use crate::text::Untrusted;
use crate::tree::Tree;

pub async fn run(tree: &Arc<Tree>, live: &Live, plan: &Plan) -> Result<()> {
    let session = live.snapshot();
    recorder::save(tree, live, session.clone()).await?;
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
