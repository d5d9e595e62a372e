//! Which operations read the settings afresh, and which of them a setting that cannot take effect stops.

use std::sync::Arc;

use super::Handle;
use crate::api::params::{
    AddTasks, CheckBridge, CheckSandbox, GetStatus, Land, Merge, Models, Open, Resume, Retry, SendToTask, SetMode,
    Start, StartMany,
};
use crate::api::wire::CallerEnvironment;
use crate::api::{Error, Operation, Result, Scope};

/// The check of the bridge is among them, so that `doctor` fails where a start would.
const STARTING: [&str; 7] = [
    AddTasks::SPEC.method,
    Retry::SPEC.method,
    Start::SPEC.method,
    StartMany::SPEC.method,
    Resume::SPEC.method,
    Open::SPEC.method,
    CheckBridge::SPEC.method,
];
/// These go on with the last settings that could be used.
const READING: [&str; 7] = [
    CheckSandbox::SPEC.method,
    SendToTask::SPEC.method,
    Land::SPEC.method,
    GetStatus::SPEC.method,
    Models::SPEC.method,
    Merge::SPEC.method,
    SetMode::SPEC.method,
];

impl Handle {
    /// A handle whose sessions and programs get what the host's [`Source`](crate::Source) makes of these.
    #[doc(hidden)]
    pub async fn in_surroundings(&self, surroundings: CallerEnvironment) -> Self {
        self.read_settings(Some(Arc::new(surroundings))).await.0
    }

    pub(super) async fn with_settings_for(&self, method: &str) -> Result<Self> {
        let is_start = STARTING.contains(&method);
        if !is_start && !READING.contains(&method) {
            return Ok(self.clone());
        }
        match self.read_settings(self.0.config.caller.clone()).await {
            // The restart may be the very cure.
            (_, Some(_)) if is_start && self.0.services.restarts.is_under_way() => Err(Error::restarting()),
            // Without the scope, the call is refused for that.
            (_, Some(refusal)) if is_start && self.0.scopes.contains(&Scope::Write) => Err(refusal),
            (handle, _) => Ok(handle),
        }
    }

    pub(super) async fn read_settings(&self, surroundings: Option<Arc<CallerEnvironment>>) -> (Self, Option<Error>) {
        let fresh = self.0.services.settings.refresh(&self.0.config, surroundings).await;
        let handle = self.narrowed(|caller| {
            caller.config = fresh.config;
            caller.budget = fresh.budget.or(caller.budget);
        });
        (handle, fresh.refusal)
    }
}
