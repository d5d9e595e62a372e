use lemon_omp_protocol::api::params::{GetApprovals, RevokeGrant};
use lemon_omp_protocol::api::{Grant, Name, Reach};

use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct GrantArgs {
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

impl GrantArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        match self.action {
            GrantAction::Revoke { grant_id } => {
                let done = context.call(RevokeGrant { grant_id }).await?;
                context.screen.result(&done, |done| format!("revoked {}", done.revoked))
            }
            GrantAction::List => {
                let all = context.call(GetApprovals {}).await?;
                context.screen.result(&all, |all| match &all.approvals[..] {
                    [] => "no grants".to_owned(),
                    grants => table(&["GRANT", "AGE", "FOR", "BY", "TOOL", "CALL"], grants.iter().map(row)),
                })
            }
        }
    }
}

fn row(grant: &Grant) -> Vec<Cell> {
    let request = &grant.request;
    let holder = match grant.reach {
        Reach::Session => request.run_id.to_string(),
        Reach::Owner => request.owner.to_string(),
        Reach::Everyone => grant.reach.to_string(),
    };
    vec![
        Cell::new(&grant.id),
        Cell::number(format::age(grant.created_at_ms)),
        Cell::new(holder),
        Cell::prose(&grant.by),
        Cell::new(&request.action.tool),
        Cell::prose(&request.action.details),
    ]
}
