//! Model calls, and their sums.

use std::collections::HashMap;

use rusqlite::{Result, Row, ToSql, named_params, params, params_from_iter};

use super::{Store, VISIBLE, ViewParams};
use crate::api::results::CostRow;
use crate::api::{Dollars, Grouping, Millis, ModelCall, SessionId, Snapshot, Usage, View};

const HOUR_MS: Millis = 3600 * 1000;
const FIGURES: &str = "input, output, cache_read, cache_write, tokens, unpriced, cost, subscription, estimated";
/// Far above any real call, and low enough that no sum overflows.
const MAX_FIGURE: u64 = 1 << 44;

/// [`FIGURES`], which are the row's first columns.
fn usage(row: &Row) -> Result<Usage> {
    Ok(Usage {
        input: row.get(0)?,
        output: row.get(1)?,
        cache_read: row.get(2)?,
        cache_write: row.get(3)?,
        total_tokens: row.get(4)?,
        unpriced_tokens: row.get(5)?,
        cost: Dollars::from_nanos(row.get(6)?),
        subscription_tokens: row.get(7)?,
        estimated_tokens: row.get(8)?,
    })
}

/// In the order of [`FIGURES`].
fn figures(usage: &Usage) -> [u64; 9] {
    let Usage { input, output, cache_read, cache_write, total_tokens, cost, .. } = *usage;
    let Usage { unpriced_tokens: unpriced, subscription_tokens: subscription, estimated_tokens: estimated, .. } =
        *usage;
    [input, output, cache_read, cache_write, total_tokens, unpriced, cost.nanos(), subscription, estimated]
        .map(|figure| figure.min(MAX_FIGURE))
}

impl Store {
    pub fn save_calls(&mut self, session: &Snapshot, calls: &[ModelCall]) -> Result<()> {
        let sql = format!(
            "INSERT INTO calls (session, number, at, owner, repo, agent, model, {FIGURES})
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        );
        let owner = session.owner.key().map(|key| &**key);
        let transaction = self.connection.transaction()?;
        for ModelCall { number, at, agent, provider, model, usage } in calls {
            let model = format!("{provider}/{model}");
            let origin = params![&*session.id, number, at, owner, session.repo, agent.as_deref(), model];
            let figures = figures(usage);
            let row = origin.iter().copied().chain(figures.iter().map(|figure| figure as &dyn ToSql));
            transaction.prepare_cached(&sql)?.execute(params_from_iter(row))?;
        }
        transaction.commit()
    }

    pub(super) fn usage_of(&self, session: &str) -> Result<Usage> {
        self.connection
            .prepare_cached(&format!("SELECT {FIGURES} FROM calls WHERE session = ?"))?
            .query_map([session], usage)?
            .sum()
    }

    /// Whole hours come from the totals, and the first part of one from the calls. The operator's key is empty.
    pub fn cost(&self, view: &View, since: Millis, by: Grouping) -> Result<Vec<CostRow>> {
        self.cost_of(None, view, since, by)
    }

    /// Of these sessions, or of all.
    pub fn cost_of(
        &self,
        sessions: Option<&[SessionId]>,
        view: &View,
        since: Millis,
        by: Grouping,
    ) -> Result<Vec<CostRow>> {
        let key = match by {
            Grouping::Model => "model",
            Grouping::Owner => "ifnull(owner, '')",
            Grouping::Repo => "repo",
            Grouping::Day => "date(at / 1000, 'unixepoch')",
            Grouping::DayAndModel => "date(at / 1000, 'unixepoch') || ' ' || model",
            Grouping::Session => "session",
            Grouping::Host => "''",
        };
        let hour = since - since % HOUR_MS;
        let has_calls: bool = self.connection.query_row(
            "SELECT EXISTS (SELECT 1 FROM calls WHERE at >= ?1 AND at < ?1 + ?2)",
            [hour, HOUR_MS],
            |row| row.get(0),
        )?;
        let whole_from = if has_calls { since.next_multiple_of(HOUR_MS) } else { hour };
        let wanted =
            format!("{VISIBLE} AND (:sessions IS NULL OR session IN (SELECT value FROM json_each(:sessions)))");
        let sessions = sessions.map(|ids| serde_json::json!(ids).to_string());
        let sql = format!(
            "SELECT {FIGURES}, calls, {key} FROM totals WHERE at >= :whole_from AND {wanted}
             UNION ALL SELECT {FIGURES}, 1, {key} FROM calls WHERE at >= :since AND at < :whole_from AND {wanted}"
        );
        let ViewParams { key, below } = view.into();
        let mut query = self.connection.prepare(&sql)?;
        let mut rows = query.query(named_params! {
            ":key": key, ":below": below, ":since": since, ":whole_from": whole_from, ":sessions": sessions
        })?;
        // Summed here, because GROUP BY would sort every row first.
        let mut sums = HashMap::<String, (u64, Usage)>::new();
        while let Some(row) = rows.next()? {
            let (calls, total) = sums.entry(row.get(10)?).or_default();
            *calls += row.get::<_, u64>(9)?;
            *total += usage(row)?;
        }
        Ok(sums.into_iter().map(|(key, (calls, usage))| CostRow { key, calls, usage }).collect())
    }
}
