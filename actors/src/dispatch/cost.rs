//! What was spent.

use std::cmp::Reverse;

use super::Caller;
use crate::api::params::Cost;
use crate::api::results::CostReport;
use crate::api::{Grouping, Owner, Result, View};
use crate::ledger;

pub async fn cost(caller: &Caller, params: Cost) -> Result<CostReport> {
    let (view, by, since) =
        (caller.view.clone(), params.by.unwrap_or(Grouping::Model), params.since.map(|since| since.min(1 << 60)));
    let mut rows = ledger::run(&caller.tree, move |store| store.cost(&view, since.unwrap_or(0), by)).await?;
    rows.iter_mut().filter(|row| row.key.is_empty()).for_each(|row| row.key = Owner::Operator.to_string());
    rows.sort_unstable_by(|one, other| one.key.cmp(&other.key));
    if !matches!(by, Grouping::Day | Grouping::DayAndModel) {
        rows.sort_by_key(|row| Reverse(row.usage.cost));
    }
    Ok(CostReport {
        by,
        since,
        calls: rows.iter().map(|row| row.calls).sum(),
        usage: rows.iter().map(|row| row.usage).sum(),
        rows,
        daily_limit: caller.tree.limits().daily_cost.filter(|_| caller.view == View::Everything),
    })
}
