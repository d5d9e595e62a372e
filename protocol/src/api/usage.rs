//! Tokens and money.

use std::fmt;
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{BadValue, Millis};
use crate::text::Untrusted;

const NANOS_PER_DOLLAR: f64 = 1e9;

/// US dollars. Held as whole billionths, so that sums are exact; a negative amount reads as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "f64", into = "f64")]
#[schemars(inline)]
pub struct Dollars(u64);

impl Dollars {
    pub fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub fn nanos(self) -> u64 {
        self.0
    }

    pub fn checked_sub(self, less: Self) -> Option<Self> {
        self.0.checked_sub(less.0).map(Self)
    }
}

/// A limit, as a person writes it.
impl std::str::FromStr for Dollars {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim_start_matches('$').parse::<f64>() {
            Ok(dollars) if dollars.is_finite() && Self::from(dollars) > Self(0) => Ok(Self::from(dollars)),
            _ => Err(BadValue::new("must be dollars above zero, such as 2.50")),
        }
    }
}

impl From<f64> for Dollars {
    fn from(dollars: f64) -> Self {
        Self((dollars * NANOS_PER_DOLLAR).round() as u64)
    }
}

impl From<Dollars> for f64 {
    fn from(amount: Dollars) -> Self {
        amount.0 as f64 / NANOS_PER_DOLLAR
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match f64::from(*self) {
            0.0 => formatter.write_str("$0.00"),
            ..0.0001 => formatter.write_str("<$0.0001"),
            dollars @ ..1.0 => write!(formatter, "${dollars:.4}"),
            dollars => write!(formatter, "${dollars:.2}"),
        }
    }
}

/// The sum over every model call. It never falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub total_tokens: u64,
    /// In US dollars.
    pub cost: Dollars,
    /// The tokens of calls to models with no listed price, which `cost` leaves out. Absent if there are none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unpriced_tokens: u64,
    /// The tokens of calls that a subscription pays for, which `cost` leaves out. Absent if there are none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub subscription_tokens: u64,
    /// The tokens of calls whose usage the provider did not report, and so is our estimate. Absent if there are none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub estimated_tokens: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// The cost in words, which pass off no call as free and no estimate as exact.
    pub fn price(&self) -> String {
        let mut parts = Vec::new();
        if self.cost.0 > 0 || self.is_all_in_cost() {
            parts.push(self.cost.to_string());
        }
        if self.unpriced_tokens > 0 {
            parts.push("unpriced".to_owned());
        }
        if self.subscription_tokens > 0 {
            parts.push("subscription".to_owned());
        }
        let mark = if self.estimated_tokens > 0 { "~" } else { "" };
        format!("{mark}{}", parts.join(" + "))
    }

    /// Whether `cost` leaves out no call.
    pub fn is_all_in_cost(&self) -> bool {
        self.unpriced_tokens == 0 && self.subscription_tokens == 0
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.total_tokens = self.total_tokens.saturating_add(more.total_tokens);
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(more.unpriced_tokens);
        self.subscription_tokens = self.subscription_tokens.saturating_add(more.subscription_tokens);
        self.estimated_tokens = self.estimated_tokens.saturating_add(more.estimated_tokens);
        self.cost.0 = self.cost.0.saturating_add(more.cost.0);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += part;
        }
        total
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} tokens, {}", self.total_tokens, self.price())
    }
}

/// One model call: a row of the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelCall {
    /// Counts from 1 in each session.
    pub number: u64,
    pub at: Millis,
    /// The subagent that made it.
    pub agent: Option<Untrusted>,
    pub provider: Untrusted,
    pub model: Untrusted,
    pub usage: Usage,
}

words! {
    /// `day` is in UTC. A key of `day-model` is the day, a blank and the model.
    Grouping {
        Model = "model",
        Owner = "owner",
        Repo = "repo",
        Day = "day",
        DayAndModel = "day-model",
        Session = "session",
        Host = "host",
    }
}

#[cfg(test)]
mod tests;
