use super::totals::Totals;
use crate::api::limits::DAY_MS;
use crate::api::{Dollars, LimitKind, Millis, Owner, Usage};
use crate::host::Limits;

const NOON: Millis = 100 * DAY_MS + DAY_MS / 2;

fn dollars(whole: u64) -> Dollars {
    Dollars::from_nanos(whole * 1_000_000_000)
}

fn owner(key: &str) -> Owner {
    key.parse().ok().into()
}

fn spend(totals: &mut Totals, key: &str, whole: u64, at: Millis) {
    totals.add(&owner(key), Usage { cost: dollars(whole), ..Usage::default() }, at);
}

#[test]
fn the_hosts_limit_counts_every_owner_and_begins_again_at_midnight() {
    let limits = Limits { daily_cost: Some(dollars(4)), ..Limits::default() };
    let mut totals = Totals::default();
    spend(&mut totals, "", 1, NOON);
    spend(&mut totals, "bot", 2, NOON);
    assert_eq!(totals.shares(&limits, Some(&owner("other")), NOON), [(LimitKind::HostDailyCost, 0.75)]);
    assert_eq!(totals.shares(&limits, None, NOON + DAY_MS / 2), [(LimitKind::HostDailyCost, 0.0)]);
}

#[test]
fn a_clock_that_is_wrong_for_a_moment_does_not_make_the_day_forget() {
    let limits = Limits { daily_cost: Some(dollars(4)), ..Limits::default() };
    let mut totals = Totals::default();
    spend(&mut totals, "", 1, NOON);
    spend(&mut totals, "", 3, NOON + 30 * DAY_MS);
    spend(&mut totals, "", 1, NOON);
    assert_eq!(totals.shares(&limits, None, NOON), [(LimitKind::HostDailyCost, 0.5)]);
}

#[test]
fn the_owners_below_a_token_share_one_owners_limit_and_the_operator_has_none() {
    let limits = Limits { owner_daily_cost: Some(dollars(2)), ..Limits::default() };
    let mut totals = Totals::default();
    totals.add_namespace("bot".parse().ok());
    spend(&mut totals, "bot/a", 1, NOON);
    spend(&mut totals, "bot/b", 1, NOON);
    spend(&mut totals, "", 9, NOON);
    assert_eq!(totals.shares(&limits, Some(&owner("bot/new")), NOON), [(LimitKind::OwnerDailyCost, 1.0)]);
    assert_eq!(totals.shares(&limits, Some(&owner("bottle")), NOON), []);
    assert_eq!(totals.shares(&limits, Some(&Owner::Operator), NOON), []);
}

#[test]
fn a_fleet_has_the_lowest_limit_of_its_hosts_and_counts_only_today() {
    let strict = Limits { fleet_daily_cost: Some(dollars(4)), ..Limits::default() };
    let loose = Limits { fleet_daily_cost: Some(dollars(8)), ..Limits::default() };
    let mut other = Totals::default();
    spend(&mut other, "", 1, NOON);
    spend(&mut other, "", 7, NOON - DAY_MS);
    let mut here = Totals::default();
    spend(&mut here, "", 1, NOON);
    here.elsewhere = vec![other.today(&strict, NOON), other.today(&loose, NOON - DAY_MS)];
    assert_eq!(here.shares(&loose, None, NOON), [(LimitKind::FleetDailyCost, 0.5)]);
}
