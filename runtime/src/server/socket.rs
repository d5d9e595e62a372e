//! The Unix socket, which is the operator's.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use lemon_omp_actors::keeper;
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::api::{Code, Error};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use super::connection;
use super::gate::{Gate, worker_refusal};
use crate::endpoint;
use crate::transport::Lines;

pub const MAX_CONNECTIONS: usize = 256;

/// With the daemon's lock held, a socket that is already there is a dead daemon's.
pub fn listen(socket: &Path) -> io::Result<UnixListener> {
    let _ = std::fs::remove_file(socket);
    let listener = endpoint::by_short_name(socket, |name| UnixListener::bind(name))?;
    std::fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub fn too_many(limit: usize) -> Error {
    Code::Unavailable.error(format!("the daemon already has {limit} connections")).hint("close some, and try again")
}

pub async fn serve(stream: UnixStream, gate: Gate, has_room: bool, closing: watch::Receiver<bool>) {
    let Ok(peer) = stream.peer_cred() else { return };
    let transport = Lines::new(stream, MAX_REQUEST_BYTES);
    if !has_room {
        connection::refuse(transport, too_many(MAX_CONNECTIONS)).await;
    } else if peer.uid() == nix::unistd::geteuid().as_raw() && peer.pid().is_none_or(keeper::is_worker) {
        connection::refuse(transport, worker_refusal()).await;
    } else {
        connection::serve(transport, gate.for_local_user(peer.uid()), closing).await;
    }
}
