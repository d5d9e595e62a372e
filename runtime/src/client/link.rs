//! One connection: the handshake, and matching answers to calls.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use lemon_omp_protocol::api::params::Health;
use lemon_omp_protocol::api::wire::{CONNECT, ClientName, Connect, Request, ServerFrame, ServerTag};
use lemon_omp_protocol::api::{Class, Error, Operation, Result, SessionEvent};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::unavailable;
use crate::endpoint;
use crate::transport::{Lines, Transport};

/// A call may rightly take hours. So after this much silence the daemon is asked for a sign of life, and after as
/// much again it is given up on.
const SILENCE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Call {
    pub method: String,
    pub params: Box<RawValue>,
    pub reply: oneshot::Sender<Result<Box<RawValue>>>,
}

pub struct Link<T> {
    transport: T,
    events: Option<mpsc::UnboundedSender<SessionEvent>>,
    waiting: HashMap<String, oneshot::Sender<Result<Box<RawValue>>>>,
    last_id: u64,
}

fn silent() -> Error {
    Class::ControlPlaneTimeout
        .error("the daemon does not answer")
        .hint("see whether its process is stopped or overloaded")
}

impl Link<Lines> {
    /// `None` if nothing listens there, or what did has just left.
    pub async fn open(socket: &Path, events: Option<mpsc::UnboundedSender<SessionEvent>>) -> Result<Option<Self>> {
        let connected = endpoint::by_short_name(socket, |name| std::os::unix::net::UnixStream::connect(name))
            .and_then(|stream| stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream)));
        match connected {
            Ok(stream) => Self::greet(Lines::new(stream, MAX_ANSWER_BYTES), events).await,
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::ConnectionRefused
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(unavailable(format!("cannot connect to {}: {error}", socket.display()))),
        }
    }
}

impl<T: Transport> Link<T> {
    async fn greet(transport: T, events: Option<mpsc::UnboundedSender<SessionEvent>>) -> Result<Option<Self>> {
        let client = Some(ClientName { id: None, name: Some("lemon-omp".to_owned()) });
        let connect = Connect { client, events: Some(events.is_some()), ..Connect::default() };
        let mut link = Self { transport, events, waiting: HashMap::new(), last_id: 0 };
        if link.send(CONNECT, &connect).await.is_err() {
            return Ok(None);
        }
        match timeout(SILENCE, link.transport.receive()).await.map_err(|_| silent())?.map(decode).transpose()? {
            None => Ok(None),
            Some(ServerFrame { r#type: ServerTag::Hello, .. }) => Ok(Some(link)),
            Some(frame) => Err(frame.error.unwrap_or_else(|| unavailable("the daemon did not greet us"))),
        }
    }

    async fn send(&mut self, method: &str, params: &impl serde::Serialize) -> Result<()> {
        self.last_id += 1;
        let frame = to_raw_value(params)
            .and_then(|params| serde_json::to_string(&Request::new(self.last_id.to_string(), method, params)));
        self.transport
            .send(frame.map_err(unavailable)?)
            .await
            .map_err(|error| unavailable(format!("cannot write to the daemon: {error}")))
    }

    /// Runs until the connection ends or every client is dropped.
    pub async fn carry(mut self, mut calls: mpsc::UnboundedReceiver<Call>) {
        if let Err(error) = self.exchange(&mut calls).await {
            self.waiting.drain().for_each(|(_, reply)| _ = reply.send(Err(error.clone())));
        }
    }

    async fn exchange(&mut self, calls: &mut mpsc::UnboundedReceiver<Call>) -> Result<()> {
        let mut was_silent = false;
        loop {
            tokio::select! {
                biased;
                call = calls.recv() => {
                    let Some(call) = call else { return Ok(()) };
                    self.waiting.insert((self.last_id + 1).to_string(), call.reply);
                    self.send(&call.method, &call.params).await?;
                }
                frame = self.transport.receive() => {
                    was_silent = false;
                    self.route(decode(frame.ok_or_else(|| unavailable("the daemon closed the connection"))?)?)?;
                }
                () = tokio::time::sleep(SILENCE), if !self.waiting.is_empty() => match std::mem::replace(&mut was_silent, true) {
                    true => return Err(silent()),
                    false => self.send(Health::SPEC.method, &Health {}).await?,
                },
            }
        }
    }

    fn route(&mut self, frame: ServerFrame) -> Result<()> {
        match frame {
            ServerFrame { event: Some(name), payload: Some(payload), .. } if name == SessionEvent::NAME => {
                if let (Some(events), Ok(event)) = (&self.events, serde_json::from_str(payload.get())) {
                    let _ = events.send(event);
                }
            }
            ServerFrame { id: Some(id), payload, error, .. } => match (self.waiting.remove(&id), error) {
                (Some(reply), error) => {
                    _ = reply.send(payload.ok_or_else(|| error.unwrap_or_else(|| unavailable("an empty answer"))))
                }
                // The daemon could not tell which request it refused.
                (None, Some(error)) if id == "unknown" => return Err(error),
                (None, _) => {}
            },
            _ => {}
        }
        Ok(())
    }
}

fn decode(frame: Result<Vec<u8>>) -> Result<ServerFrame> {
    serde_json::from_slice(&frame?)
        .map_err(|error| unavailable(format!("what answers is no lemon-omp daemon of this version: {error}")))
}
