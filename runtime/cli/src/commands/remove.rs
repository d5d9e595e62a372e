//! `discard` and `prune`: list what would be lost, ask, and remove exactly that.

use lemon_omp_protocol::api::results::Removal;
use lemon_omp_protocol::api::{Loss, Name, Operation, SessionRef, counted, params};

use crate::format::{self, BOLD, WARN, paint};
use crate::input::confirm;
use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct DiscardArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl DiscardArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        remove(context, self.yes, |confirm| params::Discard { id: self.id.clone(), confirm }).await
    }
}

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl PruneArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        remove(context, self.yes, |confirm| params::Prune { confirm }).await
    }
}

async fn remove<O: Operation<Output = Removal>>(
    context: &CommandContext,
    yes: bool,
    params: impl Fn(Option<Name>) -> O,
) -> CommandResult {
    let client = context.connect().await?;
    let screen = context.screen;
    let listed = client.call(params(None)).await?;
    if listed.worktrees.is_empty() {
        return screen.result(&listed, |_| "no merged worktree to remove".to_owned());
    }
    // With --json, stdout has one result: the listing if it ends here, and else the removal.
    if !(screen.json && yes) {
        screen.result(&listed, |listed| listed.worktrees.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    let count = counted(listed.worktrees.len() as u64, "worktree");
    if !yes {
        confirm(screen, &format!("Remove {count} and all that is listed?"), "nothing was removed")?;
    }
    let removal = client.call(params(Some(listed.confirm))).await?;
    screen.result(&removal, |_| format!("removed {count}"))
}

fn describe(loss: &Loss) -> String {
    let mut lines = vec![format!("{} at {}", paint(BOLD, &loss.branch), format::path(&loss.path))];
    let lists =
        [("commits", &loss.commits), ("uncommitted files", &loss.uncommitted), ("ignored files", &loss.ignored)];
    for (kind, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("  loses these {kind}:"));
        lines.extend(items.iter().map(|item| format!("    {}", format::path(item))));
    }
    lines.extend(loss.warnings.iter().map(|warning| paint(WARN, format!("  {warning}"))));
    if lines.len() == 1 {
        lines.push("  loses nothing".to_owned());
    }
    lines.join("\n")
}
