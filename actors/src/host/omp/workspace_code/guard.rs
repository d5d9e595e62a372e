//! How an omp that must ask for approvals is started without the code that nobody has trusted.
//!
//! The files are not hidden from it: that takes mounts, and git would then see them as changed.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::content::read_small;
use super::places::{Code, Route};
use crate::api::{self, ApprovalMode, Data, Result};
use crate::host::keeper::Program;
use crate::host::{Config, places};

#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub trusted: Vec<Code>,
    pub untrusted: Vec<Code>,
}

/// `Orders` in `bridge/workspace.ts`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Orders<'a> {
    trusted: Vec<&'a PathBuf>,
    left_out: Vec<Route>,
}

impl Guard {
    fn leaves_out(&self, route: Route) -> bool {
        self.untrusted.iter().any(|code| code.route == route)
    }

    fn leaves_out_extensions(&self) -> bool {
        self.leaves_out(Route::Extension) || self.leaves_out(Route::Settings)
    }

    /// What to tell the user, or else why omp cannot be started. `checkout` is where trust is given.
    pub fn notice(&self, checkout: &str) -> Result<Option<String>> {
        if self.untrusted.is_empty() {
            return Ok(None);
        }
        let cure = format!("read and trust it with `lemon-omp trust` in {checkout}");
        if let Some(plugins) = self.untrusted.iter().find(|code| code.route == Route::Plugin) {
            let message = format!("{} is not trusted, and omp would run it with no approval", plugins.path.display());
            return Err(api::Code::SettingsRefused.error(message).hint(format!("{cure}, or move it away")));
        }
        let names: Vec<_> = self.untrusted.iter().map(|code| &*code.name).collect();
        let also = if self.leaves_out_extensions() { " Your own omp extensions are off with it." } else { "" };
        Ok(Some(format!(
            "Left out, as it could run with no approval: the code in {}. To use it, {cure}.{also}",
            names.join(", ")
        )))
    }

    /// Where omp's process starts. Its flag `--cwd` takes it to the workspace after bun's files have been looked for.
    fn start_folder<'a>(&self, cwd: &'a Path) -> &'a Path {
        let has_trusted_files = self.trusted.iter().any(|code| code.route == Route::Startup);
        if has_trusted_files && !self.leaves_out(Route::Startup) { cwd } else { Path::new("/") }
    }

    pub fn program(&self, config: &Config, omp: &Path, cwd: &Path) -> Program {
        let program = Program::new(config, omp, self.start_folder(cwd));
        let trusted = self.trusted.iter().map(|code| &code.path).collect();
        let left_out = self.untrusted.iter().map(|code| code.route).collect();
        let orders = Data::of(&Orders { trusted, left_out });
        let program = program.variable("LEMON_OMP_BRIDGE_GUARD", orders.json().get());
        program.arguments(self.leaves_out_extensions().then_some("--no-extensions"))
    }
}

/// Whether the user's own omp settings ask for approvals. omp itself says so only after it has run a workspace's code.
pub fn asks_by_own_settings(config: &Config) -> bool {
    let file = places::agent_dir(config).map(|folder| places::settings_file(&folder));
    let text = file.and_then(|file| read_small(&file)).unwrap_or_default();
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let mut values = lines.filter_map(|line| line.split_once("approvalMode")).map(|(_, rest)| rest);
    values.any(|value| !value.contains(ApprovalMode::Yolo.as_str()))
}
