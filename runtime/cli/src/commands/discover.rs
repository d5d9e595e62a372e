use std::path::PathBuf;

use lemon_omp_protocol::api::{Limit, StoredSession, params};

use crate::format::{self, PLAIN, WARN};
use crate::prompt::folder;
use crate::table::{Cell, table};
use crate::{Context, Outcome};
use lemon_omp_present::phrases;

/// Ids begin with a time, so sessions that start together differ only this far in.
const SHOWN_ID: usize = 23;

#[derive(clap::Args)]
pub struct Discover {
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

impl Discover {
    pub async fn run(self, context: &Context) -> Outcome {
        let (screen, cwd) = (context.screen, folder(&self.cwd)?);
        let found = context
            .connect()
            .await?
            .call(params::Discover { cwd: cwd.clone(), limit: self.limit, offset: self.offset })
            .await?;
        let exit = screen.result(&found, |found| match &found.sessions[..] {
            [] => format!("no stored sessions for {}", format::path(&cwd)),
            sessions => {
                table(&["OMP SESSION", "AGE", "LAST TURN", "SOURCE", "WORKTREE", "TITLE"], sessions.iter().map(row))
            }
        });
        found.next.inspect(|next| screen.note(&format::dim(format!("there are more: add --offset {next}"))));
        for path in &found.damaged {
            screen
                .note(&format::paint(WARN, format!("skipped a damaged or half-written file: {}", format::path(path))));
        }
        exit
    }
}

fn row(session: &StoredSession) -> Vec<Cell> {
    let state = phrases::stored_state(session);
    vec![
        Cell::new(session.omp_session_id.line(usize::MAX).chars().take(SHOWN_ID).collect::<String>()),
        Cell::number(format::age(session.updated_at)),
        Cell::new(state).style(if session.interrupted && session.live_id.is_none() { WARN } else { PLAIN }),
        Cell::new(session.source),
        Cell::new(format::or_dash(session.worktree.as_ref().map(|worktree| &worktree.branch))),
        Cell::prose(&session.title.clone().unwrap_or_default()),
    ]
}
