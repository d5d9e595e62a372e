//! What has been spent today. It is kept in memory, so that the daily limits hold while the ledger cannot write.

use std::collections::BTreeMap;

use crate::Limits;
use crate::api::limits::DAY_MS;
use crate::api::{LimitKind, Millis, Owner, OwnerKey, Usage, View};

#[derive(Default)]
pub struct Spend {
    /// Days since the epoch, in UTC.
    day: u64,
    by_owner: BTreeMap<Option<OwnerKey>, Usage>,
}

impl Spend {
    pub fn add(&mut self, owner: &Owner, usage: Usage, at: Millis) {
        if at / DAY_MS != self.day {
            *self = Self { day: at / DAY_MS, ..Self::default() };
        }
        *self.by_owner.entry(owner.key().cloned()).or_default() += usage;
    }

    /// Each daily limit that applies to `owner`, or with `None` to anyone, and how much of it is used: 1 is all.
    pub fn shares(&self, limits: &Limits, owner: Option<&Owner>, now: Millis) -> Vec<(LimitKind, f64)> {
        let today = self.by_owner.iter().filter(|_| now / DAY_MS == self.day);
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
