//! Every setting: its extent, its variable, its help, and what it sets.

use std::path::Path;
use std::time::Duration;

use http::Uri;
use lemon_omp_actors::SessionDir;
use lemon_omp_protocol::api::SandboxLevel;

use crate::DaemonSettings;
use crate::value::{self, SettingText};

pub const PREFIX: &str = "LEMON_OMP_";
pub const SESSION_DIR: &str = "LEMON_OMP_SESSION_DIR";
pub const NATS: &str = "LEMON_OMP_NATS";
/// The flags that need no value.
pub const SWITCHES: [&str; 2] = ["LEMON_OMP_BEHIND_TLS_PROXY", "LEMON_OMP_DELEGATED_CGROUP"];

/// They hold KEY=VALUE pairs, so their flags may be repeated, and in a file they may be tables.
pub const PAIRS: [&str; 5] = [
    "LEMON_OMP_LABELS",
    "LEMON_OMP_WORKSPACES",
    "LEMON_OMP_OWNER_DAILY_COSTS",
    "LEMON_OMP_OWNER_MIN_APPROVAL_MODES",
    "LEMON_OMP_OWNER_FOLDERS",
];

/// They hold lists, so their flags may be repeated, and in a file they may be arrays. Flags, variables and the file add up.
pub const LISTS: [&str; 4] =
    ["LEMON_OMP_SANDBOX_READ", "LEMON_OMP_SANDBOX_WRITE", "LEMON_OMP_SANDBOX_ENV", "LEMON_OMP_NETWORK_ALLOW"];

/// Whose a setting is, which decides when a change takes effect.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// A limit or floor of one session. Any caller's variable holds.
    Limit,
    /// How one session is run. The variable holds if the caller is the daemon's own user.
    Session,
    /// Shared by all sessions. An edit of the file holds.
    Host,
    /// Read only as the daemon starts.
    Process,
}

pub struct Definition {
    pub extent: Extent,
    pub variable: &'static str,
    pub help: &'static str,
    pub apply: fn(&mut DaemonSettings, &SettingText) -> Result<(), String>,
}

impl Definition {
    pub fn named(variable: &str) -> Option<&'static Self> {
        TABLE.iter().find(|setting| setting.variable == variable)
    }

    pub fn key(&self) -> String {
        self.variable.trim_start_matches(PREFIX).to_lowercase()
    }

    pub fn flag(&self) -> String {
        self.key().replace('_', "-")
    }
}

macro_rules! table {
    (|$settings:ident, $value:ident| $($extent:ident $variable:literal, $help:literal => $apply:expr;)*) => {
        pub const TABLE: &[Definition] = &[$(Definition {
            extent: Extent::$extent,
            variable: $variable,
            help: $help,
            apply: |$settings, $value| {
                $apply;
                Ok(())
            },
        }),*];
    };
}

table! { |set, value|
    Session "LEMON_OMP_BIN", "The omp executable [default: the first on the PATH]"
        => set.config.omp = if value.text.contains(['/', '$']) { value.path()? } else { value.text.into() };
    Session "LEMON_OMP_SESSION_DIR", "Where new sessions are stored, or `omp` for omp's own place [default: sessions in the state folder]"
        => set.config.session_dir = session_dir(value)?;
    Host "LEMON_OMP_MAX_SESSIONS", "How many omp processes may be open at once [default: 4]"
        => set.config.limits.max_sessions = value.number(1)? as usize;
    Host "LEMON_OMP_SPARES", "How many booted omps to keep for the workspace and options that were used last [default: 0]"
        => set.config.spares = value.number(0)? as usize;
    Host "LEMON_OMP_MAX_QUEUED", "How many tasks may wait in the queue [default: 1000]"
        => set.config.limits.max_queued = value.number(0)? as usize;
    Host "LEMON_OMP_MIN_FREE_MEMORY", "Nothing starts with less memory available [default: 256M]"
        => set.config.limits.min_free_memory_bytes = value::bytes(value.text)?;
    Host "LEMON_OMP_MIN_FREE_DISK", "Nothing starts with less disk free [default: 128M]"
        => set.config.limits.min_free_disk_bytes = value::bytes(value.text)?;
    Limit "LEMON_OMP_MAX_COST", "Dollars for each session that brings no limit of its own"
        => set.config.limits.budget.max_cost = Some(value.checked()?);
    Limit "LEMON_OMP_MAX_TOKENS", "Likewise, tokens"
        => set.config.limits.budget.max_tokens = value.count()?;
    Limit "LEMON_OMP_MAX_TURNS", "Likewise, model calls for each prompt"
        => set.config.limits.budget.max_turns = value.count()?;
    Limit "LEMON_OMP_MAX_TIME", "Likewise, time, such as 2h"
        => set.config.limits.budget.max_time_ms = Some(value::milliseconds(value.text)?);
    Limit "LEMON_OMP_MAX_MEMORY", "Likewise, memory, such as 4G"
        => set.config.limits.budget.max_memory_bytes = Some(value::memory(value.text)?);
    Host "LEMON_OMP_DAILY_COST", "Dollars for the whole host, each day in UTC"
        => set.config.limits.daily_cost = Some(value.checked()?);
    Host "LEMON_OMP_OWNER_DAILY_COST", "Dollars a day for each owner but the operator"
        => set.config.limits.owner_daily_cost = Some(value.checked()?);
    Host "LEMON_OMP_OWNER_DAILY_COSTS", "Dollars a day for an owner and all below it, as KEY=DOLLARS,KEY=DOLLARS"
        => set.config.limits.owner_daily_costs = value.pairs()?;
    Session "LEMON_OMP_IDLE_TIMEOUT_MS", "When an idle session is closed; 0 is never [default: 1800000]"
        => set.config.idle_timeout = value.timeout()?;
    Session "LEMON_OMP_STALL_TIMEOUT_MS", "When a silent model counts as stalled; 0 is never [default: 300000]"
        => set.config.stall_timeout = value.timeout()?;
    Host "LEMON_OMP_RETENTION", "How long an ended session's details are kept; 0 is for ever [default: 90d]"
        => set.config.retention = value::retention(value.text)?;
    Session "LEMON_OMP_NOTIFY", "A shell command that gets an event as JSON on stdin"
        => set.config.notify = Some(value.text.to_owned());
    Session "LEMON_OMP_APPROVALS", "`bridge` asks a person, and `decline` refuses every approval [default: bridge]"
        => set.asks_for_approval = value.either("bridge", "decline")?;
    Session "LEMON_OMP_APPROVAL_TIMEOUT_MS", "The longest wait for an approval [default: 600000]"
        => set.config.approval_timeout = Some(Duration::from_millis(value.number(1)?));
    Limit "LEMON_OMP_MIN_APPROVAL_MODE", "The loosest approval mode that any session may have"
        => set.config.min_approval_mode = Some(value.checked()?);
    Host "LEMON_OMP_OWNER_MIN_APPROVAL_MODES", "The same for some owners, as KEY=MODE,KEY=MODE"
        => set.config.owner_min_approval_modes = value.pairs()?;
    Host "LEMON_OMP_OWNER_FOLDERS", "Where some owners may work, as KEY=FOLDER:WORKSPACE,KEY=anywhere [default: the workspaces, and the project that the command is run in]"
        => set.config.owner_folders = value.owner_folders()?;
    Session "LEMON_OMP_SANDBOX", "How workers are confined: `full`, `files`, `off`, or `auto` for the most that the host allows [default: auto]"
        => set.config.sandbox.level = sandbox_level(value)?;
    Host "LEMON_OMP_SANDBOX_FOR_OWNERS", "The least level at which a session of another owner may start [default: full]"
        => set.config.sandbox.others_level = value.checked()?;
    Session "LEMON_OMP_SANDBOX_READ", "More paths that a worker can read, as PATH,PATH"
        => set.config.sandbox.read.extend(value.paths()?);
    Session "LEMON_OMP_SANDBOX_WRITE", "More paths that a worker can write, as PATH,PATH"
        => set.config.sandbox.write.extend(value.paths()?);
    Session "LEMON_OMP_SANDBOX_ENV", "More variables that a worker gets, as NAME,PREFIX*"
        => set.config.sandbox.variables.extend(value.list()?);
    Session "LEMON_OMP_NETWORK", "For public hosts that are not listed: `public` allows them, `ask` asks a person, `none` refuses [default: public]"
        => set.config.sandbox.network = value.checked()?;
    Session "LEMON_OMP_NETWORK_ALLOW", "Hosts that a worker can always reach, as NAME,*.SUFFIX,ADDRESS,RANGE, each with or without :PORT"
        => set.config.sandbox.hosts.extend(value.list()?);
    Session "LEMON_OMP_MAX_PROCESSES", "How many processes and threads a worker may have [default: 4096]"
        => set.config.sandbox.max_processes = value.number(64)?;
    Process "LEMON_OMP_LISTEN", "Also serve WebSocket and HTTP at this HOST:PORT, or at this port of 127.0.0.1"
        => set.network.listen = Some(value.address()?);
    Process "LEMON_OMP_TLS_CERT", "A PEM file with the certificate chain for that address"
        => set.network.tls_cert = Some(value.path()?);
    Process "LEMON_OMP_TLS_KEY", "A PEM file with its private key"
        => set.network.tls_key = Some(value.path()?);
    Process "LEMON_OMP_BEHIND_TLS_PROXY", "Allow an address other than loopback without TLS, because a proxy provides it"
        => set.network.behind_tls_proxy = value.either("true", "false")?;
    Process "LEMON_OMP_WEB_URL", "Where browsers reach that address, such as https://build.example.com"
        => set.network.web_url = Some(site(value.text)?);
    Process "LEMON_OMP_METRICS_LISTEN", "Serve /metrics and /healthz at this address, with no token"
        => set.network.metrics_listen = Some(value.address()?);
    Host "LEMON_OMP_WORKSPACES", "Checkouts that a start can ask for by name, as NAME=FOLDER,NAME=FOLDER"
        => set.config.workspaces = value.workspaces()?;
    Process "LEMON_OMP_HOST_NAME", "What this daemon is called in its fleet"
        => set.config.host_name = Some(value.checked()?);
    Host "LEMON_OMP_LABELS", "What a start can ask of this host, as KEY=VALUE,KEY=VALUE"
        => set.config.labels = value.pairs()?;
    Process "LEMON_OMP_NATS", "Join the fleet at these NATS servers, as URL,URL"
        => set.fleet.servers = Some(value.text.to_owned());
    Process "LEMON_OMP_NATS_CREDS", "A NATS credentials file"
        => set.fleet.credentials = Some(value.path()?);
    Process "LEMON_OMP_NATS_CA", "A PEM file with the authority that signed the NATS servers' certificates [default: the system's]"
        => set.fleet.authority = Some(value.path()?);
    Process "LEMON_OMP_NATS_CERT", "A PEM file with a client certificate for NATS"
        => set.fleet.certificate = Some(value.path()?);
    Process "LEMON_OMP_NATS_KEY", "A PEM file with its private key"
        => set.fleet.key = Some(value.path()?);
    Host "LEMON_OMP_FLEET_DAILY_COST", "Dollars for the whole fleet, each day in UTC"
        => set.config.limits.fleet_daily_cost = Some(value.checked()?);
    Process "LEMON_OMP_FLEET_BEAT_MS", "How often a host announces itself; after five beats of silence it is unreachable [default: 2000]"
        => set.fleet.beat = Duration::from_millis(value.number(100)?);
    Process "LEMON_OMP_FLEET_GIVE_UP", "How long after that its sessions are reported as interrupted [default: 5m]"
        => set.fleet.give_up = value::duration(value.text)?;
    Process "LEMON_OMP_GROUP_SOCKET", "Put the socket at this path, open to the daemon's group"
        => set.group_socket = Some(value.path()?);
    Process "LEMON_OMP_LOG_LEVEL", "`debug` also logs what the actors tell each other [default: info]"
        => set.logs_debug = value.either("debug", "info")?;
    Process "LEMON_OMP_DELEGATED_CGROUP", "The daemon's cgroup is its own to divide, as under Delegate=yes"
        => set.has_delegated_cgroup = value.either("true", "false")?;
    Session "LEMON_OMP_EXTENSIONS", "`off` keeps omp from loading the user's and the workspace's extensions [default: on]"
        => set.config.extensions = value.either("on", "off")?;
    Session "LEMON_OMP_WORKTREE_DIR", "Where new worktrees go, outside any repository [default: ~/lemon-omp-worktrees]"
        => set.config.worktree_dir = Some(value.path()?);
    Session "LEMON_OMP_WORKTREE_SETUP", "A shell command to run in each new worktree"
        => set.config.worktree_setup = Some(value.text.to_owned());
    Session "LEMON_OMP_GIT_TIMEOUT_MS", "The limit for each git command, and for the set-up command [default: 600000]"
        => set.config.git_timeout = Duration::from_millis(value.number(1)?);
    Process "LEMON_OMP_DAEMON_IDLE_TIMEOUT_MS", "When a daemon that was started on demand exits for lack of work; 0 is never [default: 600000]"
        => set.daemon_idle_timeout = value.timeout()?;
    Session "PI_CODING_AGENT_DIR", "Passed to omp: the folder of its settings, credentials and own history"
        => set.config.environment.insert("PI_CODING_AGENT_DIR".into(), value.path()?.into());
    Session "PI_CONFIG_DIR", "Passed to omp: the name of its folder in the home folder [default: .omp]"
        => set.config.environment.insert("PI_CONFIG_DIR".into(), value.text.into());
}

fn session_dir(value: &SettingText) -> Result<SessionDir, String> {
    let path = value.path()?;
    if value.text.eq_ignore_ascii_case("omp") {
        return Ok(SessionDir::OmpDefault);
    }
    if path.ancestors().any(Path::is_file) {
        return Err("a file stands in the way of that folder".to_owned());
    }
    Ok(SessionDir::Private(path))
}

fn sandbox_level(value: &SettingText) -> Result<Option<SandboxLevel>, &'static str> {
    if value.text.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    value.text.parse().map(Some).map_err(|_| "it must be auto, full, files or off")
}

fn site(text: &str) -> Result<Uri, &'static str> {
    let is_site = |url: &Uri| url.scheme_str() == Some("https") && url.path_and_query().is_some_and(|rest| rest == "/");
    text.parse().ok().filter(is_site).ok_or("it must be https://HOST or https://HOST:PORT")
}
