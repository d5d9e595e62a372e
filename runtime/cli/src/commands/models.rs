use lemon_omp_present::phrases;
use lemon_omp_protocol::api::{Limit, Model, Name, params};

use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct ModelsArgs {
    /// Part of a selector or name
    query: Option<Name>,
    /// Only the free ones
    #[arg(long)]
    free: bool,
    /// Only this provider's
    #[arg(long)]
    provider: Option<Name>,
    /// How many, up to 200 [default: 30]
    #[arg(long, value_name = "N")]
    limit: Option<Limit<200>>,
}

impl ModelsArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let params = params::Models {
            query: self.query,
            provider: self.provider,
            free_only: Some(self.free),
            limit: self.limit,
        };
        let list = context.call(params).await?;
        context.screen.result(&list, |list| match &list.models[..] {
            [] => "no model matches; `lemon-omp doctor` says whether omp has any".to_owned(),
            models => table(&["MODEL", "CONTEXT", "IN / OUT PER MILLION", "NAME"], models.iter().map(row)),
        })
    }
}

fn row(model: &Model) -> Vec<Cell> {
    let style = if model.free {
        format::GOOD
    } else if model.cost_input.is_none() {
        format::WARN
    } else {
        format::PLAIN
    };
    let price = Cell::new(phrases::price(model)).style(style);
    let context = Cell::number(format::or_dash(model.context_window.map(format::grouped)));
    vec![Cell::new(model.selector.line(usize::MAX)), context, price, Cell::prose(&model.name)]
}
