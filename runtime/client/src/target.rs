//! Which daemon to talk to, and as whom.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::wire::{Auth, ClientName, Connect};
use lemon_omp_protocol::api::{Class, Event, Result};
use lemon_omp_settings::endpoint;
use lemon_omp_settings::{StateDir, environment};
use lemon_omp_transport::Lines;
use tokio::net::UnixStream;
use tokio::sync::mpsc::UnboundedSender;
use tokio_tungstenite::tungstenite::http::Uri;

use crate::connection::{self, DaemonConnection, SILENCE, no_answer};
use crate::transport::ClientTransport;
use crate::websocket::{self, ClientWebSocket};
use crate::{Client, on_demand, unavailable};

const MAX_ANSWER_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Target {
    address: DaemonAddress,
    /// What to ask for in the handshake.
    pub connect: Connect,
    /// The daemon is told of them as if this process had them.
    pub variables: BTreeMap<OsString, OsString>,
}

#[derive(Clone)]
enum DaemonAddress {
    /// Started on demand. The others are the system service or come from `LEMON_OMP_URL`, and are never started.
    StateDir(PathBuf),
    Socket(PathBuf),
    Network(Uri),
}

/// A blank one counts as not set.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

impl DaemonAddress {
    fn find(state_dir: &StateDir) -> Result<Self> {
        if let Some(url) = variable("LEMON_OMP_URL") {
            return Self::parse(&url);
        }
        if state_dir.is_default
            && let Some(socket) = endpoint::system_socket()
        {
            return Ok(Self::Socket(socket));
        }
        Ok(Self::StateDir(state_dir.path.clone()))
    }

    fn parse(url: &str) -> Result<Self> {
        match url.strip_prefix("unix:") {
            Some(path) => Ok(Self::Socket(path.strip_prefix("//").unwrap_or(path).into())),
            None => Ok(Self::Network(websocket::parse_url(url)?)),
        }
    }
}

impl Target {
    pub fn find(state_dir: &StateDir) -> Result<Self> {
        let address = DaemonAddress::find(state_dir)?;
        let mut token = variable("LEMON_OMP_TOKEN");
        if token.is_none() && matches!(address, DaemonAddress::Network(_)) {
            token = variable("LEMON_CONTROL_PLANE_OPERATOR_TOKEN");
        }
        let owner = variable("LEMON_OMP_OWNER").map(TryInto::try_into).transpose();
        let is_local = !matches!(address, DaemonAddress::Network(_));
        let cwd = std::env::current_dir().ok().filter(|_| is_local);
        let connect = Connect {
            cwd: cwd.and_then(|cwd| cwd.to_str()?.parse().ok()),
            auth: Some(Auth { token }),
            owner: owner.map_err(|rule| Class::InvalidParams.error(format!("LEMON_OMP_OWNER {rule}")))?,
            client: Some(ClientName { id: None, name: Some("lemon-omp".to_owned()) }),
            ..Connect::default()
        };
        Ok(Self { address, connect, variables: BTreeMap::new() })
    }

    /// `None` for a daemon that is not this command's to start.
    pub fn state_dir(&self) -> Option<&Path> {
        if let DaemonAddress::StateDir(state_dir) = &self.address { Some(state_dir) } else { None }
    }

    /// `None` if no daemon is there. With `events`, all that happens from now on goes to it.
    pub async fn connect(&self, events: Option<&UnboundedSender<Event>>) -> Result<Option<Client>> {
        let connection = self.open(events).await?;
        Ok(connection.map(|connection| Client::over(connection, self.clone())))
    }

    pub(crate) async fn open(&self, events: Option<&UnboundedSender<Event>>) -> Result<Option<DaemonConnection>> {
        let attempt = async {
            match &self.address {
                DaemonAddress::StateDir(state_dir) => {
                    self.connect_to_socket(&endpoint::socket(state_dir), events).await
                }
                DaemonAddress::Socket(socket) => self.connect_to_socket(socket, events).await,
                DaemonAddress::Network(url) => self.connect_to_url(url, events).await,
            }
        };
        tokio::time::timeout(SILENCE, attempt).await.map_err(|_| no_answer())?
    }

    async fn connect_to_socket(
        &self,
        socket: &Path,
        events: Option<&UnboundedSender<Event>>,
    ) -> Result<Option<DaemonConnection>> {
        let stream = match open_socket(socket) {
            Ok(stream) => stream,
            Err(error) if means_no_daemon(&error) => return Ok(None),
            Err(error) => {
                return Err(unavailable(format!("cannot connect to {}: {error}", socket.display()))
                    .hint("the system service is for the group lemon-omp: join it, and log in again"));
            }
        };
        let is_own_daemon = stream.peer_cred().is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw());
        let handshake = self.handshake(events.is_some(), is_own_daemon);
        let transport = ClientTransport::Socket(Lines::new(stream, MAX_ANSWER_BYTES));
        connection::open(transport, &handshake, events.cloned()).await
    }

    async fn connect_to_url(
        &self,
        url: &Uri,
        events: Option<&UnboundedSender<Event>>,
    ) -> Result<Option<DaemonConnection>> {
        let Some(websocket) = ClientWebSocket::open(url, MAX_ANSWER_BYTES).await? else { return Ok(None) };
        let transport = ClientTransport::Network(Box::new(websocket));
        connection::open(transport, &self.handshake(events.is_some(), false), events.cloned()).await
    }

    fn handshake(&self, wants_events: bool, is_own_daemon: bool) -> Connect {
        let surroundings = environment::surroundings(is_own_daemon, &self.variables);
        Connect { events: Some(wants_events), surroundings: Some(surroundings), ..self.connect.clone() }
    }

    /// Starts a local daemon if there is none, and then tells `on_start` its process id.
    pub async fn connect_or_start(
        &self,
        events: Option<&UnboundedSender<Event>>,
        on_start: impl FnOnce(u32),
    ) -> Result<Client> {
        if let Some(client) = self.connect(events).await? {
            return Ok(client);
        }
        let address = match &self.address {
            DaemonAddress::StateDir(state_dir) => return on_demand::start(self, state_dir, events, on_start).await,
            DaemonAddress::Socket(socket) => socket.display().to_string(),
            DaemonAddress::Network(url) => url.to_string(),
        };
        Err(unavailable(format!("no daemon answers at {address}"))
            .hint("start that daemon or service; for one of your own, unset LEMON_OMP_URL and set LEMON_OMP_STATE_DIR"))
    }
}

fn open_socket(socket: &Path) -> io::Result<UnixStream> {
    let stream = endpoint::by_short_name(socket, |name| std::os::unix::net::UnixStream::connect(name))?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

fn means_no_daemon(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::ConnectionRefused)
}
