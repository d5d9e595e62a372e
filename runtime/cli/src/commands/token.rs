use lemon_omp_protocol::api::params::{CreateToken, ListTokens, RevokeToken};
use lemon_omp_protocol::api::{ApprovalMode, Name, OwnerKey, Scope, results};

use crate::table::{Cell, table};
use crate::{Context, Outcome, format};
use lemon_omp_settings::options::one_of;

#[derive(clap::Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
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
    },
    /// List the tokens
    List,
    /// End a token, and the connections that use it
    Revoke { name: Name },
}

impl Token {
    pub async fn run(self, context: &Context) -> Outcome {
        let (client, screen) = (context.connect().await?, context.screen);
        match self.action {
            Action::Create { name, scope, owner, min_approval_mode } => {
                let created = client.call(CreateToken { name, scopes: scope, owner, min_approval_mode }).await?;
                let exit = screen.result(&created, |created| created.token.clone());
                screen.note(&format::dim("keep it now: it cannot be shown again"));
                exit
            }
            Action::List => screen.result(&client.call(ListTokens {}).await?, |list| match &list.tokens[..] {
                [] => "no tokens; `lemon-omp token create NAME` makes one".to_owned(),
                tokens => table(&["NAME", "AGE", "SCOPES", "OWNER", "LEAST MODE"], tokens.iter().map(row)),
            }),
            Action::Revoke { name } => screen.result(&client.call(RevokeToken { name }).await?, |done| {
                format!("revoked {}", format::path(&done.revoked))
            }),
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
    ]
}
