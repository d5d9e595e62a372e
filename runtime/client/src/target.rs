//! Which daemon to talk to, and as whom.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::wire::{Auth, ClientName, Connect};
use lemon_omp_protocol::api::{Class, Event, Result};
use tokio::sync::mpsc::UnboundedSender;
use tokio_tungstenite::tungstenite::http::Uri;

use super::link::{self, SILENCE, silent};
use super::remote::{self, Remote};
use super::{Client, daemon, unavailable};
use lemon_omp_settings::endpoint;
use lemon_omp_settings::{StateDir, environment};
use lemon_omp_transport::Lines;

const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Target {
    place: Place,
    /// What to ask for in the handshake.
    pub connect: Connect,
}

enum Place {
    /// Started on demand. The others are the system service or come from `LEMON_OMP_URL`, and are never started.
    StateDir(PathBuf),
    Socket(PathBuf),
    Network(Uri),
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

impl Target {
    pub fn find(state_dir: &StateDir) -> Result<Self> {
        let place = match variable("LEMON_OMP_URL") {
            None if state_dir.is_default
                && let Some(socket) = endpoint::system_socket() =>
            {
                Place::Socket(socket)
            }
            None => Place::StateDir(state_dir.path.clone()),
            Some(ref url) if let Some(path) = url.strip_prefix("unix:") => {
                Place::Socket(path.strip_prefix("//").unwrap_or(path).into())
            }
            Some(url) => Place::Network(remote::parse_url(&url)?),
        };
        let lemons = || variable("LEMON_CONTROL_PLANE_OPERATOR_TOKEN").filter(|_| matches!(place, Place::Network(_)));
        let owner = variable("LEMON_OMP_OWNER").map(TryInto::try_into).transpose();
        let connect = Connect {
            auth: Some(Auth { token: variable("LEMON_OMP_TOKEN").or_else(lemons) }),
            owner: owner.map_err(|rule| Class::InvalidParams.error(format!("LEMON_OMP_OWNER {rule}")))?,
            client: Some(ClientName { id: None, name: Some("lemon-omp".to_owned()) }),
            ..Connect::default()
        };
        Ok(Self { place, connect })
    }

    /// `None` for a daemon that is not this command's to start.
    pub fn state_dir(&self) -> Option<&Path> {
        if let Place::StateDir(state_dir) = &self.place { Some(state_dir) } else { None }
    }

    /// `None` if no daemon is there. With `events`, all that happens from now on goes to it.
    pub async fn connect(&self, events: Option<&UnboundedSender<Event>>) -> Result<Option<Client>> {
        let handshake = |is_own_daemon| Connect {
            events: Some(events.is_some()),
            surroundings: Some(environment::surroundings(is_own_daemon)),
            ..self.connect.clone()
        };
        let attempt = async {
            let socket = match &self.place {
                Place::StateDir(state_dir) => &endpoint::socket(state_dir),
                Place::Socket(socket) => socket,
                Place::Network(url) => {
                    return link::open(Remote::open(url, MAX_ANSWER_BYTES).await?, &handshake(false), events.cloned())
                        .await;
                }
            };
            let Some(stream) = open_socket(socket)? else { return Ok(None) };
            let is_own_daemon = stream.peer_cred().is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw());
            link::open(Some(Lines::new(stream, MAX_ANSWER_BYTES)), &handshake(is_own_daemon), events.cloned()).await
        };
        tokio::time::timeout(SILENCE, attempt).await.map_err(|_| silent())?
    }

    /// Starts a local daemon if there is none, and then tells `on_start` its process id.
    pub async fn reach(&self, events: Option<&UnboundedSender<Event>>, on_start: impl FnOnce(u32)) -> Result<Client> {
        let place = match (self.connect(events).await?, &self.place) {
            (Some(client), _) => return Ok(client),
            (None, Place::StateDir(state_dir)) => return daemon::start(self, state_dir, events, on_start).await,
            (None, Place::Socket(socket)) => socket.display().to_string(),
            (None, Place::Network(url)) => url.to_string(),
        };
        Err(unavailable(format!("no daemon answers at {place}"))
            .hint("start that daemon or service; for one of your own, unset LEMON_OMP_URL and set LEMON_OMP_STATE_DIR"))
    }
}

fn open_socket(socket: &Path) -> Result<Option<tokio::net::UnixStream>> {
    let connected = endpoint::by_short_name(socket, |name| std::os::unix::net::UnixStream::connect(name))
        .and_then(|stream| stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream)));
    match connected {
        Ok(stream) => Ok(Some(stream)),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::ConnectionRefused
            ) =>
        {
            Ok(None)
        }
        Err(error) => Err(unavailable(format!("cannot connect to {}: {error}", socket.display()))
            .hint("the system service is for the group lemon-omp: join it, and log in again")),
    }
}
