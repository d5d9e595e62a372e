//! What was spent.

use super::Caller;
use crate::api::params::Cost;
use crate::api::results::CostReport;
use crate::api::{Grouping, Owner, Result, View};
use crate::ledger;

pub async fn cost(caller: &Caller, params: Cost) -> Result<CostReport> {
    let (view, by, since) =
        (caller.view.clone(), params.by.unwrap_or(Grouping::Model), params.since.map(|since| since.min(1 << 60)));
    let mut rows = ledger::run(&caller.tree, move |store| store.cost(&view, since.unwrap_or(0), by)).await?;
    let limits = caller.tree.limits();
    let nameless = match (by, &caller.tree.config.host_name) {
        (Grouping::Host, name) => name.as_deref().unwrap_or("this host").to_owned(),
        _ => Owner::Operator.to_string(),
    };
    rows.iter_mut().filter(|row| row.key.is_empty()).for_each(|row| row.key.clone_from(&nameless));
    let daily_limit = caller.tree.spend.borrow().fleet_limit(&limits).or(limits.daily_cost);
    Ok(CostReport::new(by, since, rows, daily_limit.filter(|_| caller.view == View::Everything)))
}
