//! `approvals`, `approve` and `deny`.

use lemon_omp_protocol::api::params::{ApprovalHistory, GetApprovals, Resolve};
use lemon_omp_protocol::api::results::PendingRow;
use lemon_omp_protocol::api::{ApprovalId, ApprovalRecord, Choice, Limit, Reach};
use lemon_omp_settings::options::one_of;

use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, approver, format};

#[derive(clap::Args)]
pub struct ApprovalsArgs {
    /// List past requests instead, with who decided each
    #[arg(long)]
    history: bool,
    /// How many of those, up to 100 [default: 20]
    #[arg(long, value_name = "N", requires = "history")]
    limit: Option<Limit<100>>,
    /// List those that were asked before this one
    #[arg(long, value_name = "APPROVAL_ID", requires = "history")]
    before: Option<ApprovalId>,
}

impl ApprovalsArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if self.history { self.list_past(context).await } else { list_pending(context).await }
    }

    async fn list_past(self, context: &CommandContext) -> CommandResult {
        let past = context.call(ApprovalHistory { limit: self.limit, before: self.before, before_ms: None }).await?;
        context.screen.note_unreachable(&past.unreachable);
        context.screen.result(&past, |past| match &past.records[..] {
            [] => "no approvals yet".to_owned(),
            records => table(&["APPROVAL", "AGE", "SESSION", "DECISION", "TOOL", "CALL"], records.iter().map(past_row)),
        })
    }
}

async fn list_pending(context: &CommandContext) -> CommandResult {
    let approvals = context.call(GetApprovals {}).await?;
    context.screen.note_unreachable(&approvals.unreachable);
    context.screen.result(&approvals, |approvals| match &approvals.pending[..] {
        [] => "nothing waits for approval".to_owned(),
        pending => pending.iter().map(describe_pending).collect::<Vec<_>>().join("\n\n"),
    })
}

fn describe_pending(row: &PendingRow) -> String {
    format!("{}\n{}", approver::describe(&row.request), approver::commands(&row.request))
}

fn past_row(ApprovalRecord { request, ruling }: &ApprovalRecord) -> Vec<Cell> {
    vec![
        Cell::new(&request.approval_id),
        Cell::number(format::age(request.requested_at_ms)),
        Cell::new(&request.run_id),
        Cell::prose(&ruling.as_ref().map_or("none".to_owned(), ToString::to_string).into()),
        Cell::new(&request.action.tool),
        Cell::prose(&request.action.details),
    ]
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// From `lemon-omp approvals`
    approval_id: ApprovalId,
    /// Also approve this very call from now on
    #[arg(long = "for", value_name = "WHOM", ignore_case = true, value_parser = one_of::<Reach>(Reach::WORDS))]
    reach: Option<Reach>,
}

impl ApproveArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let choice = match self.reach {
            None => Choice::ApproveOnce,
            Some(Reach::Session) => Choice::ApproveSession,
            Some(Reach::Owner) => Choice::ApproveAgent,
            Some(Reach::Everyone) => Choice::ApproveGlobal,
        };
        resolve(context, self.approval_id, choice).await
    }
}

#[derive(clap::Args)]
pub struct DenyArgs {
    /// From `lemon-omp approvals`
    approval_id: ApprovalId,
}

impl DenyArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        resolve(context, self.approval_id, Choice::Deny).await
    }
}

async fn resolve(context: &CommandContext, id: ApprovalId, choice: Choice) -> CommandResult {
    let resolved = context.call(Resolve::new(id, choice)).await?;
    context.screen.result(&resolved, |resolved| resolved.summary.clone())
}
