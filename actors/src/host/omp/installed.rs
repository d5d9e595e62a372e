//! The omp that a configuration names, and what it says of itself.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lemon_omp_protocol::omp::catalog::Catalog;
use lemon_omp_protocol::omp::install_command;

use crate::api::{Code, Error, Result, limits};
use crate::host::keeper::Program;
use crate::host::programs::SearchPath;
use crate::host::{Config, blocking, folders};
use crate::text::Untrusted;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// Two that are equal are the same build.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Installed {
    pub path: PathBuf,
    modified: Option<SystemTime>,
}

impl Installed {
    /// Looks each time, so omp may be installed or replaced while the supervisor runs.
    pub async fn find(config: &Arc<Config>) -> Result<Self> {
        let config = config.clone();
        blocking(move || Self::find_blocking(&config)).await
    }

    pub fn find_blocking(config: &Config) -> Result<Self> {
        let path = SearchPath::of(config).find(&config.omp).ok_or_else(|| not_installed(config))?.executable;
        let modified = path.metadata().and_then(|file| file.modified()).ok();
        Ok(Self { path, modified })
    }

    pub async fn version(&self, config: &Config) -> Result<Untrusted> {
        let output = self.run(config, &["--version"]).await?;
        let text = String::from_utf8_lossy(&output);
        Ok(Untrusted::new(text.trim().trim_start_matches("omp/")).line(limits::NAME))
    }

    pub async fn models(&self, config: &Config) -> Result<Catalog> {
        let output = self.run(config, &["models", "--json"]).await?;
        Catalog::parse(&output).ok_or_else(|| {
            Code::CatalogFailed
                .error("`omp models --json` printed no list of models")
                .hint("run it yourself to see what it says")
        })
    }

    pub(super) async fn outside_any_workspace(&self, config: &Config) -> Program {
        let search_path = SearchPath::of(config);
        let search_path = blocking(move || search_path.with_projects_last()).await;
        Program::new(config, &self.path, &folders::run_dir(&config.state_dir)).variable("PATH", search_path)
    }

    async fn run(&self, config: &Config, arguments: &[&str]) -> Result<Vec<u8>> {
        let failed = |cause: String| {
            Code::CatalogFailed
                .error(format!("`omp {}` failed: {cause}", arguments.join(" ")))
                .hint("run it yourself to see why")
        };
        let program = self.outside_any_workspace(config).await.arguments(arguments);
        let output = program.run(&[], ANSWER_TIMEOUT).await.map_err(|error| failed(error.to_string()))?;
        output.success().map_err(failed)
    }
}

fn not_installed(config: &Config) -> Error {
    let place = if config.omp.is_absolute() { "is no executable file" } else { "is not on the PATH" };
    Code::NotInstalled
        .error(format!("omp is not installed: {} {place}", config.omp.display()))
        .hint(format!("install it ({}), or set LEMON_OMP_BIN", install_command()))
}
