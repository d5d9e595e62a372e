//! The Unix socket, which is the operator's.

use std::fs::Permissions;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use lemon_omp_actors::keeper;
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::api::{Result, failure};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use super::connection;
use super::gate::Gate;
use super::landmark::Landmark;
use lemon_omp_settings::endpoint;
use lemon_omp_transport::{Lines, too_many, worker_refusal};

pub const MAX_CONNECTIONS: usize = 256;

/// Its file goes with it.
pub struct Socket {
    pub listener: UnixListener,
    pub file: Landmark,
}

impl Socket {
    pub fn listen(path: PathBuf, is_for_group: bool) -> Result<Self> {
        let mode = if is_for_group { 0o660 } else { 0o600 };
        let bind = |name: &Path| {
            // One that nobody answers on is a dead daemon's.
            if name.metadata().is_ok_and(|file| file.file_type().is_socket())
                && std::os::unix::net::UnixStream::connect(name).is_err()
            {
                std::fs::remove_file(name)?;
            }
            let listener = UnixListener::bind(name)?;
            std::fs::set_permissions(name, Permissions::from_mode(mode)).map(|()| listener)
        };
        let cannot_listen = |error| failure(format!("cannot listen on {}: {error}", path.display()));
        let listener = endpoint::by_short_name(&path, bind).map_err(cannot_listen)?;
        Ok(Self { listener, file: Landmark::at(path.clone()).map_err(cannot_listen)? })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Or it may be the socket of a daemon that has taken this one's place.
        if self.file.is_in_place() {
            let _ = std::fs::remove_file(&self.file.path);
        }
    }
}

pub fn is_from_worker(stream: &UnixStream) -> bool {
    stream
        .peer_cred()
        .map_or(true, |peer| peer.uid() == nix::unistd::geteuid().as_raw() && peer.pid().is_none_or(keeper::is_worker))
}

pub async fn serve(stream: UnixStream, gate: Gate, has_room: bool, closing: watch::Receiver<bool>) {
    let Ok(peer) = stream.peer_cred() else { return };
    let (is_worker, transport) = (has_room && is_from_worker(&stream), Lines::new(stream, MAX_REQUEST_BYTES));
    if !has_room {
        connection::refuse(transport, too_many(MAX_CONNECTIONS)).await;
    } else if is_worker {
        connection::refuse(transport, worker_refusal()).await;
    } else {
        connection::serve(transport, gate.for_local_user(peer.uid()), closing).await;
    }
}
