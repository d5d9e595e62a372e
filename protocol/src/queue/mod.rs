//! The order of a queue: the oldest task of whoever has the fewest slots, and then of whoever was served longest ago.
//!
//! A host's own queue and a fleet's both go by it. `holds` says which tasks may not run at all.

mod fault;
mod holds;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};

pub use fault::{Fault, provider_of};
pub use holds::{Consequence, Holds, Runner};

use crate::api::{Owner, ParkCause, Snapshot};

/// The lowest is served first, and fair shares count only among equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// It gave up its slot only for a restart, and a person may be waiting for it.
    Restarted,
    Begun,
    New,
}

impl Precedence {
    pub fn of(session: &Snapshot) -> Self {
        match &session.parked {
            Some(park) if park.cause == ParkCause::Restart => Self::Restarted,
            _ if session.has_begun() => Self::Begun,
            _ => Self::New,
        }
    }
}

/// Remembers whose turn it has been.
#[derive(Clone, Default)]
pub struct FairShare {
    /// When each owner and each namespace last had a slot from the queue, as a count of such grants.
    last_served: HashMap<String, u64>,
    grants: u64,
}

/// Of a namespace, or of an owner within it. The lowest is served first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    slots: usize,
    last_served: Option<u64>,
}

/// Namespaces take turns, and so do the owners within each.
fn groups(owner: &Owner) -> [&str; 2] {
    [owner.namespace(), owner.key().map_or("", |key| key)]
}

impl FairShare {
    /// `holders` has an owner for each slot that is taken.
    pub fn rank(&self, owner: &Owner, holders: &[Owner]) -> [Rank; 2] {
        std::array::from_fn(|level| {
            let group = groups(owner)[level];
            let slots = holders.iter().filter(|holder| groups(holder)[level] == group).count();
            Rank { slots, last_served: self.last_served.get(group).copied() }
        })
    }

    /// Notes that this owner has been given a slot.
    pub fn serve(&mut self, owner: &Owner) {
        self.grants += 1;
        for group in groups(owner) {
            self.last_served.insert(group.to_owned(), self.grants);
        }
    }

    /// The places in `waiting`, as they will be served if slots are freed in the order that they were taken. Both
    /// lists have the oldest first.
    pub fn forecast(mut self, waiting: &[&Owner], mut holders: Vec<Owner>, slots: usize) -> Vec<usize> {
        let mut lines = BTreeMap::<_, VecDeque<usize>>::new();
        for (place, owner) in waiting.iter().enumerate() {
            lines.entry(owner.key()).or_default().push_back(place);
        }
        let mut served = Vec::new();
        loop {
            let freed = (holders.len() + 1).saturating_sub(slots.max(1));
            holders.drain(..freed);
            let heads = lines.values().filter_map(|line| line.front().copied());
            let Some(next) = heads.min_by_key(|place| (self.rank(waiting[*place], &holders), *place)) else {
                return served;
            };
            let owner = waiting[next];
            lines.entry(owner.key()).or_default().pop_front();
            self.serve(owner);
            holders.push(owner.clone());
            served.push(next);
        }
    }
}
