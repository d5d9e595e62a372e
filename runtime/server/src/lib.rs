//! The daemon: one supervisor, and the listeners in front of it.

mod auth;
mod connection;
mod control_plane;
mod daemon;
mod log;
mod metrics;
#[cfg(not(feature = "fleet"))]
mod no_fleet;
mod nrepl;
mod rehearsal;
mod restart;
mod routes;
mod socket;
mod systemd;
mod watched_file;
mod websocket;

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use auth::Authenticator;
use control_plane::ControlPlane;
use daemon::Daemon;
use lemon_omp_actors::{Supervisor, folders};
#[cfg(feature = "fleet")]
use lemon_omp_fleet as fleet;
use lemon_omp_http::HttpListener;
use lemon_omp_protocol::api::{Error, Result, failure};
use lemon_omp_settings::{DaemonSettings, Flags, Inputs, SettingsReader, endpoint, environment};
use lemon_omp_web::Web;
use metrics::Exporter;
#[cfg(not(feature = "fleet"))]
use no_fleet as fleet;
use rehearsal::RunningDaemon;
use restart::{Inheritance, Succession};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use socket::UnixSocket;
use tokio::sync::watch;
use watched_file::WatchedFile;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Set by a command that found no daemon. That command took the daemon's lock, and passes it as stdin.
    #[arg(long, hide = true)]
    on_demand: bool,
    /// Set by a daemon that is about to restart, to hear whether this program could take over.
    #[arg(long, hide = true)]
    rehearse: Option<RunningDaemon>,
    /// Set by a daemon that has become this program: the descriptor of what it hands over.
    #[arg(long, hide = true)]
    handover: Option<RawFd>,
    /// The settings file [default: config.toml in the state folder]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl ServeArgs {
    /// `script_host` is the program that runs scripts, in a build that has one.
    pub async fn run(mut self, state_dir: PathBuf, script_host: Option<PathBuf>) -> Result<()> {
        self.flags.file = self.config.map(std::path::absolute).transpose().map_err(failure)?;
        if let Some(running) = &self.rehearse {
            return rehearsal::perform(&state_dir, &self.flags, running).await;
        }
        // Early, because a restart's successor would otherwise die of a SIGHUP.
        let signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).map_err(failure)?;
        let inherited = match self.handover {
            Some(descriptor) => Inheritance::receive(descriptor).await.map_err(failure)?,
            None => Inheritance::default(),
        };
        let program = inherited.program.map_or_else(environment::installed_program, Ok).map_err(failure)?;
        let folder = std::env::current_dir().unwrap_or_else(|_| "/".into());

        let inputs = Inputs::read(&state_dir, &self.flags)?;
        let mut settings = inputs.settings()?;
        settings.config.script_host = script_host;
        let daemon_lock = match inherited.lock {
            None if !self.on_demand => Some(take_daemon_lock(&state_dir)?),
            inherited => inherited,
        };
        // Never closed, so that whoever waits for the lock knows that the process is gone.
        let daemon_lock = daemon_lock.map(ManuallyDrop::new);
        let cgroup = prepare_process(&mut settings, inherited.cgroup)?;

        // These come before the supervisor, so that a bad setting starts no queued task.
        let network = settings.network;
        let host_name = settings.config.host_name.clone();
        let api = network.listen.map(|address| HttpListener::for_api(address, &network)).transpose()?;
        let exporter =
            network.metrics_listen.map(|address| Exporter::install(address, host_name.as_deref())).transpose()?;
        let fleet = fleet::FleetConnection::open(&settings.fleet, host_name).await?;

        // Nothing would start it again for a client on the network.
        let may_exit_when_idle = self.on_demand && api.is_none() && exporter.is_none() && fleet.is_none();
        let idle_timeout = if may_exit_when_idle { settings.daemon_idle_timeout } else { None };
        let is_for_group = settings.group_socket.is_some();
        let socket_path = settings.group_socket.unwrap_or_else(|| endpoint::socket(&state_dir));
        SettingsReader::install(inputs, self.on_demand, &mut settings.config, &socket_path);

        let listeners = api.iter().chain(exporter.as_ref().map(|exporter| &exporter.listener));
        let ports = listeners.filter_map(HttpListener::port).collect();
        let running = RunningDaemon { state_dir: state_dir.clone(), socket: socket_path.clone(), ports };
        let succession =
            Arc::new(Succession { program, folder, is_on_demand: self.on_demand, lock: daemon_lock, cgroup, running });

        // From here on this thread serves the workers, so it makes no file call itself.
        let supervisor = Supervisor::take_over(settings.config, inherited.supervisor, succession.clone()).await;
        let supervisor = Arc::new(supervisor.map_err(failure)?);
        let lock_path = folders::supervisor_lock(&state_dir);
        let lock = blocking(move || WatchedFile::at(lock_path)).await.map_err(|error| unusable(&state_dir, error))?;
        let operator = match fleet {
            Some(fleet) => fleet.join(&supervisor).await?,
            None => supervisor.operator(),
        };
        let closing = watch::Sender::new(false);
        let web = Web::new(operator.clone(), &state_dir, api.as_ref(), network.web_url, closing.clone());
        web.reopen().await;
        let control_plane = ControlPlane::new(Authenticator::new(operator), web.clone());

        let repl_socket = UnixSocket::listen(socket_path.with_file_name("nrepl.sock"), is_for_group, None).await?;
        let socket = UnixSocket::listen(socket_path, is_for_group, inherited.socket).await?;
        if let Some(exporter) = exporter {
            tracing::info!(metrics = %exporter.url(), "listening");
            tokio::spawn(exporter.serve(supervisor.clone()));
        }
        if let Some(listener) = api {
            tracing::info!(url = %listener.url(), "listening");
            let routes = routes::api(control_plane.clone(), closing.clone()).merge(web.routes());
            tokio::spawn(listener.serve(routes));
        }
        tracing::info!(pid = std::process::id(), socket = %socket.file.path.display(), "listening");
        tokio::spawn(systemd::report_life(supervisor.clone()));

        let repls =
            nrepl::serve(&repl_socket.listener, supervisor.operator().named("an nREPL client"), closing.clone());
        let daemon = Daemon { supervisor, control_plane, closing, idle_timeout, succession };
        let stopped = tokio::select! {
            stopped = daemon.serve(socket, lock, signals) => stopped,
            never = repls => match never {},
        };
        repl_socket.close().await;
        stopped
    }
}

fn take_daemon_lock(state_dir: &Path) -> Result<File> {
    let Some(lock) = endpoint::try_lock(state_dir).map_err(|error| unusable(state_dir, error))? else {
        let running = failure(format!("a daemon is already running in {}", state_dir.display()));
        return Err(running.hint("`lemon-omp stop` ends it"));
    };
    Ok(lock)
}

/// Sets up what belongs to the whole process: its log, its cgroup and its folder.
///
/// A cgroup is divided only once. `divided` is the one from before a restart, and the one for the next is returned.
fn prepare_process(settings: &mut DaemonSettings, divided: Option<PathBuf>) -> Result<Option<PathBuf>> {
    log::install(settings.logs_debug);
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
    if settings.has_delegated_cgroup {
        match divided.clone().map_or_else(systemd::divide_cgroup, Ok) {
            Ok(cgroup) => settings.config.cgroup = Some(cgroup),
            Err(error) => tracing::warn!(%error, "memory limits go by samples alone"),
        }
    }
    // Or the daemon would hold on to whatever folder it was started in.
    std::env::set_current_dir("/").map_err(failure)?;
    Ok(settings.config.cgroup.clone().or(divided))
}

fn unusable(state_dir: &Path, error: io::Error) -> Error {
    failure(format!("cannot use {}: {error}", state_dir.display()))
        .hint("set LEMON_OMP_STATE_DIR to a folder that you can write")
}

/// Runs calls that may block off the daemon's only thread.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
