//! What has been spent today. It is kept in memory, so that the daily limits hold while the ledger cannot write.

use std::collections::{BTreeMap, VecDeque};

use crate::Limits;
use crate::api::limits::DAY_MS;
use crate::api::{LimitKind, Millis, Owner, OwnerKey, Usage, View};

/// A clock that is wrong for a moment must not make the day forget.
const KEPT_DAYS: usize = 8;

#[derive(Default)]
pub struct Spend {
    /// By days since the epoch in UTC, and then by owner. The day that was added last comes first.
    days: VecDeque<(u64, BTreeMap<Option<OwnerKey>, Usage>)>,
}

impl Spend {
    pub fn add(&mut self, owner: &Owner, usage: Usage, at: Millis) {
        let known = self.days.iter().position(|(day, _)| *day == at / DAY_MS).and_then(|known| self.days.remove(known));
        let (day, mut by_owner) = known.unwrap_or((at / DAY_MS, BTreeMap::new()));
        *by_owner.entry(owner.key().cloned()).or_default() += usage;
        self.days.push_front((day, by_owner));
        self.days.truncate(KEPT_DAYS);
    }

    /// Each daily limit that applies to `owner`, or with `None` to anyone, and how much of it is used: 1 is all.
    pub fn shares(&self, limits: &Limits, owner: Option<&Owner>, now: Millis) -> Vec<(LimitKind, f64)> {
        let today = self.days.iter().filter(|(day, _)| *day == now / DAY_MS).flat_map(|(_, by_owner)| by_owner);
        let share = |view: View, most| {
            let spent = today.clone().filter(|(key, _)| view.sees(&Owner::from((*key).clone())));
            f64::from(spent.map(|(_, usage)| *usage).sum::<Usage>().cost) / f64::from(most)
        };
        let applies = |view: &View| owner.is_none_or(|owner| view.sees(owner));
        let each = today.clone().filter_map(|(key, usage)| Some((key.as_ref()?, usage.cost, limits.owner_daily_cost?)));
        let each = each
            .filter(|(key, ..)| owner.is_none_or(|owner| owner.key() == Some(key)))
            .map(|(_, spent, most)| f64::from(spent) / f64::from(most));
        let named = limits.owner_daily_costs.iter().map(|(key, most)| (View::Namespace(key.clone()), *most));
        let owners = each.chain(named.filter(|(view, _)| applies(view)).map(|(view, most)| share(view, most)));
        let host = limits.daily_cost.map(|most| (LimitKind::HostDailyCost, share(View::Everything, most)));
        host.into_iter().chain(owners.map(|used| (LimitKind::OwnerDailyCost, used))).collect()
    }
}
