//! The daemon's main loop: signals, clients on the socket, and the reasons to stop.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use lemon_omp_actors::Supervisor;
use lemon_omp_protocol::api::{Error, Result, failure};
use lemon_omp_transport::ACCEPT_PAUSE;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGTERM};
use signal_hook_tokio::Signals;
use tokio::net::UnixStream;
use tokio::net::unix::SocketAddr;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::control_plane::ControlPlane;
use crate::restart::Succession;
use crate::socket::{self, UnixSocket};
use crate::systemd;
use crate::watched_file::{self, WatchedFile};

/// For the last answers to reach their clients.
const LAST_ANSWERS_TIMEOUT: Duration = Duration::from_secs(1);
/// After SIGTERM. It is half of the units' `TimeoutStopSec`, which leaves the rest for the sessions to end.
const PARKING_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Daemon {
    pub supervisor: Arc<Supervisor>,
    pub control_plane: ControlPlane,
    /// Tells the connections to give their last answers. Each subscribes for as long as it is open.
    pub closing: watch::Sender<bool>,
    pub idle_timeout: Option<Duration>,
    pub succession: Arc<Succession>,
}

impl Daemon {
    /// Clients are served all through a shutdown, so that their waits get the last state. A restart never returns.
    pub async fn serve(self, socket: UnixSocket, lock: WatchedFile, mut signals: Signals) -> Result<()> {
        let mut clients = JoinSet::new();
        let mut was_signalled = false;
        let mut is_accepting = true;
        let mut lost_file = std::pin::pin!(watched_file::until_lost(vec![lock, socket.file.clone()]));
        let mut lost_file_error = None;
        let stopped = loop {
            tokio::select! {
                biased;
                stopped = self.supervisor.stopped() => break stopped,
                Some(signal) = signals.next() => match signal {
                    SIGHUP => self.reload_settings(),
                    _ if was_signalled => self.supervisor.hurry(),
                    _ => {
                        was_signalled = true;
                        tracing::info!("shutting down; a second signal skips the grace");
                        self.begin_shutdown((signal == SIGTERM).then_some(PARKING_TIMEOUT));
                    }
                },
                path = &mut lost_file, if lost_file_error.is_none() => {
                    // No command could stop this daemon any more, and the next one would start another beside it.
                    let error = file_was_lost(&path);
                    tracing::error!("{error}; shutting down");
                    self.begin_shutdown(None);
                    lost_file_error = Some(error);
                }
                Some(served) = clients.join_next() => if let Err(error) = served {
                    tracing::error!(%error, "a client's connection crashed");
                },
                accepted = socket.listener.accept(), if is_accepting => self.take_client(accepted, &mut clients).await,
                () = self.until_idle(), if clients.is_empty() && is_accepting => {
                    tracing::info!("no worker and no client; exiting");
                    // A client that comes now is never greeted, and starts a new daemon.
                    is_accepting = false;
                    self.supervisor.begin_shutdown();
                }
            }
        };
        if let Some(handover) = self.supervisor.handover() {
            self.close_connections().await;
            if !has_signal_to_stop(&mut signals) {
                return Err(self.succession.exec(handover, &socket).await);
            }
        }
        socket.close().await;
        self.close_connections().await;
        tracing::info!("stopped");
        stopped.map_err(failure)?;
        match lost_file_error {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    async fn take_client(&self, accepted: io::Result<(UnixStream, SocketAddr)>, clients: &mut JoinSet<()>) {
        match accepted {
            Ok((stream, _)) => {
                let has_room = clients.len() < socket::MAX_CONNECTIONS;
                clients.spawn(socket::serve(stream, self.control_plane.clone(), has_room, self.closing.subscribe()));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a client");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }

    /// With a time for parking, unattended tasks go on under the next daemon.
    fn begin_shutdown(&self, parking: Option<Duration>) {
        tokio::spawn(systemd::notify(NotifyState::Stopping));
        match parking {
            Some(timeout) => self.supervisor.begin_shutdown_parking_tasks(timeout),
            None => self.supervisor.begin_shutdown(),
        }
    }

    async fn close_connections(&self) {
        self.closing.send_replace(true);
        if tokio::time::timeout(LAST_ANSWERS_TIMEOUT, self.closing.closed()).await.is_err() {
            tracing::debug!(clients = self.closing.receiver_count(), "not all clients took their last answers");
        }
    }

    fn reload_settings(&self) {
        let supervisor = self.supervisor.clone();
        tokio::spawn(async move {
            match supervisor.read_settings().await {
                None => tracing::info!("reloaded the settings"),
                Some(error) => tracing::error!(cause = &*error.message, "nothing starts until the settings are mended"),
            }
        });
    }

    /// An open web page counts as a client: it subscribes to `closing`.
    async fn until_idle(&self) {
        let Some(timeout) = self.idle_timeout else { return std::future::pending().await };
        let until_unused = || futures_util::future::join(self.supervisor.until_empty(), self.closing.closed());
        loop {
            until_unused().await;
            tokio::time::sleep(timeout).await;
            if until_unused().now_or_never().is_some() {
                return;
            }
        }
    }
}

/// One that came after the main loop had ended would not reach the new program.
fn has_signal_to_stop(signals: &mut Signals) -> bool {
    std::iter::from_fn(|| signals.next().now_or_never().flatten()).any(|signal| signal != SIGHUP)
}

fn file_was_lost(path: &Path) -> Error {
    failure(format!("{} was removed, renamed or replaced", path.display()))
        .hint("run `lemon-omp stop` before you move or remove the state folder")
}
