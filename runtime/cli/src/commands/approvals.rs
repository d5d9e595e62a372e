//! `approvals`, `approve`, `deny` and `grant`.

use lemon_omp_protocol::api::params::{ApprovalHistory, GetApprovals, Resolve, RevokeGrant};
use lemon_omp_protocol::api::results::PendingRow;
use lemon_omp_protocol::api::{self, ApprovalId, ApprovalRecord, Choice, Limit, Name, Reach};

use crate::table::{Cell, table};
use crate::{Context, Outcome, approver, format};
use lemon_omp_settings::options::one_of;

#[derive(clap::Args)]
pub struct Approvals {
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

impl Approvals {
    pub async fn run(self, context: &Context) -> Outcome {
        let client = context.connect().await?;
        if self.history {
            let past = client.call(ApprovalHistory { limit: self.limit, before: self.before, before_ms: None }).await?;
            context.screen.note_unreachable(&past.unreachable);
            return context.screen.result(&past, |past| match &past.records[..] {
                [] => "no approvals yet".to_owned(),
                records => {
                    table(&["APPROVAL", "AGE", "SESSION", "DECISION", "TOOL", "CALL"], records.iter().map(past_row))
                }
            });
        }
        let describe =
            |row: &PendingRow| format!("{}\n{}", approver::describe(&row.request), approver::commands(&row.request));
        let approvals = client.call(GetApprovals {}).await?;
        context.screen.note_unreachable(&approvals.unreachable);
        context.screen.result(&approvals, |approvals| match &approvals.pending[..] {
            [] => "nothing waits for approval".to_owned(),
            pending => pending.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
        })
    }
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
pub struct Approve {
    /// From `lemon-omp approvals`
    approval_id: ApprovalId,
    /// Also approve this very call from now on
    #[arg(long = "for", value_name = "WHOM", ignore_case = true, value_parser = one_of::<Reach>(Reach::WORDS))]
    reach: Option<Reach>,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Outcome {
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
pub struct Deny {
    /// From `lemon-omp approvals`
    approval_id: ApprovalId,
}

impl Deny {
    pub async fn run(self, context: &Context) -> Outcome {
        resolve(context, self.approval_id, Choice::Deny).await
    }
}

async fn resolve(context: &Context, id: ApprovalId, choice: Choice) -> Outcome {
    context
        .screen
        .result(&context.connect().await?.call(Resolve::new(id, choice)).await?, |resolved| resolved.summary.clone())
}

#[derive(clap::Args)]
pub struct Grant {
    #[command(subcommand)]
    action: GrantAction,
}

#[derive(clap::Subcommand)]
enum GrantAction {
    /// List the lasting approvals
    List,
    /// Take one back
    Revoke {
        /// From `lemon-omp grant list`
        grant_id: Name,
    },
}

impl Grant {
    pub async fn run(self, context: &Context) -> Outcome {
        let (client, screen) = (context.connect().await?, context.screen);
        match self.action {
            GrantAction::Revoke { grant_id } => {
                screen.result(&client.call(RevokeGrant { grant_id }).await?, |done| format!("revoked {}", done.revoked))
            }
            GrantAction::List => screen.result(&client.call(GetApprovals {}).await?, |all| match &all.approvals[..] {
                [] => "no grants".to_owned(),
                grants => table(&["GRANT", "AGE", "FOR", "BY", "TOOL", "CALL"], grants.iter().map(grant_row)),
            }),
        }
    }
}

fn grant_row(grant: &api::Grant) -> Vec<Cell> {
    let request = &grant.request;
    let holder = match grant.reach {
        Reach::Session => request.run_id.to_string(),
        Reach::Owner => request.owner.to_string(),
        Reach::Everyone => grant.reach.to_string(),
    };
    let age = Cell::number(format::age(grant.created_at_ms));
    vec![
        Cell::new(&grant.id),
        age,
        Cell::new(holder),
        Cell::prose(&grant.by),
        Cell::new(&request.action.tool),
        Cell::prose(&request.action.details),
    ]
}
