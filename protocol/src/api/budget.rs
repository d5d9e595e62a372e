//! What a session may use.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::words::words;
use super::{Code, Dollars, Error, Usage};

/// The limits of one session. One that is null does not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Budget {
    /// In US dollars.
    #[serde(deserialize_with = "above_zero")]
    #[schemars(with = "Option<f64>")]
    pub max_cost: Option<Dollars>,
    pub max_tokens: Option<NonZeroU64>,
    /// Model calls for each prompt, those of subagents included.
    pub max_turns: Option<NonZeroU64>,
    /// The time that omp runs; time in the queue does not count.
    pub max_time_ms: Option<NonZeroU64>,
    /// For omp and all its processes together.
    pub max_memory_bytes: Option<NonZeroU64>,
}

fn above_zero<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Dollars>, D::Error> {
    match Option::<Dollars>::deserialize(field)? {
        Some(amount) if amount == Dollars::default() => Err(serde::de::Error::custom("must be more than zero")),
        amount => Ok(amount),
    }
}

impl Budget {
    /// Each limit that is not set here comes from `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            max_cost: self.max_cost.or(defaults.max_cost),
            max_tokens: self.max_tokens.or(defaults.max_tokens),
            max_turns: self.max_turns.or(defaults.max_turns),
            max_time_ms: self.max_time_ms.or(defaults.max_time_ms),
            max_memory_bytes: self.max_memory_bytes.or(defaults.max_memory_bytes),
        }
    }

    pub fn is_spent_by(&self, usage: Usage) -> Option<LimitKind> {
        if self.max_cost.is_some_and(|most| usage.cost >= most) {
            return Some(LimitKind::Cost);
        }
        self.max_tokens.is_some_and(|most| usage.total_tokens >= most.get()).then_some(LimitKind::Tokens)
    }

    /// The limits that allow this much again, after what has been spent.
    pub fn beyond(self, spent: Usage) -> Self {
        Self {
            max_cost: self.max_cost.map(|most| Dollars::from_nanos(most.nanos().saturating_add(spent.cost.nanos()))),
            max_tokens: self.max_tokens.map(|most| most.saturating_add(spent.total_tokens)),
            ..self
        }
    }
}

words! {
    /// A limit that stopped a session.
    LimitKind {
        Cost = "cost",
        Tokens = "tokens",
        Turns = "turns",
        Time = "time",
        Memory = "memory",
        OwnerDailyCost = "owner_daily_cost",
        HostDailyCost = "host_daily_cost",
        FleetDailyCost = "fleet_daily_cost",
    }
}

impl LimitKind {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Cost => "the session's cost limit",
            Self::Tokens => "the session's token limit",
            Self::Turns => "the limit on model calls for one prompt",
            Self::Time => "the session's time limit",
            Self::Memory => "the session's memory limit",
            Self::OwnerDailyCost => "the owner's daily cost limit",
            Self::HostDailyCost => "the host's daily cost limit",
            Self::FleetDailyCost => "the fleet's daily cost limit",
        }
    }

    pub fn refusal(self) -> Error {
        let cure = match self {
            Self::OwnerDailyCost | Self::HostDailyCost | Self::FleetDailyCost => {
                "wait until midnight UTC, or raise the limit and send the daemon SIGHUP"
            }
            _ => "close the session and resume it, which gives it a new budget",
        };
        Code::BudgetExceeded.error(format!("{} is reached", self.in_words())).hint(cure)
    }
}

#[cfg(test)]
mod tests;
