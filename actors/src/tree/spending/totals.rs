//! The sums of each day and each owner, and how they stand against the daily limits.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::api::limits::DAY_MS;
use crate::api::{Dollars, LimitKind, Millis, Owner, OwnerKey, Usage, View};
use crate::host::Limits;

/// A clock that is wrong for a moment must not make the day forget.
const KEPT_DAYS: usize = 8;

#[derive(Default)]
pub struct Totals {
    /// By days since the epoch in UTC, and then by owner. The day that was added last comes first.
    days: VecDeque<(u64, BTreeMap<Option<OwnerKey>, Usage>)>,
    /// The owners of this host's tokens. A token can name any number of owners below its own, so those share its limit.
    namespaces: BTreeSet<OwnerKey>,
    /// The other hosts of a fleet.
    pub elsewhere: Vec<Spent>,
}

/// What one host has spent on one day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    day: u64,
    by_owner: Vec<(Option<OwnerKey>, Dollars)>,
    fleet_limit: Option<Dollars>,
    /// Those of its own tokens, and those of other hosts' tokens that have spent here.
    #[serde(default)]
    namespaces: BTreeSet<OwnerKey>,
}

impl Spent {
    /// For a host that has left, whose limit for the fleet no longer binds the others.
    pub fn without_limit(&self) -> Self {
        Self { fleet_limit: None, ..self.clone() }
    }

    /// The same totals for the host and for each token's namespace, in few bytes.
    pub fn without_owners(&self) -> Self {
        let mut sums = BTreeMap::<_, u64>::new();
        for (key, cost) in &self.by_owner {
            // Of nested namespaces, the innermost sorts last.
            let namespace = self.namespaces.iter().rfind(|namespace| is_within(key.as_ref(), namespace));
            let sum = sums.entry(namespace.cloned()).or_default();
            *sum = sum.saturating_add(cost.nanos());
        }
        let by_owner = sums.into_iter().map(|(key, nanos)| (key, Dollars::from_nanos(nanos))).collect();
        Self { by_owner, namespaces: self.namespaces.clone(), ..*self }
    }
}

impl Totals {
    pub fn add(&mut self, owner: &Owner, usage: Usage, at: Millis) {
        let day = at / DAY_MS;
        let mut by_owner = self.take_day(day).unwrap_or_default();
        *by_owner.entry(owner.key().cloned()).or_default() += usage;
        self.days.push_front((day, by_owner));
        self.days.truncate(KEPT_DAYS);
    }

    fn take_day(&mut self, wanted: u64) -> Option<BTreeMap<Option<OwnerKey>, Usage>> {
        let place = self.days.iter().position(|(day, _)| *day == wanted)?;
        let (_, by_owner) = self.days.remove(place)?;
        Some(by_owner)
    }

    pub fn add_namespace(&mut self, owner: Option<OwnerKey>) {
        self.namespaces.extend(owner);
    }

    /// Of the tokens of every host.
    fn all_namespaces(&self) -> BTreeSet<&OwnerKey> {
        self.elsewhere.iter().flat_map(|host| &host.namespaces).chain(&self.namespaces).collect()
    }

    pub fn today(&self, limits: &Limits, now: Millis) -> Spent {
        let today = self.days.iter().filter(|(day, _)| *day == now / DAY_MS).flat_map(|(_, by_owner)| by_owner);
        let by_owner: Vec<_> = today.map(|(key, usage)| (key.clone(), usage.cost)).collect();
        let has_spent = |namespace: &OwnerKey| by_owner.iter().any(|(key, _)| is_within(key.as_ref(), namespace));
        let mut namespaces = self.all_namespaces();
        namespaces.retain(|namespace| self.namespaces.contains(*namespace) || has_spent(namespace));
        let namespaces = namespaces.into_iter().cloned().collect();
        Spent { day: now / DAY_MS, by_owner, fleet_limit: limits.fleet_daily_cost, namespaces }
    }

    pub fn fleet_limit(&self, limits: &Limits) -> Option<Dollars> {
        self.elsewhere.iter().filter_map(|host| host.fleet_limit).chain(limits.fleet_daily_cost).min()
    }

    /// Each daily limit that applies to `owner`, or with `None` to anyone, and how much of it is used: 1 is all.
    pub fn shares(&self, limits: &Limits, owner: Option<&Owner>, now: Millis) -> Vec<(LimitKind, f64)> {
        let here = self.today(limits, now);
        let hosts = self.elsewhere.iter().filter(|host| host.day == here.day).chain([&here]);
        let everywhere = hosts.flat_map(|host| &host.by_owner);
        let mut shares = Vec::new();
        let mut add = |limit, most: Dollars, spent: u64| shares.push((limit, spent as f64 / most.nanos() as f64));
        if let Some(most) = limits.daily_cost {
            add(LimitKind::HostDailyCost, most, total(here.by_owner.iter()));
        }
        if let Some(most) = self.fleet_limit(limits) {
            add(LimitKind::FleetDailyCost, most, total(everywhere.clone()));
        }
        if let Some(most) = limits.owner_daily_cost {
            let mut each = BTreeMap::<_, u64>::new();
            let applies = |key: &Option<_>| key.is_some() && owner.is_none_or(|owner| owner.key() == key.as_ref());
            for (key, cost) in everywhere.clone().filter(|(key, _)| applies(key)) {
                *each.entry(key).or_default() += cost.nanos();
            }
            for spent in each.into_values() {
                add(LimitKind::OwnerDailyCost, most, spent);
            }
        }
        for (namespace, most) in self.namespace_limits(limits) {
            if owner.is_none_or(|owner| is_within(owner.key(), namespace)) {
                let within = everywhere.clone().filter(|(key, _)| is_within(key.as_ref(), namespace));
                add(LimitKind::OwnerDailyCost, most, total(within));
            }
        }
        shares
    }

    /// A token's namespace has the limit of one owner, unless it is given its own.
    fn namespace_limits<'a>(&'a self, limits: &'a Limits) -> BTreeMap<&'a OwnerKey, Dollars> {
        let mut by_namespace = BTreeMap::new();
        if let Some(most) = limits.owner_daily_cost {
            by_namespace.extend(self.all_namespaces().into_iter().map(|namespace| (namespace, most)));
        }
        by_namespace.extend(limits.owner_daily_costs.iter().map(|(namespace, most)| (namespace, *most)));
        by_namespace
    }
}

fn is_within(key: Option<&OwnerKey>, namespace: &OwnerKey) -> bool {
    View::Namespace(namespace.clone()).sees(&key.cloned().into())
}

fn total<'a>(costs: impl Iterator<Item = &'a (Option<OwnerKey>, Dollars)>) -> u64 {
    costs.map(|(_, cost)| cost.nanos()).fold(0, u64::saturating_add)
}
