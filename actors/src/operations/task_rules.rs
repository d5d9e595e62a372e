//! What a project's settings mean for its tasks.

use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

use lemon_omp_protocol::project::ProjectSettings;

use super::Caller;
use super::project::settings_of;
use crate::api::Result;
use crate::host::check_command::CheckCommand;
use crate::tree::tasks::ProjectRules;

pub const DEFAULT_REPAIRS: u32 = 2;
const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// It spares a request for many tasks from reading the same settings for each.
#[derive(Default)]
pub struct Projects(HashMap<String, ProjectSettings>);

impl Projects {
    pub async fn settings(&mut self, caller: &Caller, folder: &str) -> Result<&ProjectSettings> {
        match self.0.entry(folder.to_owned()) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(place) => Ok(place.insert(settings_of(caller, folder).await?)),
        }
    }
}

pub fn rules_of(settings: &ProjectSettings) -> ProjectRules {
    let check = settings.check.as_deref().map(|command| check_of(settings, command, ""));
    ProjectRules { setup: settings.setup.clone(), check, merge: settings.merge }
}

pub fn check_of(settings: &ProjectSettings, command: &str, folder: &str) -> CheckCommand {
    let timeout = settings.check_timeout.unwrap_or(DEFAULT_CHECK_TIMEOUT);
    CheckCommand { command: command.to_owned(), folder: folder.to_owned(), timeout }
}
