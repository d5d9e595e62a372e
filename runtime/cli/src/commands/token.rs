use lemon_omp_protocol::api::params::{CreateToken, ListTokens, RevokeToken};
use lemon_omp_protocol::api::{ApprovalMode, Area, Name, OwnerKey, Scope, results};
use lemon_omp_settings::options::{AreaOptions, one_of};

use crate::exit::CommandError;
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct TokenArgs {
    #[command(subcommand)]
    action: TokenAction,
}

#[derive(clap::Subcommand)]
enum TokenAction {
    /// Make a token, and print it this once
    Create {
        name: Name,
        /// What it may do; repeat it, or use commas [default: read,write,approvals]
        #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = one_of::<Scope>(Scope::WORDS))]
        scope: Option<Vec<Scope>>,
        /// Confine it to the owner KEY and to every KEY/…
        #[arg(long, value_name = "KEY")]
        owner: Option<OwnerKey>,
        /// The loosest approval mode that its sessions may have
        #[arg(long, value_name = "MODE", ignore_case = true, value_parser = one_of::<ApprovalMode>(ApprovalMode::WORDS))]
        min_approval_mode: Option<ApprovalMode>,
        #[command(flatten)]
        areas: AreaOptions,
    },
    /// List the tokens
    List,
    /// End a token, and the connections that use it
    Revoke { name: Name },
}

impl TokenArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let screen = context.screen;
        match self.action {
            TokenAction::Create { name, scope, owner, min_approval_mode, areas } => {
                let folders = areas.areas().map_err(CommandError::Usage)?;
                let advice =
                    if folders.is_none() { "; --folder, --workspace and --anywhere choose others" } else { "" };
                let token = CreateToken { name, scopes: scope, owner, min_approval_mode, folders, lifetime_ms: None };
                let created = context.call(token).await?;
                let exit = screen.result(&created, |created| created.token.clone());
                screen.remark(format!("it works in {}{advice}", format::path(&Area::list(&created.about.folders))));
                screen.remark("keep it now: it cannot be shown again");
                exit
            }
            TokenAction::List => {
                let list = context.call(ListTokens {}).await?;
                screen.result(&list, |list| match &list.tokens[..] {
                    [] => "no tokens; `lemon-omp token create NAME` makes one".to_owned(),
                    tokens => {
                        table(&["NAME", "AGE", "SCOPES", "OWNER", "LEAST MODE", "FOLDERS"], tokens.iter().map(row))
                    }
                })
            }
            TokenAction::Revoke { name } => {
                let done = context.call(RevokeToken { name }).await?;
                screen.result(&done, |done| format!("revoked {}", format::path(&done.revoked)))
            }
        }
    }
}

fn row(token: &results::Token) -> Vec<Cell> {
    vec![
        Cell::prose(&token.name.to_string().into()),
        Cell::number(format::age(token.created_at)),
        Cell::new(token.scopes.iter().map(|scope| scope.as_str()).collect::<Vec<_>>().join(",")),
        Cell::new(format::or_dash(token.owner.as_ref())),
        Cell::new(format::or_dash(token.min_approval_mode)),
        Cell::prose(&token.folders.iter().map(|area| &**area).collect::<Vec<_>>().join(",").into()),
    ]
}
