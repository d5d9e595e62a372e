//! A sandbox's one way out: an HTTP proxy that holds each connection to the rules of [`lemon_omp_protocol::network`].

mod connection;
mod dial;
mod doors;
mod forward;
#[cfg(test)]
mod tests;
mod unattended;
mod upstream;
mod way_out;

use std::sync::Arc;

use dial::{Dialler, Purpose};
pub use doors::{accept_each, join, without_delay};
use futures_util::future::{BoxFuture, join_all};
use lemon_omp_protocol::network::{Destination, Refusal};
use tokio::net::{TcpListener, TcpStream};
pub use unattended::Unattended;
pub(super) use way_out::WayOut;

/// Whoever answers for a sandbox's connections.
pub trait Watcher: Send + Sync {
    /// Under `ask`, before each connection to a host that is not listed.
    fn approve<'a>(&'a self, destination: &'a Destination) -> BoxFuture<'a, Result<(), Refusal>>;
    /// Before each connection that is allowed.
    fn allowed<'a>(&'a self, destination: &'a Destination) -> BoxFuture<'a, ()>;
    /// Before the program hears of it.
    fn refused<'a>(&'a self, refusal: &'a Refusal) -> BoxFuture<'a, ()>;
}

/// Until it is served, the program's connections wait.
pub struct Proxy {
    pub(super) way_out: Arc<WayOut>,
    pub(super) door: TcpListener,
    /// Each stands in for the service that has its port on the host's loopback.
    pub(super) local_doors: Vec<TcpListener>,
}

impl Proxy {
    /// It never completes. Dropping it ends every connection.
    pub async fn serve(self, watcher: Arc<dyn Watcher>) {
        let services = self.way_out.rules.local_services();
        let dialler = Arc::new(Dialler::new(self.way_out, watcher));
        let requests = accept_each(&self.door, |stream| connection::serve(stream, dialler.clone()));
        let relays = self.local_doors.iter().filter_map(|door| {
            let port = door.local_addr().ok()?.port();
            let service = services.iter().find(|service| service.port() == port)?;
            Some(accept_each(door, |stream| relay(stream, service.clone(), dialler.clone())))
        });
        tokio::join!(requests, join_all(relays));
    }
}

/// A failure can only be told by hanging up, since the service may speak any protocol.
async fn relay(stream: TcpStream, service: Destination, dialler: Arc<Dialler>) {
    match dialler.dial(&service, Purpose::Tunnel).await {
        Ok(line) => join(stream, line.stream).await,
        Err(failure) => tracing::debug!(%failure, "a sandbox did not reach a local service"),
    }
}
