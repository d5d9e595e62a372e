//! The daemon: one supervisor, and the listeners in front of it.

mod connection;
mod gate;
mod http;
mod network;
mod socket;
mod websocket;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::StreamExt;
use gate::Gate;
use lemon_omp_actors::Supervisor;
use lemon_omp_protocol::api::{Class, Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::endpoint;
use crate::settings::{Flags, Settings};

/// For the last answers to reach their clients.
const FAREWELL: Duration = Duration::from_secs(1);
/// Out of descriptors, `accept` fails again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Serve {
    /// Set by a command that found no daemon. That command took the daemon's lock, and passes it as stdin.
    #[arg(long, hide = true)]
    on_demand: bool,
    #[command(flatten)]
    flags: Flags,
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Class::OperationFailed.error(cause)
}

impl Serve {
    pub async fn run(self, state_dir: PathBuf) -> Result<()> {
        let settings = Settings::load(&state_dir, &self.flags)?;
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
        tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
        settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        // Or the daemon would hold on to whatever folder it was started in.
        std::env::set_current_dir("/").map_err(failure)?;

        let signals = Signals::new([SIGTERM, SIGINT]).map_err(failure)?;
        let network = match settings.network.listen {
            Some(address) => Some(network::Listener::bind(address, &settings.network).await?),
            None => None,
        };
        let supervisor = Supervisor::start(settings.config).await.map_err(failure)?;
        let operator_token = std::env::var(gate::OPERATOR_TOKEN).ok();
        let (gate, closing) =
            (Gate::new(supervisor.operator(), operator_token.as_deref().map(str::trim)), watch::Sender::new(false));
        let is_public = network.is_some();
        if let Some(network) = network {
            tracing::info!(url = %network.url(), "listening");
            tokio::spawn(network.serve(http::routes(gate.clone(), closing.clone())));
        }
        let socket = endpoint::socket(&state_dir);
        let listener = socket::listen(&socket).map_err(unusable)?;
        tracing::info!(pid = std::process::id(), socket = %socket.display(), "listening");
        // Nothing would start it again for a client on the network.
        let idle_timeout = settings.daemon_idle_timeout.filter(|_| self.on_demand && !is_public);
        let served = Daemon { supervisor, gate, closing, idle_timeout }.serve(listener, &socket, signals).await;
        tracing::info!("stopped");
        served
    }
}

struct Daemon {
    supervisor: Supervisor,
    gate: Gate,
    /// Tells the connections to give their last answers.
    closing: watch::Sender<bool>,
    idle_timeout: Option<Duration>,
}

impl Daemon {
    /// Clients are served all through a shutdown, so that their waits get the last state.
    async fn serve(self, listener: UnixListener, socket: &Path, mut signals: Signals) -> Result<()> {
        let (Self { supervisor, gate, closing, idle_timeout }, mut clients) = (self, JoinSet::new());
        let (mut was_signalled, mut is_accepting) = (false, true);
        let stopped = loop {
            tokio::select! {
                biased;
                stopped = supervisor.stopped() => break stopped,
                Some(_) = signals.next() => match std::mem::replace(&mut was_signalled, true) {
                    false => {
                        tracing::info!("shutting down; a second signal skips the grace");
                        supervisor.begin_shutdown();
                    }
                    true => supervisor.hurry(),
                },
                Some(_) = clients.join_next() => {}
                accepted = listener.accept(), if is_accepting => match accepted {
                    Ok((stream, _)) => {
                        clients.spawn(socket::serve(stream, gate.clone(), clients.len() < socket::MAX_CONNECTIONS, closing.subscribe()));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a client");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                },
                () = unused_for(&supervisor, idle_timeout), if clients.is_empty() && is_accepting => {
                    tracing::info!("no worker and no client; exiting");
                    // A client that comes now is never greeted, and starts a new daemon.
                    is_accepting = false;
                    supervisor.begin_shutdown();
                }
            }
        };
        let _ = std::fs::remove_file(socket);
        drop(listener);
        closing.send_replace(true);
        let _ = tokio::time::timeout(FAREWELL, closing.closed()).await;
        stopped.map_err(failure)
    }
}

/// With no client, no session can start, so the time need not be watched for one.
async fn unused_for(supervisor: &Supervisor, timeout: Option<Duration>) {
    let Some(timeout) = timeout else { return std::future::pending().await };
    supervisor.until_empty().await;
    tokio::time::sleep(timeout).await;
}
