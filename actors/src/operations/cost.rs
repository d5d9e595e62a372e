//! What was spent.

use super::Caller;
use crate::api::params::Cost;
use crate::api::results::CostReport;
use crate::api::{Grouping, Owner, Result, SessionId, SessionRef, View};

/// `omp.cost`
pub async fn cost(caller: &Caller, params: Cost) -> Result<CostReport> {
    let view = caller.view.clone();
    let by = params.by.unwrap_or(Grouping::Model);
    // SQLite has no larger integers.
    let since = params.since.map(|since| since.min(1 << 60));
    let sessions = match &params.id {
        Some(reference) => Some(sessions_meant_by(caller, reference).await?),
        None => None,
    };
    let mut rows = caller
        .services
        .ledger
        .run(move |store| store.cost_of(sessions.as_deref(), &view, since.unwrap_or(0), by))
        .await?;
    let nameless = match (by, &caller.config.host_name) {
        (Grouping::Host, name) => name.as_deref().unwrap_or("this host").to_owned(),
        _ => Owner::Operator.to_string(),
    };
    for row in rows.iter_mut().filter(|row| row.key.is_empty()) {
        row.key.clone_from(&nameless);
    }
    let daily_limit = caller.services.spending.overall_limit();
    Ok(CostReport::new(by, since, rows, daily_limit.filter(|_| caller.view == View::Everything)))
}

/// A task has also paid for each session that was resumed in its worktree.
async fn sessions_meant_by(caller: &Caller, reference: &SessionRef) -> Result<Vec<SessionId>> {
    let id = caller.find(reference).await?.snapshot().id.clone();
    let mut ids = vec![id.clone()];
    if caller.task_of(&id).is_some() {
        let sessions = caller.services.ledger.run(move |store| store.sessions_in_worktree(&id)).await?;
        ids.extend(sessions.into_iter().map(|session| session.id));
    }
    Ok(ids)
}
