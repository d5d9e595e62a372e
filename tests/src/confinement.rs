//! What a world's workers may touch, beyond what the product gives them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::SandboxLevel;
use lemon_omp_protocol::sandbox::SandboxSettings;

use crate::World;

const LEVEL: &str = "LEMON_OMP_SANDBOX";
const LEVEL_FOR_OWNERS: &str = "LEMON_OMP_SANDBOX_FOR_OWNERS";
const READ: &str = "LEMON_OMP_SANDBOX_READ";
const WRITE: &str = "LEMON_OMP_SANDBOX_WRITE";
const VARIABLES: &str = "LEMON_OMP_SANDBOX_ENV";

impl World {
    /// For the sessions of every owner.
    pub fn with_sandbox(self, level: SandboxLevel) -> Self {
        self.with(LEVEL, level.as_str()).with(LEVEL_FOR_OWNERS, level.as_str())
    }

    /// The level that `LEMON_OMP_SANDBOX` names where the tests are run, if it is set.
    pub(crate) fn with_runners_sandbox(self) -> Self {
        match std::env::var(LEVEL).as_deref() {
            Err(_) | Ok("" | "auto") => self,
            Ok(level) => self.with_sandbox(level.parse().unwrap()),
        }
    }

    /// The path must exist by the time that a worker starts.
    pub fn with_readable(self, path: impl AsRef<Path>) -> Self {
        self.with_item(READ, path.as_ref().to_str().unwrap())
    }

    /// Most tests need only [`World::shared`].
    pub fn with_writable(self, path: impl AsRef<Path>) -> Self {
        self.with_item(WRITE, path.as_ref().to_str().unwrap())
    }

    /// As [`World::with`], and workers and checks get the variable too.
    pub fn with_for_workers(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.with(name, value).with_item(VARIABLES, name)
    }

    /// For a client of another world's daemon, which would refuse this world's settings.
    pub fn without_sandbox_settings(mut self) -> Self {
        self.environment.retain(|name, _| !name.starts_with(LEVEL));
        self
    }

    fn with_item(self, list: &str, item: &str) -> Self {
        let items: Vec<_> = self.items(list).chain([item]).collect();
        let joined = items.join(",");
        self.with(list, joined)
    }

    fn items(&self, list: &str) -> impl Iterator<Item = &str> {
        self.environment.get(list).into_iter().flat_map(|items| items.split(','))
    }

    /// What a daemon would read from this world's variables.
    pub(crate) fn sandbox_settings(&self) -> SandboxSettings {
        let level = |name| self.environment.get(name).and_then(|level| level.parse().ok());
        let mut settings = SandboxSettings::default();
        settings.level = level(LEVEL).or(settings.level);
        settings.others_level = level(LEVEL_FOR_OWNERS).unwrap_or(settings.others_level);
        settings.read = self.items(READ).map(PathBuf::from).collect();
        settings.write = self.items(WRITE).map(PathBuf::from).collect();
        settings.variables = self.items(VARIABLES).map(|name| name.parse().unwrap()).collect();
        settings
    }
}
