//! Taking connections, in bounded numbers.

use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// For each door. More wait in the kernel's queue.
pub(super) const MAX_CONNECTIONS: usize = 128;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// A connection takes two files. All of them together leave a third of this process's files to the rest of it.
static ROOM: LazyLock<Semaphore> = LazyLock::new(|| {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Semaphore::new((files / 3).min(1 << 16) as usize)
});

/// It never completes. Dropping it ends every connection.
pub async fn accept_each<F>(door: &TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let stream = match door.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::debug!(%error, "cannot accept a sandbox's connection");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        let room = ROOM.acquire().await;
        let serving = serve(without_delay(stream));
        connections.spawn(async move {
            serving.await;
            drop(room);
        });
    }
}

/// The ends have chosen what to send at once, and a relay that waits for more only slows them.
pub fn without_delay(stream: TcpStream) -> TcpStream {
    if let Err(error) = stream.set_nodelay(true) {
        tracing::debug!(%error, "cannot turn off a connection's delay");
    }
    stream
}

/// Copies both ways, until both ends are done.
pub async fn join(mut near: impl AsyncRead + AsyncWrite + Unpin, mut far: TcpStream) {
    if let Err(error) = tokio::io::copy_bidirectional(&mut near, &mut far).await {
        tracing::debug!(%error, "a sandbox's connection broke");
    }
}
