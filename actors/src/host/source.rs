//! Settings that change while a supervisor runs, and that differ from caller to caller.
//!
//! The supervisor reads no settings itself. It asks its host's [`Source`], and the answer holds for that caller alone.

use std::sync::Arc;

use crate::Config;
use crate::api::wire::CallerEnvironment;
use crate::api::{Budget, Error};
use crate::tasks::blocking;
use crate::tree::Tree;

pub trait Source: std::fmt::Debug + Send + Sync {
    /// It may block.
    fn read(&self, caller: Option<&CallerEnvironment>) -> Reading;
}

/// Where a setting cannot be used, this holds the last that could, and the refusal.
pub struct Reading {
    pub host: Config,
    pub caller: Config,
    /// The limits that the caller's own variables set.
    pub budget: Budget,
    /// Why this caller may start no work.
    pub refusal: Option<Error>,
}

pub struct Refreshed {
    pub tree: Arc<Tree>,
    pub budget: Budget,
    pub refusal: Option<Error>,
}

/// Puts the host's settings in force, and gives the tree as this caller sees it.
pub async fn read(tree: &Arc<Tree>, caller: Option<Arc<CallerEnvironment>>) -> Refreshed {
    let Some(source) = tree.config.source.clone() else {
        return Refreshed { tree: tree.clone(), budget: Budget::default(), refusal: None };
    };
    let (asked, about) = (source.clone(), caller.clone());
    let reading = blocking(move || asked.read(about.as_deref())).await;
    if *tree.limits() != reading.host.limits {
        tree.set_limits(reading.host.limits.clone());
    }
    tree.host_config.send_replace(Arc::new(reading.host));
    let config = Config { source: Some(source), caller, ..reading.caller };
    Refreshed { tree: tree.with_config(Arc::new(config)), budget: reading.budget, refusal: reading.refusal }
}
