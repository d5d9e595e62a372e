//! The Unix socket, which is the operator's.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use lemon_omp_actors::keeper;
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_settings::endpoint;
use lemon_omp_transport::{Lines, too_many_connections, worker_refusal};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use crate::auth::Arrival;
use crate::control_plane::ControlPlane;
use crate::watched_file::WatchedFile;
use crate::{blocking, connection};

pub const MAX_CONNECTIONS: usize = 256;

/// Its file goes with it.
pub struct UnixSocket {
    pub listener: UnixListener,
    pub file: WatchedFile,
}

/// The socket from before a restart. The clients that came meanwhile wait in it.
pub struct InheritedSocket {
    pub descriptor: OwnedFd,
    pub path: PathBuf,
}

impl UnixSocket {
    pub async fn listen(path: PathBuf, is_for_group: bool, inherited: Option<InheritedSocket>) -> Result<Self> {
        let name = path.display().to_string();
        let mode = if is_for_group { 0o660 } else { 0o600 };
        let listening = blocking(move || {
            let listener = match inherited.filter(|socket| socket.path == path) {
                Some(socket) => UnixListener::from_std(socket.descriptor.into())?,
                None => endpoint::by_short_name(&path, bind)?,
            };
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
            Ok(Self { listener, file: WatchedFile::at(path)? })
        });
        listening.await.map_err(|error| failure(format!("cannot listen on {name}: {error}")))
    }

    /// Drops it off the daemon's thread.
    pub async fn close(self) {
        if let Err(error) = tokio::task::spawn_blocking(move || drop(self)).await {
            tracing::warn!(%error, "cannot close a socket");
        }
    }
}

impl Drop for UnixSocket {
    fn drop(&mut self) {
        // Or it may be the socket of a daemon that has taken this one's place.
        if !self.file.is_in_place() {
            return;
        }
        if let Err(error) = fs::remove_file(&self.file.path) {
            tracing::warn!(%error, socket = %self.file.path.display(), "cannot remove the socket");
        }
    }
}

fn bind(path: &Path) -> io::Result<UnixListener> {
    if is_stale(path) {
        fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

/// A socket that nobody answers on is a dead daemon's.
fn is_stale(path: &Path) -> bool {
    let is_socket = path.metadata().is_ok_and(|file| file.file_type().is_socket());
    is_socket && std::os::unix::net::UnixStream::connect(path).is_err()
}

/// A peer that cannot be told apart from a worker counts as one.
pub fn is_from_worker(stream: &UnixStream) -> bool {
    let Ok(peer) = stream.peer_cred() else { return true };
    let is_own_user = peer.uid() == nix::unistd::geteuid().as_raw();
    is_own_user && peer.pid().is_none_or(keeper::is_worker)
}

pub async fn serve(stream: UnixStream, control_plane: ControlPlane, has_room: bool, closing: watch::Receiver<bool>) {
    let Ok(peer) = stream.peer_cred() else { return };
    let refusal = if !has_room {
        Some(too_many_connections(MAX_CONNECTIONS))
    } else if is_from_worker(&stream) {
        Some(worker_refusal())
    } else {
        None
    };
    let transport = Lines::new(stream, MAX_REQUEST_BYTES);
    match refusal {
        Some(error) => connection::refuse(transport, error).await,
        None => connection::serve(transport, control_plane, Arrival::Socket { uid: peer.uid() }, closing).await,
    }
}
