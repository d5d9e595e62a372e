use std::sync::Arc;

use lemon_omp_present::phrases;
use lemon_omp_present::queue::QueueOrder;
use lemon_omp_protocol::api::{Limit, SessionRef, Snapshot, params};

use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, format};

#[derive(Default, clap::Args)]
pub struct ListArgs {
    /// Include the ended ones
    #[arg(long, short)]
    all: bool,
    /// How many, up to 100 [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<Limit<100>>,
    /// List those that started before this one
    #[arg(long, value_name = "ID")]
    before: Option<SessionRef>,
}

impl ListArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        // Whoever asks for pages gets the order in which they follow each other.
        let is_paging = self.limit.is_some() || self.before.is_some();
        let params =
            params::List { include_ended: Some(self.all), limit: self.limit, before: self.before, before_ms: None };
        let mut list = context.call(params).await?;
        if !is_paging {
            QueueOrder::new(&list.queue).sort(&mut list.sessions);
        }
        let exit = context.screen.result(&list, |list| match &list.sessions[..] {
            [] if self.all => "no sessions yet; `lemon-omp run \"…\"` starts one".to_owned(),
            [] => "no open sessions; --all includes the ended ones".to_owned(),
            sessions => table(
                &["ID", "STATUS", "AGE", "TOKENS", "COST", "MODEL", "WORKSPACE", "TASK"],
                sessions.iter().map(row),
            ),
        });
        context.screen.note_unreachable(&list.unreachable);
        if let Some(next) = &list.next {
            context.screen.remark(format!("there are more: add --before {next}"));
        }
        exit
    }
}

fn row(session: &Arc<Snapshot>) -> Vec<Cell> {
    let workspace = phrases::place(session) + if session.worktree.is_some() { " (isolated)" } else { "" };
    vec![
        Cell::new(&session.id),
        Cell::new(session.state()).style(format::state_style(session)),
        Cell::number(format::age(session.started_at)),
        Cell::number(format::grouped(session.usage.total_tokens)),
        Cell::number(session.usage.price()),
        Cell::new(format::or_dash(session.model.as_ref())),
        Cell::new(workspace),
        Cell::prose(&session.title.clone().unwrap_or_default()),
    ]
}
