//! Why queued tasks do not run.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Millis, Park, ParkCause, Slug, View};
use crate::text::Untrusted;

/// Something that keeps queued tasks from running, and is not their fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    pub cause: HoldCause,
    /// Null where it holds the tasks of every provider.
    pub provider: Option<Untrusted>,
    /// The owner or the namespace whose tasks it holds, which is empty for the operator. Null where it holds everyone's.
    pub owner: Option<String>,
    /// What the provider or omp said.
    pub error: Option<Untrusted>,
    pub since: Millis,
    /// When one task tries again. Null for a pause, and while that task is trying.
    pub until: Option<Millis>,
    /// Null where the daemon has no name.
    pub host: Option<Slug>,
}

words! {
    /// `limit` is a usage limit or an empty balance, `key` a refused key, and `omp` an omp that cannot be run.
    HoldCause {
        Limit = "limit",
        Key = "key",
        Outage = "outage",
        Omp = "omp",
        Pause = "pause",
    }
}

impl Hold {
    /// Whether it may hold a task that this view sees.
    pub fn concerns(&self, view: &View) -> bool {
        let Some(namespace) = &self.owner else { return true };
        match view {
            View::Everything => true,
            View::Namespace(key) if namespace.strip_suffix('/') == Some(key) => true,
            View::Namespace(_) | View::Only(_) => view.owner().namespace() == namespace,
        }
    }

    /// For a task of this namespace. One whose provider is not known might use any.
    pub fn may_stop(&self, namespace: &str, provider: Option<&str>) -> bool {
        let is_for_owner = self.owner.as_deref().is_none_or(|held| held == namespace);
        let is_for_provider = self.provider.as_deref().zip(provider).is_none_or(|(held, used)| held == used);
        is_for_owner && is_for_provider
    }

    /// What the sessions that it stops are parked with.
    pub fn park(&self) -> Park {
        self.cause.park(self.provider.as_deref(), self.error.as_ref(), self.until)
    }
}

impl HoldCause {
    pub fn park(self, provider: Option<&str>, error: Option<&Untrusted>, until: Option<Millis>) -> Park {
        let headline = self.headline(provider);
        let reason = match error {
            Some(error) => format!("{headline}: {error}"),
            None => headline,
        };
        let cause = if self == Self::Pause { ParkCause::Pause } else { ParkCause::Provider };
        Park { cause, reason: reason.into(), until }
    }

    fn headline(self, provider: Option<&str>) -> String {
        let name = provider.unwrap_or("the provider");
        match self {
            Self::Limit => format!("a limit is reached at {name}"),
            Self::Key => format!("{name} refuses the key"),
            Self::Outage => format!("{name} is failing"),
            Self::Omp => "omp cannot be run".to_owned(),
            Self::Pause if provider.is_some() => format!("the queue is paused for {name}"),
            Self::Pause => "the queue is paused".to_owned(),
        }
    }
}

/// One line, with what a provider has said last, since that may be long.
impl fmt::Display for Hold {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.cause.headline(self.provider.as_deref()))?;
        match self.until.and_then(|until| UNIX_EPOCH.checked_add(Duration::from_millis(until))) {
            Some(until) => write!(formatter, "; the next try is at {}", humantime::format_rfc3339_seconds(until))?,
            None if self.cause == HoldCause::Pause => {}
            None => write!(formatter, "; one task is trying again")?,
        }
        match &self.error {
            Some(error) => write!(formatter, " ({error})"),
            None => Ok(()),
        }
    }
}
