//! Which gateway a worker needs, and how that one is started.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::omp::gateway::GatewaySetup;

use crate::api::Result;
use crate::api::script::Options;
use crate::host::keeper::Program;
use crate::host::omp::{Recipe, bridge, stamp};
use crate::host::programs::SearchPath;
use crate::host::{Config, folders, ids, places};

/// What the gateway reads from omp's folder only as it starts, besides the settings. Log-ins are read again.
const READ_ONCE: [&str; 5] = ["models.yml", "models.yaml", "models.json", ".env", "extensions"];
/// How the names of variables begin that differ between one user's terminals, and hold no key.
const OF_A_TERMINAL: [&str; 16] = [
    "ALACRITTY_",
    "COLORTERM",
    "COLUMNS",
    "GNOME_TERMINAL_",
    "GPG_TTY",
    "KITTY_",
    "KONSOLE_",
    "LINES",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "TERM",
    "TMUX",
    "WEZTERM_",
    "WINDOWID",
    "XDG_SESSION_",
];
/// omp takes stdin for itself, and any extension may print. So our pipes become the descriptors 3 and 4.
const MOVE_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#;

pub struct Order {
    config: Arc<Config>,
    omp: PathBuf,
    pub(super) setup: GatewaySetup,
}

/// Equal for the orders that one gateway can serve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind(String);

impl Order {
    pub(super) fn new(config: Arc<Config>, recipe: &Recipe) -> Self {
        let Options { model, base_url, api_key, .. } = recipe.manifest.options.clone();
        let model = model.filter(|_| base_url.is_some() || api_key.is_some());
        let provider = Options { model, base_url, api_key, ..Options::default() };
        Self { omp: recipe.omp.clone(), setup: GatewaySetup { extensions: config.extensions, provider }, config }
    }

    /// As of now. It blocks.
    pub(super) fn kind(&self) -> Kind {
        let mut files = vec![self.omp.clone()];
        files.extend(self.config.variable("HOME").map(|home| Path::new(home).join(".env")));
        if let Some(folder) = places::agent_dir(&self.config) {
            files.extend(READ_ONCE.map(|name| folder.join(name)));
            files.push(places::settings_file(&folder));
        }
        let is_of_terminal = |name: &str| OF_A_TERMINAL.iter().any(|start| name.starts_with(start));
        let variables: Vec<_> =
            self.config.worker_environment().filter(|(name, _)| !is_of_terminal(&name.to_string_lossy())).collect();
        Kind(ids::digest(&format!("{:?} {variables:?} {}", self.setup, stamp::list(&files))))
    }

    /// It has no workspace, so no workspace's code or settings reach the keys. It blocks.
    pub(super) fn program(&self) -> Result<Program> {
        let state_dir = &self.config.state_dir;
        bridge::install(state_dir)?;
        let program = Program::new(&self.config, "/bin/sh", &folders::run_dir(state_dir))
            .variable("PATH", SearchPath::of(&self.config).with_projects_last())
            .arguments(["-c", MOVE_PIPES])
            .arguments([&self.omp])
            .arguments(["--mode", "rpc", "--no-session", "--no-extensions", "--extension"])
            .arguments([bridge::folder(state_dir).join("gateway/main.ts")]);
        Ok(program.with_grace(Duration::ZERO))
    }
}
