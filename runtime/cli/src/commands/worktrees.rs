use lemon_omp_protocol::api::KeptWorktree;
use lemon_omp_protocol::api::params::ListWorktrees;

use crate::format::{self, GOOD, WARN};
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct WorktreesArgs {}

impl WorktreesArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let list = context.call(ListWorktrees {}).await?;
        context.screen.note_unreachable(&list.unreachable);
        context.screen.result(&list, |list| match &list.worktrees[..] {
            [] => "no kept worktrees".to_owned(),
            kept => table(&["ID", "AGE", "SIZE", "MERGED", "REPOSITORY", "KEPT FOR", "TASK"], kept.iter().map(row)),
        })
    }
}

fn row(worktree: &KeptWorktree) -> Vec<Cell> {
    vec![
        Cell::new(&worktree.id),
        Cell::number(format::age(worktree.created_at)),
        Cell::number(format::size(worktree.bytes)),
        match worktree.merged {
            Some(true) => Cell::new("yes").style(GOOD),
            Some(false) => Cell::new("no"),
            None => Cell::new("unknown").style(WARN),
        },
        Cell::new(format::path(&worktree.repo)),
        Cell::prose(&worktree.reason.clone().unwrap_or_default()),
        Cell::prose(&worktree.title.clone().unwrap_or_default()),
    ]
}
