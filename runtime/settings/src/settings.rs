//! The settings as values, and how assignments become them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lemon_omp_actors::Config;
use lemon_omp_protocol::api::{Result, failure};

use crate::assignment::{Assignment, Variables};
use crate::table::SESSION_DIR;
use crate::value::{self, SettingText};

pub struct DaemonSettings {
    pub config: Config,
    /// How long a daemon that was started on demand stays with no worker and no client.
    pub daemon_idle_timeout: Option<Duration>,
    /// Values that were passed over, and why.
    pub warnings: Vec<String>,
    pub network: NetworkSettings,
    pub fleet: FleetSettings,
    pub group_socket: Option<PathBuf>,
    pub has_delegated_cgroup: bool,
    pub logs_debug: bool,
    /// Kept apart from the timeout, so that the two may come in any order.
    pub(crate) asks_for_approval: bool,
}

#[derive(Default)]
pub struct NetworkSettings {
    pub listen: Option<SocketAddr>,
    pub metrics_listen: Option<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub behind_tls_proxy: bool,
    pub web_url: Option<http::Uri>,
}

#[derive(Default)]
pub struct FleetSettings {
    /// Read only as it is used, because a refusal here would quote a password.
    pub servers: Option<String>,
    pub credentials: Option<PathBuf>,
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub beat: Duration,
    pub give_up: Duration,
}

impl DaemonSettings {
    /// Every value is checked, also one that another overrides.
    pub(crate) fn new<'a>(
        state_dir: &Path,
        environment: Variables,
        assignments: impl Iterator<Item = &'a Assignment>,
    ) -> Result<Self> {
        let mut settings = Self::defaults(state_dir);
        settings.config.environment = environment;
        for assignment in assignments {
            settings.assign(assignment)?;
        }
        if !settings.asks_for_approval {
            settings.config.approval_timeout = None;
        }
        settings.warn_of_missing_paths();
        settings.config.group_may_enter = settings.group_socket.is_some();
        Ok(settings)
    }

    fn warn_of_missing_paths(&mut self) {
        let sandbox = &self.config.sandbox;
        for (key, paths) in [("sandbox_read", &sandbox.read), ("sandbox_write", &sandbox.write)] {
            for path in paths.iter().filter(|path| !path.exists()) {
                self.warnings.push(format!("{key} names {}, which does not exist; it is passed over", path.display()));
            }
        }
    }

    fn defaults(state_dir: &Path) -> Self {
        Self {
            config: Config::new(state_dir),
            daemon_idle_timeout: Some(Duration::from_secs(600)),
            warnings: Vec::new(),
            logs_debug: false,
            network: NetworkSettings::default(),
            fleet: FleetSettings {
                beat: Duration::from_secs(2),
                give_up: Duration::from_secs(300),
                ..FleetSettings::default()
            },
            group_socket: None,
            has_delegated_cgroup: false,
            asks_for_approval: true,
        }
    }

    fn assign(&mut self, assignment: &Assignment) -> Result<()> {
        if assignment.setting.variable != SESSION_DIR {
            return self.apply(assignment).map_err(failure);
        }
        // A mistake in the text is refused. A folder that happens to be unusable is only passed over.
        if let Ok(text) = &assignment.text {
            value::check_expanded(text.as_ref(), &assignment.base).map_err(|rule| failure(assignment.breaks(&rule)))?;
        }
        if let Err(problem) = self.apply(assignment) {
            self.warnings.push(problem + "; it is passed over");
        }
        Ok(())
    }

    fn apply(&mut self, assignment: &Assignment) -> Result<(), String> {
        let text = assignment.text.as_ref().map_err(|rule| assignment.breaks(rule))?;
        let value = SettingText { text, base: &assignment.base };
        (assignment.setting.apply)(self, &value).map_err(|rule| assignment.breaks(&rule))
    }
}
