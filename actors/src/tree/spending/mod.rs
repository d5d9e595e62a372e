//! What has been spent today. It is kept in memory, so that the daily limits hold while the ledger cannot write.
//!
//! It is behind a lock and not in an actor: each driver adds its call and asks about the next in one breath.

#[cfg(test)]
mod tests;
mod totals;

use std::sync::{Arc, Mutex};

use lemon_omp_protocol::session::DailyLimit;
pub use totals::Spent;
use totals::Totals;

use super::ledger::Ledger;
use super::settings::Settings;
use crate::api::limits::DAY_MS;
use crate::api::results::Token;
use crate::api::{Dollars, Grouping, LimitKind, ModelCall, Owner, Result, View};
use crate::host::{clock, lock};

#[derive(Clone)]
pub struct Spending {
    totals: Arc<Mutex<Totals>>,
    settings: Settings,
}

impl Spending {
    pub fn new(settings: Settings) -> Self {
        Self { totals: Arc::default(), settings }
    }

    /// Takes over what earlier supervisors have spent today.
    pub async fn load(&self, ledger: &Ledger) -> Result<()> {
        let now = clock::unix_ms();
        let midnight = now - now % DAY_MS;
        for row in ledger.run(move |store| store.cost(&View::Everything, midnight, Grouping::Owner)).await? {
            let owner = Owner::from(row.key.parse().ok());
            lock(&self.totals).add(&owner, row.usage, now);
        }
        for token in ledger.run(|store| store.tokens()).await? {
            self.add_token(&token);
        }
        Ok(())
    }

    pub fn add_call(&self, owner: &Owner, call: &ModelCall) {
        lock(&self.totals).add(owner, call.usage, call.at);
    }

    pub fn add_token(&self, token: &Token) {
        lock(&self.totals).add_namespace(token.owner.clone());
    }

    /// Takes what the other hosts of a fleet have spent, and gives what this one has.
    pub fn exchange(&self, elsewhere: Vec<Spent>) -> Spent {
        let mut totals = lock(&self.totals);
        totals.elsewhere = elsewhere;
        totals.today(&self.settings.limits(), clock::unix_ms())
    }

    /// Each daily limit that applies to `owner`, or with `None` to anyone, and how much of it is used: 1 is all.
    pub fn shares(&self, owner: Option<&Owner>) -> Vec<(LimitKind, f64)> {
        lock(&self.totals).shares(&self.settings.limits(), owner, clock::unix_ms())
    }

    /// The daily limit of the fleet, or else of this host.
    pub fn overall_limit(&self) -> Option<Dollars> {
        let limits = self.settings.limits();
        lock(&self.totals).fleet_limit(&limits).or(limits.daily_cost)
    }

    pub fn reached_limit(&self, owner: &Owner) -> Option<LimitKind> {
        match self.daily_limit(owner) {
            DailyLimit::Reached(limit) => Some(limit),
            DailyLimit::NotReached | DailyLimit::None => None,
        }
    }

    pub fn daily_limit(&self, owner: &Owner) -> DailyLimit {
        let limits = self.settings.limits();
        let limits_owners = limits.owner_daily_cost.is_some() || !limits.owner_daily_costs.is_empty();
        if !limits_owners && self.overall_limit().is_none() {
            return DailyLimit::None;
        }
        match self.shares(Some(owner)).into_iter().find(|(_, used)| *used >= 1.0) {
            Some((limit, _)) => DailyLimit::Reached(limit),
            None => DailyLimit::NotReached,
        }
    }
}
