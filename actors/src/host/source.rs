//! Settings that change while a supervisor runs, and that differ from caller to caller.
//!
//! The supervisor reads no settings itself. It asks its host's [`Source`], and the answer holds for that caller alone.

use crate::api::wire::CallerEnvironment;
use crate::api::{Budget, Error};
use crate::host::Config;

/// Where a supervisor gets fresh settings before a start, for the host and for one caller.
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
