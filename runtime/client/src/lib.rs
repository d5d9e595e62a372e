//! The one client of the control plane, which every front end stands on.

mod connection;
mod on_demand;
mod restart;
pub mod stderr;
mod target;
mod transport;
mod websocket;

use std::time::Instant;

use connection::{DaemonConnection, OutgoingCall};
use lemon_omp_protocol::api::{
    self, Class, Code, Error, Event, Operation, Remedy, Result, failure, mutates, only_reads,
};
pub use on_demand::wait_for_exit;
pub use restart::RETRY_PAUSE;
use serde_json::value::{RawValue, to_raw_value};
pub use target::Target;
use tokio::sync::{mpsc, oneshot, watch};

/// It follows its daemon through a restart. Calls that are made meanwhile wait for the new daemon.
#[derive(Clone)]
pub struct Client {
    calls: mpsc::UnboundedSender<OutgoingCall>,
    /// Changes each time that it has found its daemon again.
    reconnected: watch::Receiver<()>,
}

/// Ends when the daemon does, which a restart does not count as.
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
    fn over(connection: DaemonConnection, target: Target) -> Self {
        let (calls, outgoing) = mpsc::unbounded_channel();
        let (report, reconnected) = watch::channel(());
        tokio::spawn(restart::carry_calls(connection, outgoing, target, report));
        Self { calls, reconnected }
    }

    pub fn is_closed(&self) -> bool {
        self.calls.is_closed()
    }

    /// Completes when the daemon is gone for good.
    pub async fn closed(&self) {
        self.calls.closed().await;
    }

    /// Completes at the end of the first restart after this call: with whether the daemon came back.
    pub fn until_restarted(&self) -> impl Future<Output = bool> + use<> {
        let mut reconnected = self.reconnected.clone();
        reconnected.mark_unchanged();
        async move { reconnected.changed().await.is_ok() }
    }

    pub async fn call<O: Operation>(&self, params: O) -> Result<O::Output> {
        let params = to_raw_value(&params).map_err(failure)?;
        read_answer::<O>(&self.call_json(O::SPEC.method, params).await?)
    }

    /// For a change that should wait for a restart to end, and not be refused by it. It is asked for again only after
    /// the daemon has said that it did nothing.
    pub async fn call_patiently<O: Operation>(&self, params: O) -> Result<O::Output> {
        let params = to_raw_value(&params).map_err(failure)?;
        read_answer::<O>(&self.call_until_taken(O::SPEC.method, params).await?)
    }

    /// A read that a restart cuts off is repeated. A change never is: if its answer is lost, it may have been made.
    pub async fn call_json(&self, method: &str, params: Box<RawValue>) -> Result<Box<RawValue>> {
        if only_reads(method) {
            self.call_until_taken(method, params).await
        } else {
            self.call_once(method, params).await
        }
    }

    async fn call_until_taken(&self, method: &str, params: Box<RawValue>) -> Result<Box<RawValue>> {
        let began = Instant::now();
        let mut attempt = params.clone();
        loop {
            match self.call_once(method, attempt).await {
                Err(error) if error.code() == Some(Code::Restarting) => tokio::time::sleep(RETRY_PAUSE).await,
                answer => return answer,
            }
            attempt = restart::with_time_left(method, &params, began.elapsed());
        }
    }

    async fn call_once(&self, method: &str, params: Box<RawValue>) -> Result<Box<RawValue>> {
        let gone = || unavailable("the connection to the daemon was lost");
        let (reply, answer) = oneshot::channel();
        self.calls.send(OutgoingCall { method: method.to_owned(), params, reply }).map_err(|_| gone())?;
        let answer = answer.await.unwrap_or_else(|_| Err(gone()));
        match answer {
            Err(error) if is_lost_answer(&error) && mutates(method) => {
                Err(Code::OutcomeUnknown.error(format!("{error} (outcome unknown)")).remedy(Remedy::CheckSessions))
            }
            answer => answer,
        }
    }
}

fn read_answer<O: Operation>(answer: &RawValue) -> Result<O::Output> {
    serde_json::from_str(answer.get()).map_err(|error| {
        Class::OperationFailed
            .error(format!("cannot read the daemon's answer: {error}"))
            .hint("it may be another version: `lemon-omp stop` ends it and its sessions")
    })
}

fn is_lost_answer(error: &Error) -> bool {
    matches!(error.class, Class::ControlPlaneUnavailable | Class::ControlPlaneTimeout)
}
