//! The one client of the control plane, which every front end stands on.

mod daemon;
mod link;

use std::path::{Path, PathBuf};

pub use daemon::wait_for_exit;
use lemon_omp_protocol::api::{Class, Code, Error, OPERATIONS, Operation, Result, SessionEvent};
use link::{Call, Link};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{mpsc, oneshot};

use crate::endpoint;

#[derive(Clone)]
pub struct Client(mpsc::UnboundedSender<Call>);

/// Ends with the connection.
pub type Events = mpsc::UnboundedReceiver<SessionEvent>;

/// Which daemon to talk to.
pub enum Target {
    /// Started on demand.
    Local { state_dir: PathBuf },
    /// From `LEMON_OMP_URL`; never started.
    Named { socket: PathBuf },
}

impl Target {
    pub fn find(state_dir: &Path) -> Result<Self> {
        let Some(url) = std::env::var_os("LEMON_OMP_URL").filter(|url| !url.is_empty()) else {
            return Ok(Self::Local { state_dir: state_dir.to_owned() });
        };
        let url = url.to_string_lossy();
        match url.strip_prefix("unix:") {
            Some(path) => Ok(Self::Named { socket: path.strip_prefix("//").unwrap_or(path).into() }),
            None => Err(unavailable(format!("cannot reach {url}")).hint("LEMON_OMP_URL must be unix:PATH")),
        }
    }

    /// `None` if no daemon is there. With `events`, every change of a session from now on goes to it.
    pub async fn connect(&self, events: Option<&mpsc::UnboundedSender<SessionEvent>>) -> Result<Option<Client>> {
        let socket = match self {
            Self::Local { state_dir } => &endpoint::socket(state_dir),
            Self::Named { socket } => socket,
        };
        let Some(link) = Link::open(socket, events.cloned()).await? else { return Ok(None) };
        let (calls, queue) = mpsc::unbounded_channel();
        tokio::spawn(link.carry(queue));
        Ok(Some(Client(calls)))
    }

    /// Starts a local daemon if there is none, and then tells `on_start` its process id.
    pub async fn reach(
        &self,
        events: Option<&mpsc::UnboundedSender<SessionEvent>>,
        on_start: impl FnOnce(u32),
    ) -> Result<Client> {
        match (self.connect(events).await?, self) {
            (Some(client), _) => Ok(client),
            (None, Self::Local { state_dir }) => {
                daemon::start(state_dir, async || self.connect(events).await, on_start).await
            }
            (None, Self::Named { socket }) => Err(unavailable(format!("no daemon answers at {}", socket.display()))
                .hint("start `lemon-omp serve`, or unset LEMON_OMP_URL")),
        }
    }
}

fn unavailable(message: impl std::fmt::Display) -> Error {
    Class::ControlPlaneUnavailable.error(message)
}

impl Client {
    /// Completes when the connection ends.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    pub async fn call<O: Operation>(&self, params: O) -> Result<O::Output> {
        let params = to_raw_value(&params).map_err(|error| Class::OperationFailed.error(error))?;
        serde_json::from_str(self.call_json(O::SPEC.method, params).await?.get()).map_err(|error| {
            Class::OperationFailed
                .error(format!("cannot read the daemon's answer: {error}"))
                .hint("it may be another version: `lemon-omp stop` ends it and its sessions")
        })
    }

    /// Never asks twice. A change whose answer is lost may have been made.
    pub async fn call_json(&self, method: &str, params: Box<RawValue>) -> Result<Box<RawValue>> {
        let gone = || unavailable("the connection to the daemon was lost");
        let (reply, answer) = oneshot::channel();
        self.0.send(Call { method: method.to_owned(), params, reply }).map_err(|_| gone())?;
        answer.await.unwrap_or_else(|_| Err(gone())).map_err(|error| {
            let is_lost = matches!(error.class, Class::ControlPlaneUnavailable | Class::ControlPlaneTimeout);
            match OPERATIONS.iter().any(|spec| spec.method == method && spec.mutates()) && is_lost {
                true => Code::OutcomeUnknown
                    .error(format!("{error} (outcome unknown)"))
                    .hint("check `lemon-omp list --all` before you ask again"),
                false => error,
            }
        })
    }
}
