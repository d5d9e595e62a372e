//! Ways from the host's loopback to a worker's own, for a look at its dev server.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, Weak};

use tokio::net::{TcpListener, TcpStream};

use super::LiveSession;
use crate::host::lock;
use crate::host::sandbox::{Confined, proxy};
use crate::tree::client::Client;

/// Not 127.0.0.1. Cookies know no ports, so a worker's server would get those of our own web page.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

#[derive(Default)]
pub(super) struct Ports {
    /// That of the present run of omp.
    sandbox: Mutex<Weak<Confined>>,
    open: Mutex<Vec<Forward>>,
}

struct Forward {
    client: Weak<Client>,
    port: u16,
    address: SocketAddr,
}

impl Ports {
    pub fn lead_to(&self, sandbox: &Arc<Confined>) {
        *lock(&self.sandbox) = Arc::downgrade(sandbox);
    }

    fn find(&self, client: &Arc<Client>, port: u16, local_port: Option<u16>) -> Option<SocketAddr> {
        let mut open = lock(&self.open);
        open.retain(|forward| forward.client.strong_count() > 0);
        let same = open.iter().filter(|forward| forward.port == port && forward.client.ptr_eq(&Arc::downgrade(client)));
        same.map(|forward| forward.address).find(|address| local_port.is_none_or(|wanted| wanted == address.port()))
    }
}

impl LiveSession {
    /// Listens until the client is gone or the session has ended. While it is parked, connections are closed at once.
    pub async fn forward(
        self: Arc<Self>,
        client: &Arc<Client>,
        port: u16,
        local_port: Option<u16>,
    ) -> io::Result<SocketAddr> {
        if let Some(address) = self.ports.find(client, port, local_port) {
            return Ok(address);
        }
        let listener = TcpListener::bind((ADDRESS, local_port.unwrap_or(0))).await?;
        let address = listener.local_addr()?;
        lock(&self.ports.open).push(Forward { client: Arc::downgrade(client), port, address });
        let client_is_gone = client.until_dropped();
        tokio::spawn(async move {
            let serve = |stream| relay(stream, lock(&self.ports.sandbox).clone(), port);
            tokio::select! {
                () = proxy::accept_each(&listener, serve) => {}
                () = client_is_gone => {}
                _ = self.until_ended() => {}
            }
        });
        Ok(address)
    }
}

async fn relay(stream: TcpStream, sandbox: Weak<Confined>, port: u16) {
    let Some(sandbox) = sandbox.upgrade() else { return };
    let dialled = sandbox.connect(port).await;
    // A connection must not keep the sandbox's folders.
    drop(sandbox);
    match dialled {
        Ok(inside) => proxy::join(stream, proxy::without_delay(inside)).await,
        Err(error) => tracing::debug!(%error, port, "cannot reach a worker's port"),
    }
}
