//! The supervisor's hold on a running sandbox.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::proxy::{Proxy, WayOut};
use crate::host::{Scratch, blocking, keeper, lock};

/// A keeper answers at once, unless it is stopped or a disk hangs.
const PATIENCE: Duration = Duration::from_secs(60);

/// It owns the private folders, so it must outlive the program.
pub struct Confined {
    line: Arc<Mutex<Line>>,
    has_own_loopback: bool,
    way_out: Arc<WayOut>,
    _scratch: Scratch,
    held: Vec<Box<dyn Send + Sync>>,
}

/// The connection to the keeper, whose first message says that the sandbox is ready.
struct Line {
    keeper: UnixStream,
    is_ready: bool,
    models: Option<std::net::TcpListener>,
    /// The proxy's.
    listeners: Vec<std::net::TcpListener>,
}

impl Line {
    fn until_ready(&mut self) -> io::Result<()> {
        if !self.is_ready {
            let sockets = keeper::receive_sockets(&self.keeper)?;
            let mut listeners = sockets.into_iter().map(std::net::TcpListener::from);
            if self.models.is_none() {
                self.models = listeners.next();
            }
            self.listeners.extend(listeners);
            self.is_ready = true;
        }
        Ok(())
    }
}

impl Confined {
    /// With the keeper's end of the connection.
    pub(super) fn new(
        scratch: Scratch,
        listener: Option<std::net::TcpListener>,
        way_out: WayOut,
    ) -> io::Result<(Self, UnixStream)> {
        let (keeper, keepers_end) = UnixStream::pair()?;
        keeper.set_read_timeout(Some(PATIENCE))?;
        let has_own_loopback = listener.is_none();
        let line = Line { keeper, is_ready: false, models: listener, listeners: Vec::new() };
        let way_out = Arc::new(way_out);
        Ok((
            Self { line: Arc::new(Mutex::new(line)), has_own_loopback, way_out, _scratch: scratch, held: Vec::new() },
            keepers_end,
        ))
    }

    /// Keeps something that the sandbox needs for as long as it lasts.
    pub fn holding(mut self, needed: impl Send + Sync + 'static) -> Self {
        self.held.push(Box::new(needed));
        self
    }

    /// It fails if the keeper could not set the sandbox up, and then the keeper's stderr says why. It blocks.
    pub(super) fn until_ready(&self) -> io::Result<()> {
        lock(&self.line).until_ready()
    }

    /// For a program that has been started, and once. Whatever connects there is that program, unless it shares the
    /// host's loopback.
    pub async fn models_door(&self) -> io::Result<TcpListener> {
        let listener = self.when_ready(|line| line.models.take()).await?;
        for_tokio(listener.ok_or_else(|| io::Error::other("the sandbox's door is taken"))?)
    }

    /// For a program that has been started. `None` where it shares the host's network, and the second time.
    pub async fn proxy(&self) -> io::Result<Option<Proxy>> {
        let listeners = self.when_ready(|line| std::mem::take(&mut line.listeners)).await?;
        let mut listeners = listeners.into_iter().map(for_tokio);
        let door = listeners.next().transpose()?;
        let local_doors = listeners.collect::<io::Result<_>>()?;
        Ok(door.map(|door| Proxy { way_out: self.way_out.clone(), door, local_doors }))
    }

    /// It fails if the sandbox could not be set up.
    async fn when_ready<T: Send + 'static>(&self, take: fn(&mut Line) -> T) -> io::Result<T> {
        let line = self.line.clone();
        blocking(move || {
            let mut line = lock(&line);
            line.until_ready()?;
            Ok(take(&mut line))
        })
        .await
    }

    /// Dials that port of the sandbox's own loopback.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        if !self.has_own_loopback {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it has no loopback of its own"));
        }
        let line = self.line.clone();
        let sockets = blocking(move || {
            let mut line = lock(&line);
            line.until_ready()?;
            keeper::request_sockets(&line.keeper)
        });
        let addresses = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
        for (socket, address) in sockets.await?.into_iter().zip(addresses) {
            let dialled = TcpSocket::from_std_stream(socket.into()).connect((address, port).into()).await;
            if dialled.is_ok() {
                return dialled;
            }
        }
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

fn for_tokio(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
