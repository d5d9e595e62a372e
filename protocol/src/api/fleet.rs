//! The hosts of a fleet, and what a task needs of one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Code, Error, Remedy, Slug};

pub type Labels = BTreeMap<Slug, Slug>;

/// One daemon, as it last announced itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    /// Null for a daemon that has been given none.
    pub name: Option<Slug>,
    pub state: HostState,
    pub slots: usize,
    /// Sessions that hold a slot.
    pub open: usize,
    /// Tasks in its own queue.
    pub queued: usize,
    pub labels: Labels,
    pub workspaces: BTreeSet<Slug>,
}

words! {
    /// `unreachable`: it has gone silent, or the host that answers is cut off. `left`: it was stopped.
    HostState {
        Up = "up",
        Draining = "draining",
        Unreachable = "unreachable",
        Left = "left",
    }
}

impl Host {
    pub fn free_slots(&self) -> usize {
        if self.state == HostState::Up { self.slots.saturating_sub(self.open + self.queued) } else { 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Requirements {
    pub workspace: Slug,
    pub on: Option<Slug>,
    pub labels: Labels,
}

impl Requirements {
    pub fn are_met_by(&self, host: &Host) -> bool {
        host.workspaces.contains(&self.workspace)
            && (self.on.is_none() || self.on == host.name)
            && self.labels.iter().all(|(key, value)| host.labels.get(key) == Some(value))
    }

    pub fn unmet(&self) -> Error {
        let name = self.on.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
        let labels: String = self.labels.iter().map(|(key, value)| format!(" and the label {key}={value}")).collect();
        Code::NoHost
            .error(format!("no host{name} has the workspace {}{labels}", self.workspace))
            .remedy(Remedy::NameOfferedWorkspace)
    }
}

#[cfg(test)]
mod tests;
