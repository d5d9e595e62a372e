//! The daemon: one supervisor, and the listeners in front of it.

mod connection;
mod gate;
mod http;
mod landmark;
mod log;
mod metrics;
#[cfg(not(feature = "fleet"))]
mod no_fleet;
mod nrepl;
mod socket;
mod systemd;
mod websocket;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use gate::Gate;
use landmark::Landmark;
use lemon_omp_actors::{Supervisor, folders};
#[cfg(feature = "fleet")]
use lemon_omp_fleet as fleet;
use lemon_omp_http::Listener;
use lemon_omp_protocol::api::{Error, Result};
use lemon_omp_transport::ACCEPT_PAUSE;
use lemon_omp_web::Web;
#[cfg(not(feature = "fleet"))]
use no_fleet as fleet;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use socket::Socket;
use tokio::sync::watch;
use tokio::task::JoinSet;

use lemon_omp_protocol::api::failure;
use lemon_omp_settings::endpoint;
use lemon_omp_settings::{Flags, Inputs, Reader};

/// For the last answers to reach their clients.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Serve {
    /// Set by a command that found no daemon. That command took the daemon's lock, and passes it as stdin.
    #[arg(long, hide = true)]
    on_demand: bool,
    /// The settings file [default: config.toml in the state folder]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl Serve {
    pub async fn run(mut self, state_dir: PathBuf, script_host: Option<PathBuf>) -> Result<()> {
        self.flags.file = self.config.map(std::path::absolute).transpose().map_err(failure)?;
        let inputs = Inputs::read(&state_dir, &self.flags)?;
        let mut settings = inputs.settings()?;
        settings.config.script_host = script_host;
        let unusable = |error: io::Error| {
            failure(format!("cannot use {}: {error}", state_dir.display()))
                .hint("set LEMON_OMP_STATE_DIR to a folder that you can write")
        };
        if !self.on_demand {
            let running = || {
                failure(format!("a daemon is already running in {}", state_dir.display()))
                    .hint("`lemon-omp stop` ends it")
            };
            // Never closed, so that whoever waits for the lock knows that the process is gone.
            std::mem::forget(endpoint::try_lock(&state_dir).map_err(unusable)?.ok_or_else(running)?);
        }
        log::install();
        settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if settings.has_delegated_cgroup {
            let divided = systemd::divide_cgroup();
            settings.config.cgroup =
                divided.inspect_err(|error| tracing::warn!(%error, "memory limits go by samples alone")).ok();
        }
        // Or the daemon would hold on to whatever folder it was started in.
        std::env::set_current_dir("/").map_err(failure)?;

        let signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).map_err(failure)?;
        let api = settings.network.listen.map(|address| Listener::for_api(address, &settings.network)).transpose()?;
        let scrapes = settings
            .network
            .metrics_listen
            .map(|address| {
                Ok::<_, Error>((Listener::plain(address)?, metrics::install(settings.config.host_name.as_deref())?))
            })
            .transpose()?;
        let applicant = fleet::Applicant::connect(&settings.fleet, settings.config.host_name.clone()).await?;
        // Nothing would start it again for a client on the network.
        let idle_timeout = settings
            .daemon_idle_timeout
            .filter(|_| self.on_demand && api.is_none() && scrapes.is_none() && applicant.is_none());
        let is_for_group = settings.group_socket.is_some();
        let path = settings.group_socket.unwrap_or_else(|| endpoint::socket(&state_dir));
        Reader::install(inputs, self.on_demand, &mut settings.config, &path);
        let supervisor = Arc::new(Supervisor::start(settings.config).await.map_err(failure)?);
        let lock = Landmark::at(folders::supervisor_lock(&state_dir)).map_err(unusable)?;
        let membership = match applicant {
            Some(applicant) => Some(applicant.join(supervisor.clone()).await?),
            None => None,
        };
        let operator = membership.as_ref().map_or_else(|| supervisor.operator(), fleet::Membership::operator);
        let operator_token = std::env::var(gate::OPERATOR_TOKEN).ok();
        let closing = watch::Sender::new(false);
        let web = Web::new(operator.clone(), &state_dir, api.as_ref(), settings.network.web_url, closing.clone());
        web.reopen().await;
        let gate = Gate::new(operator, operator_token.as_deref().map(str::trim), web.clone());
        if let Some((listener, recorder)) = scrapes {
            tracing::info!(metrics = %listener.url(), "listening");
            tokio::spawn(listener.serve(metrics::routes(recorder, supervisor.clone())));
        }
        if let Some(listener) = api {
            tracing::info!(url = %listener.url(), "listening");
            tokio::spawn(listener.serve(http::routes(gate.clone(), closing.clone()).merge(web.routes())));
        }
        let repl = Socket::listen(path.with_file_name("nrepl.sock"), is_for_group)?;
        let socket = Socket::listen(path, is_for_group)?;
        tracing::info!(pid = std::process::id(), socket = %socket.file.path.display(), "listening");
        tokio::spawn(systemd::report_life(supervisor.clone()));
        let repls = nrepl::serve(&repl.listener, supervisor.operator().named("an nREPL client"), closing.clone());
        let daemon = Daemon { supervisor, membership, gate, closing, idle_timeout };
        tokio::select! {
        stopped = daemon.serve(socket, lock, signals) => stopped,
        never = repls => match never {},
        }
    }
}

struct Daemon {
    supervisor: Arc<Supervisor>,
    membership: Option<fleet::Membership>,
    gate: Gate,
    /// Tells the connections to give their last answers.
    closing: watch::Sender<bool>,
    idle_timeout: Option<Duration>,
}

impl Daemon {
    /// Clients are served all through a shutdown, so that their waits get the last state.
    async fn serve(mut self, socket: Socket, lock: Landmark, mut signals: Signals) -> Result<()> {
        let (mut clients, mut was_signalled, mut is_accepting) = (JoinSet::new(), false, true);
        let mut losing = std::pin::pin!(landmark::until_lost(vec![lock, socket.file.clone()]));
        let mut out_of_reach = None;
        let stopped = loop {
            tokio::select! {
                biased;
                stopped = self.supervisor.stopped() => break stopped,
                Some(signal) = signals.next() => match signal {
                    SIGHUP => self.reload(),
                    _ if was_signalled => self.supervisor.hurry(),
                    _ => {
                        was_signalled = true;
                        tracing::info!("shutting down; a second signal skips the grace");
                        tokio::spawn(systemd::tell(NotifyState::Stopping));
                        self.supervisor.begin_shutdown();
                    }
                },
                lost = &mut losing, if out_of_reach.is_none() => out_of_reach = Some(self.give_way(&lost)),
                Some(_) = clients.join_next() => {}
                accepted = socket.listener.accept(), if is_accepting => match accepted {
                    Ok((stream, _)) => {
                        let has_room = clients.len() < socket::MAX_CONNECTIONS;
                        clients.spawn(socket::serve(stream, self.gate.clone(), has_room, self.closing.subscribe()));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a client");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                },
                () = self.unused(), if clients.is_empty() && is_accepting => {
                    tracing::info!("no worker and no client; exiting");
                    // A client that comes now is never greeted, and starts a new daemon.
                    is_accepting = false;
                    self.supervisor.begin_shutdown();
                }
            }
        };
        if let Some(membership) = self.membership.take() {
            membership.leave().await;
        }
        drop(socket);
        self.closing.send_replace(true);
        let _ = tokio::time::timeout(FAREWELL, self.closing.closed()).await;
        tracing::info!("stopped");
        stopped.map_err(failure)?;
        out_of_reach.map_or(Ok(()), Err)
    }

    /// No command could stop this daemon any more, and the next one would start another beside it.
    fn give_way(&self, lost: &Path) -> Error {
        let reason = format!("{} was removed, renamed or replaced", lost.display());
        tracing::error!("{reason}; shutting down");
        tokio::spawn(systemd::tell(NotifyState::Stopping));
        self.supervisor.begin_shutdown();
        failure(reason).hint("run `lemon-omp stop` before you move or remove the state folder")
    }

    fn reload(&self) {
        let supervisor = self.supervisor.clone();
        tokio::spawn(async move {
            match supervisor.read_settings().await {
                None => tracing::info!("reloaded the settings"),
                Some(error) => tracing::error!(cause = &*error.message, "nothing starts until the settings are mended"),
            }
        });
    }

    /// An open web page counts as a client: it subscribes to `closing`.
    async fn unused(&self) {
        let Some(timeout) = self.idle_timeout else { return std::future::pending().await };
        let nobody = || futures_util::future::join(self.supervisor.until_empty(), self.closing.closed());
        loop {
            nobody().await;
            tokio::time::sleep(timeout).await;
            if nobody().now_or_never().is_some() {
                return;
            }
        }
    }
}
