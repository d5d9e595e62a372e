use std::path::PathBuf;

use lemon_omp_present::phrases;
use lemon_omp_protocol::api::{Limit, StoredSession, params};

use crate::format::{self, PLAIN, WARN};
use crate::input::folder;
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult};

/// Ids begin with a time, so sessions that start together differ only this far in.
const SHOWN_ID: usize = 23;

#[derive(clap::Args)]
pub struct DiscoverArgs {
    /// The workspace
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// How many, up to 100 [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<Limit<100>>,
    /// Skip this many
    #[arg(long, value_name = "N")]
    offset: Option<usize>,
}

impl DiscoverArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let screen = context.screen;
        let cwd = folder(&self.cwd)?;
        let found = context.call(params::Discover { cwd: cwd.clone(), limit: self.limit, offset: self.offset }).await?;
        let exit = screen.result(&found, |found| match &found.sessions[..] {
            [] => format!("no stored sessions for {}", format::path(&cwd)),
            sessions => {
                table(&["OMP SESSION", "AGE", "LAST TURN", "SOURCE", "WORKTREE", "TITLE"], sessions.iter().map(row))
            }
        });
        if let Some(next) = found.next {
            screen.remark(format!("there are more: add --offset {next}"));
        }
        for path in &found.damaged {
            screen.warn(format!("skipped a damaged or half-written file: {}", format::path(path)));
        }
        exit
    }
}

fn row(session: &StoredSession) -> Vec<Cell> {
    let state = phrases::stored_state(session);
    vec![
        Cell::new(session.omp_session_id.line(usize::MAX).chars().take(SHOWN_ID).collect::<String>()),
        Cell::number(format::age(session.updated_at)),
        Cell::new(state).style(if phrases::was_cut_off(session) { WARN } else { PLAIN }),
        Cell::new(session.source),
        Cell::new(format::or_dash(session.worktree.as_ref().map(|worktree| &worktree.branch))),
        Cell::prose(&session.title.clone().unwrap_or_default()),
    ]
}
