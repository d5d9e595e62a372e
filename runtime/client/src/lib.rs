//! The one client of the control plane, which every front end stands on.

mod connection;
mod on_demand;
pub mod stderr;
mod target;
mod websocket;

use connection::OutgoingCall;
use lemon_omp_protocol::api::{self, Class, Code, Error, Event, Operation, Result, failure, mutates};
pub use on_demand::wait_for_exit;
use serde_json::value::{RawValue, to_raw_value};
pub use target::Target;
use tokio::sync::{mpsc, oneshot};

#[derive(Clone)]
pub struct Client(mpsc::UnboundedSender<OutgoingCall>);

/// Ends with the connection.
pub type EventReceiver = mpsc::UnboundedReceiver<Event>;

fn unavailable(message: impl std::fmt::Display) -> Error {
    Class::ControlPlaneUnavailable.error(message)
}

/// How a daemon writes an error outside a connection: in an HTTP response, or as the last line of its log.
#[derive(serde::Deserialize)]
struct ErrorBody {
    error: Error,
}

impl api::Call for Client {
    fn call<O: Operation>(&self, params: O) -> impl Future<Output = Result<O::Output>> + Send {
        Self::call(self, params)
    }
}

impl Client {
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Completes when the connection ends.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    pub async fn call<O: Operation>(&self, params: O) -> Result<O::Output> {
        let params = to_raw_value(&params).map_err(failure)?;
        let answer = self.call_json(O::SPEC.method, params).await?;
        serde_json::from_str(answer.get()).map_err(|error| {
            Class::OperationFailed
                .error(format!("cannot read the daemon's answer: {error}"))
                .hint("it may be another version: `lemon-omp stop` ends it and its sessions")
        })
    }

    /// Never asks twice. A change whose answer is lost may have been made.
    pub async fn call_json(&self, method: &str, params: Box<RawValue>) -> Result<Box<RawValue>> {
        let gone = || unavailable("the connection to the daemon was lost");
        let (reply, answer) = oneshot::channel();
        self.0.send(OutgoingCall { method: method.to_owned(), params, reply }).map_err(|_| gone())?;
        let answer = answer.await.unwrap_or_else(|_| Err(gone()));
        match answer {
            Err(error) if is_lost_answer(&error) && mutates(method) => Err(Code::OutcomeUnknown
                .error(format!("{error} (outcome unknown)"))
                .hint("check `lemon-omp list --all` before you ask again")),
            answer => answer,
        }
    }
}

fn is_lost_answer(error: &Error) -> bool {
    matches!(error.class, Class::ControlPlaneUnavailable | Class::ControlPlaneTimeout)
}
