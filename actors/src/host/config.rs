//! What a host tells its supervisor.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::sandbox::SandboxSettings;

use super::source::Source;
use crate::api::wire::CallerEnvironment;
use crate::api::{ApprovalMode, Area, Budget, Dollars, Folder, Labels, Owner, OwnerKey, Slug, View};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// One supervisor at a time may use it.
    pub state_dir: PathBuf,
    /// A path, or a name to find on the workers' `PATH`.
    pub omp: PathBuf,
    pub session_dir: SessionDir,
    /// They can be changed later, with [`Supervisor::set_limits`](crate::Supervisor::set_limits).
    pub limits: Limits,
    /// How long a model may be silent before its session says that it is stalled.
    pub stall_timeout: Option<Duration>,
    /// How long the transcripts, approvals and single calls of an ended session are kept.
    pub retention: Option<Duration>,
    /// A shell command that gets a JSON line when a turn ends, an approval waits or a limit is hit.
    pub notify: Option<String>,
    /// What that command gets beside the workers' environment.
    pub notify_variables: BTreeMap<&'static str, OsString>,
    /// Each new session shows them.
    pub notices: Vec<String>,
    /// Asked before each start, for settings that take the place of these.
    #[doc(hidden)]
    pub source: Option<Arc<dyn Source>>,
    /// Whom the source gave these settings for.
    pub(crate) caller: Option<Arc<CallerEnvironment>>,
    /// A cgroup v2 that holds no process and has the memory controller on for its children.
    pub cgroup: Option<PathBuf>,
    pub idle_timeout: Option<Duration>,
    /// How long an approval waits for a person. With none, each is declined at once.
    pub approval_timeout: Option<Duration>,
    /// No session gets a looser mode.
    pub min_approval_mode: Option<ApprovalMode>,
    /// The same for an owner, and for every `OWNER/…`.
    pub owner_min_approval_modes: BTreeMap<OwnerKey, ApprovalMode>,
    pub sandbox: SandboxSettings,
    /// Where an owner, and every `OWNER/…`, may work. Folders are given by their real paths.
    pub owner_folders: BTreeMap<OwnerKey, Vec<Area>>,
    /// Whether omp loads the extensions of the user and of the workspace, which run as code.
    pub extensions: bool,
    /// For each git command, and for a worktree's set-up command.
    pub git_timeout: Duration,
    /// A shell command to run in each new worktree.
    pub worktree_setup: Option<String>,
    /// Where new worktrees go, outside any repository. With none, `lemon-omp-worktrees` in the workers' home folder.
    pub worktree_dir: Option<PathBuf>,
    /// If the supervisor has to make that folder, it opens it to its own group.
    pub group_may_enter: bool,
    /// All that omp and git get to see. `LEMON_*` and systemd's variables are dropped even from here.
    pub environment: BTreeMap<OsString, OsString>,
    /// An installed `lemon-omp`, for a host that does not call [`keeper::enter`](crate::keeper::enter).
    pub keeper: Option<PathBuf>,
    /// An installed `lemon-omp`, to run `init.scm`. With such a file and none of these, no session starts.
    pub script_host: Option<PathBuf>,
    /// How many booted omps to keep that are like the last one started. Each holds about 250 MB.
    pub spares: usize,
    /// What its sessions give as their `host`.
    pub host_name: Option<Slug>,
    pub labels: Labels,
    /// The checkouts that a start can ask for by name.
    pub workspaces: BTreeMap<Slug, Folder>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    pub max_sessions: usize,
    pub max_queued: usize,
    /// For a session that does not bring its own.
    pub budget: Budget,
    /// For the whole host. A day begins at midnight UTC.
    pub daily_cost: Option<Dollars>,
    /// For all hosts of a fleet together. The lowest that any of them sets holds.
    pub fleet_daily_cost: Option<Dollars>,
    /// For each owner but the operator.
    pub owner_daily_cost: Option<Dollars>,
    /// For an owner and every `OWNER/…` together.
    pub owner_daily_costs: BTreeMap<OwnerKey, Dollars>,
    /// Below these, nothing starts.
    pub min_free_memory_bytes: u64,
    pub min_free_disk_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_sessions: 4,
            max_queued: 1000,
            budget: Budget::default(),
            daily_cost: None,
            fleet_daily_cost: None,
            owner_daily_cost: None,
            owner_daily_costs: BTreeMap::new(),
            min_free_memory_bytes: 256 << 20,
            min_free_disk_bytes: 128 << 20,
        }
    }
}

/// Where omp stores new sessions.
#[derive(Clone, Debug, PartialEq)]
pub enum SessionDir {
    Private(PathBuf),
    OmpDefault,
}

impl Config {
    /// The defaults. Of this process's environment they pass on only `PATH`, `HOME`, the locale, `PI_*` and `OMP_*`,
    /// so that the host's own keys never reach omp.
    pub fn new(state_dir: impl Into<PathBuf>) -> Self {
        let state_dir = state_dir.into();
        let is_shared =
            |name: &OsStr| matches(name, &["PATH", "HOME", "LANG", "LANGUAGE", "TZ", "LC_*", "PI_*", "OMP_*"]);
        Self {
            session_dir: SessionDir::Private(state_dir.join("sessions")),
            state_dir,
            omp: "omp".into(),
            limits: Limits::default(),
            stall_timeout: Some(Duration::from_secs(5 * 60)),
            retention: Some(Duration::from_secs(90 * 24 * 3600)),
            notify: None,
            notify_variables: BTreeMap::new(),
            notices: Vec::new(),
            source: None,
            caller: None,
            cgroup: None,
            idle_timeout: Some(Duration::from_secs(30 * 60)),
            approval_timeout: Some(Duration::from_secs(10 * 60)),
            min_approval_mode: None,
            owner_min_approval_modes: BTreeMap::new(),
            owner_folders: BTreeMap::new(),
            sandbox: SandboxSettings::default(),
            extensions: true,
            git_timeout: Duration::from_secs(10 * 60),
            worktree_setup: None,
            worktree_dir: None,
            group_may_enter: false,
            environment: std::env::vars_os().filter(|(name, _)| is_shared(name)).collect(),
            keeper: None,
            script_host: None,
            spares: 0,
            host_name: None,
            labels: Labels::new(),
            workspaces: BTreeMap::new(),
        }
    }

    pub(crate) fn floor(&self, owner: &Owner) -> Option<ApprovalMode> {
        let owners =
            self.owner_min_approval_modes.iter().filter(|(key, _)| View::Namespace((*key).clone()).sees(owner));
        owners.map(|(_, mode)| *mode).chain(self.min_approval_mode).max()
    }

    /// Not below a hidden folder, which many watchers and web servers pass over.
    pub(crate) fn worktree_dir(&self) -> PathBuf {
        let home = self.variable("HOME").map_or(self.state_dir.clone(), PathBuf::from);
        self.worktree_dir.clone().unwrap_or_else(|| home.join("lemon-omp-worktrees"))
    }

    /// An empty variable counts as unset.
    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn worker_environment(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        const OURS: &[&str] = &[
            "LEMON_*",
            "NOTIFY_SOCKET",
            "WATCHDOG_*",
            "LISTEN_*",
            "INVOCATION_ID",
            "JOURNAL_STREAM",
            "SYSTEMD_EXEC_PID",
            "MEMORY_PRESSURE_*",
            "CREDENTIALS_DIRECTORY",
            "RUNTIME_DIRECTORY",
            "STATE_DIRECTORY",
        ];
        // A supervisor started from a git hook has these, and they would aim every worker at that repository.
        const REPOSITORY: &[&str] = &[
            "GIT_DIR",
            "GIT_WORK_TREE",
            "GIT_IMPLICIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_COMMON_DIR",
            "GIT_PREFIX",
            "GIT_NAMESPACE",
            "GIT_OBJECT_DIRECTORY",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES",
            "GIT_QUARANTINE_PATH",
            "GIT_SHALLOW_FILE",
            "GIT_GRAFT_FILE",
        ];
        // They differ from one command to the next, and say nothing to a worker.
        const SHELL: &[&str] = &["_", "PWD", "OLDPWD", "SHLVL"];
        self.environment.iter().filter(|(name, _)| ![OURS, REPOSITORY, SHELL].iter().any(|list| matches(name, list)))
    }

    /// Equal where programs would get the same variables.
    pub(crate) fn environment_digest(&self) -> String {
        crate::host::ids::digest(&format!("{:?}", self.worker_environment().collect::<Vec<_>>()))
    }
}

pub(super) fn matches(name: &OsStr, patterns: &[&str]) -> bool {
    let name = name.to_string_lossy();
    patterns.iter().any(|pattern| pattern.strip_suffix('*').map_or(name == *pattern, |prefix| name.starts_with(prefix)))
}
