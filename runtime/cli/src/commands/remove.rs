//! `discard` and `prune`: list what would be lost, ask, and remove exactly that.

use lemon_omp_client::Client;
use lemon_omp_protocol::api::params::{Discard, Prune};
use lemon_omp_protocol::api::results::Removal;
use lemon_omp_protocol::api::{Loss, Result, SessionRef, counted};

use crate::format::{self, BOLD, WARN, paint};
use crate::input::confirm;
use crate::{CommandContext, CommandResult, Screen, several};

#[derive(clap::Args)]
pub struct DiscardArgs {
    /// Tasks' names, session ids, or unique prefixes
    #[arg(required = true, value_name = "ID")]
    ids: Vec<SessionRef>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl DiscardArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let client = context.connect().await?;
        let screen = context.screen;
        let listings = self.list(&client).await?;
        let worktrees: usize = listings.iter().map(|(_, listed)| listed.worktrees.len()).sum();
        let question = match worktrees {
            0 => format!("Drop {}?", counted(listings.len() as u64, "task")),
            count => question_about(count),
        };
        let listed: Vec<_> = listings.iter().map(|(id, listed)| (id.clone(), Ok(listed.clone()))).collect();
        ask(screen, self.yes, &question, || self.report(screen, listed, describe_listing))?;

        let mut removals = Vec::new();
        for (id, listed) in listings {
            removals.push((id.clone(), client.call(Discard { id, confirm: Some(listed.confirm) }).await));
        }
        self.report(screen, removals, |id, removal| match removal.worktrees.len() {
            0 => format!("dropped {id}"),
            _ if self.ids.len() == 1 => removed(removal),
            _ => format!("removed the worktree of {id}"),
        })
    }

    /// If one cannot be listed, nothing is removed. One that is named twice is listed once.
    async fn list(&self, client: &Client) -> Result<Vec<(SessionRef, Removal)>> {
        let mut listings = Vec::<(SessionRef, Removal)>::new();
        for id in &self.ids {
            let listed = client.call(Discard { id: id.clone(), confirm: None }).await?;
            let is_same = |(other_id, other): &(SessionRef, Removal)| {
                other_id == id || (!listed.worktrees.is_empty() && other.worktrees == listed.worktrees)
            };
            if !listings.iter().any(is_same) {
                listings.push((id.clone(), listed));
            }
        }
        Ok(listings)
    }

    fn report(
        &self,
        screen: Screen,
        mut outcomes: Vec<(SessionRef, Result<Removal>)>,
        describe: impl Fn(&SessionRef, &Removal) -> String,
    ) -> CommandResult {
        if self.ids.len() > 1 {
            return several::report(screen, &outcomes, describe);
        }
        let (id, outcome) = outcomes.remove(0);
        screen.result(&outcome?, |removal| describe(&id, removal))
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
        let client = context.connect().await?;
        let screen = context.screen;
        let listed = client.call(Prune { confirm: None }).await?;
        if listed.worktrees.is_empty() {
            return screen.result(&listed, |_| "no merged worktree to remove".to_owned());
        }
        ask(screen, self.yes, &question_about(listed.worktrees.len()), || screen.result(&listed, describe_losses))?;
        screen.result(&client.call(Prune { confirm: Some(listed.confirm) }).await?, removed)
    }
}

fn ask(screen: Screen, yes: bool, question: &str, show_listing: impl FnOnce() -> CommandResult) -> CommandResult<()> {
    // With --json, stdout has one result: the listing if it ends here, and else the removal.
    if !(screen.json && yes) {
        show_listing()?;
    }
    if yes { Ok(()) } else { confirm(screen, question, "nothing was removed") }
}

fn question_about(worktrees: usize) -> String {
    format!("Remove {} and all that is listed?", counted(worktrees as u64, "worktree"))
}

fn removed(removal: &Removal) -> String {
    format!("removed {}", counted(removal.worktrees.len() as u64, "worktree"))
}

fn describe_listing(id: &SessionRef, listed: &Removal) -> String {
    if listed.worktrees.is_empty() {
        return format!("{} has no worktree, so it is only dropped", paint(BOLD, id));
    }
    describe_losses(listed)
}

fn describe_losses(listed: &Removal) -> String {
    listed.worktrees.iter().map(describe).collect::<Vec<_>>().join("\n")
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
